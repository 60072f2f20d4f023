#include <support/test.h>

namespace reel::test {

TEST_CASE("The tape is drawn with each node once, and names stay text", "[inspect]") {
  const Tensor w = leaf({1, 2});
  const Tensor y = exp(w);
  CHECK(to_graphviz(sum(y * y), {{"a \"b\" \\N &lt;\nü", w}, {"constant", doubles({1})}}) == R"(digraph tape {
  node [shape=box];
  n0 [label="sum\nfloat64 []"];
  n1 -> n0;
  n1 [label="mul\nfloat64 [2]"];
  n2 -> n1;
  n2 -> n1;
  n2 [label="exp\nfloat64 [2]"];
  n3 -> n2;
  n3 [label="a &#34;b&#34; \\N &#38;lt;&#10;ü\nleaf\nfloat64 [2]", style=filled, fillcolor=lightblue];
}
)");
  CHECK_ERROR(Error, "to_graphviz*not tracked", to_graphviz(doubles({1})));
}

}  // namespace reel::test
