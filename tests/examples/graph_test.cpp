#include <gcn/graph.h>
#include <support/test.h>

namespace reel::test {
namespace {

// The path 0 - 1 - 2, and node 3 alone and unlabelled.
GraphArrays path() {
  return {{"features", tensor({{1, 3}, {0, 0}, {-2, 2}, {5, 0}})},
          {"edges", tensor({{0, 1}, {1, 2}})},
          {"labels", tensor({7, 3, 7, -1})},
          {"train_mask", tensor({true, true, false, false})},
          {"val_mask", zeros({4}, bool_)},
          {"test_mask", tensor({false, false, true, false})}};
}

Graph with(const std::string& name, const Tensor& value) {
  GraphArrays arrays = path();
  arrays[name] = value;
  if (!value.defined()) arrays.erase(name);
  return {arrays, "graph.npz", test_device()};
}

}  // namespace

TEST_CASE("A graph reads the same in any dtype, however its edges are listed", "[examples]") {
  for (const Tensor& edges :
       {tensor({{0, 1}, {1, 2}}), tensor({{0, 1, 1, 2, 2, 3}, {1, 0, 2, 1, 1, 3}}), tensor({{1, 0}, {2, 1}, {0, 1}})}) {
    for (const DType dtype : {int8, float16, float64}) {
      GraphArrays arrays = path();
      arrays["edges"] = edges;
      for (auto& [name, x] : arrays) x = x.to(dtype);
      const Graph graph(arrays, "", test_device());
      CHECK_THAT(graph.features, IsEqual(tensor({{0.25F, 0.75F}, {0.F, 0.F}, {-0.5F, 0.5F}, {1.F, 0.F}})));
      CHECK_THAT(graph.sources, IsEqual(longs({0, 1, 0, 1, 2, 1, 2, 3})));
      CHECK_THAT(graph.targets, IsEqual(longs({0, 0, 1, 1, 1, 2, 2, 3})));
      CHECK_THAT(graph.training.labels, IsEqual(longs({1, 0})));
      CHECK_THAT(graph.test.nodes, IsEqual(longs({2})));
      CHECK(graph.classes == 2);
    }
  }
  CHECK_THAT(with("edges", zeros({0})).sources, IsEqual(longs({0, 1, 2, 3})));
}

TEST_CASE("A graph that makes no sense is refused, by the name of its array", "[examples][cpu]") {
  CHECK_THROWS_WITH(with("labels", tensor({1, 2})),
                    "graph.npz: labels has shape [2], not [4]: one value for each row of features");
  CHECK_THROWS_WITH(with("edges", tensor({{0}, {4}})), "graph.npz: edges holds 4, not a whole number from 0 to 3");
  CHECK_THROWS_WITH(with("val_mask", full({4}, 0.5)), "graph.npz: val_mask holds 0.5, not a whole number from 0 to 1");
  CHECK_THROWS_WITH(with("test_mask", zeros({4})), "graph.npz: test_mask chooses no node");
  CHECK_THROWS_WITH(with("features", full({4, 1}, kNaN)),
                    "graph.npz: features holds a value that is not a finite float32");
  CHECK_THROWS_AS(with("test_mask", ones({4})), std::runtime_error);
  CHECK_THROWS_AS(with("edges", zeros({3, 3})), std::runtime_error);
  CHECK_THROWS_AS(with("edges", {}), std::runtime_error);
}

}  // namespace reel::test
