// Several items between one pair of brackets.
#include <support/test.h>

namespace reel::test {

TEST_CASE("The brackets take a whole index", "[indexing]") {
  const Tensor x = counting({2, 4});
  const Tensor ids = longs({3, 0});
  CHECK_THAT((x[1, Slice(0, 3)]), IsEqual(doubles({4, 5, 6})));
  CHECK_THAT((x[Ellipsis, None, -1]), IsEqual(doubles({3, 7}, {2, 1})));
  CHECK((x[1, 2]).item<int>() == 6);

  x[0, 1] = -1.0;
  x[1, ids] += 10;
  x[Slice()][0, ids] = doubles({8, 9});
  CHECK_ERROR(Error, "temporary copy", x[longs({0})][0, 1] = 0.0);
  CHECK_THAT(x, IsEqual(doubles({9, -1, 2, 8, 14, 5, 6, 17}, {2, 4})));
}

}  // namespace reel::test
