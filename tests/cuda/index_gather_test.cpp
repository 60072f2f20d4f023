#include "index_support.h"

namespace reel::test {

TEST_CASE("GPU index_select moves rows of every word size along every axis", "[cuda][index]") {
  const DType dtype = GENERATE(uint8, float16, float32, complex64, complex128);
  const int64_t width = GENERATE(1, 2, 3, 8, 48);
  const int axis = GENERATE(0, 1, 2);
  CAPTURE(dtype, width, axis);
  const Tensor x = random_bits({5, 19, width}, dtype);
  const Tensor index = positions({37}, x.size(axis)).to(axis == 1 ? int32 : int64);
  CHECK(difference(index_select(on_device(x), on_device(index), axis), index_select(x, index, axis)) == "");
}

TEST_CASE("GPU index_select reads views in place", "[cuda][index]") {
  using View = Tensor (*)(const Tensor&);
  const std::vector<View> views = {
      [](const Tensor& x) { return x.slice(2, 1, 17); },  // Rows of whole packs that start off a boundary.
      [](const Tensor& x) { return x.slice(2, 0, 16); },  // Whole packs with gaps.
      [](const Tensor& x) { return x.slice(0, None, None, -1); },
      [](const Tensor& x) { return x.slice(2, None, None, -2); },
      [](const Tensor& x) { return x.permute({2, 0, 1}); },
      [](const Tensor& x) { return x.slice(1, 2, 3).expand({6, 4, 32}); },
      [](const Tensor& x) { return x.reshape({2, 3, 2, 4, 2, 2, 2, 4}).permute({7, 6, 5, 4, 3, 2, 1, 0}); },
  };
  const DType dtype = GENERATE(int8, float32, float64);
  const Tensor x = random_bits({6, 8, 32}, dtype);
  for (size_t view = 0; view < views.size(); ++view) {
    for (const int axis : {0, 1, -1}) {
      CAPTURE(dtype, view, axis);
      const Tensor index = positions({9}, views[view](x).size(axis));
      CHECK(difference(index_select(views[view](on_device(x)), on_device(index), axis),
                       index_select(views[view](x), index, axis)) == "");
    }
  }
}

TEST_CASE("GPU index_sample crosses blocks", "[cuda][index]") {
  const DType dtype = GENERATE(bool_, bfloat16, float32, int64, complex128);
  const int64_t picks = GENERATE(1, 33, 700);
  CAPTURE(dtype, picks);
  const Tensor x = random_bits({7, 50}, dtype);
  const Tensor index = positions({7, picks}, 50);
  CHECK(difference(index_sample(on_device(x), on_device(index)), index_sample(x, index)) == "");
}

TEST_CASE("A GPU gather reports the first of many bad indices", "[cuda][index]") {
  const int64_t width = GENERATE(0, 4);  // With no width, only the check runs.
  const Tensor index = positions({5000}, 10);
  index.slice(0, 2345, None).fill_(-11);
  index[2344].fill_(int64_t{1} << 40);
  const Tensor picked = index_select(ones({10, width}, test_device()), on_device(index));
  CHECK_ERROR(IndexError, "index_select*1099511627776*position 2344*size 10", synchronize());
  CHECK(sum(picked).item<int64_t>() == 2344 * width);
}

}  // namespace reel::test
