#include <dlpack/dlpack.h>
#include <support/test.h>

namespace reel::test {
namespace {

template <class Values>
constexpr bool kCanBorrow = requires { borrow(std::declval<Values>(), {1}); };
static_assert(kCanBorrow<std::vector<float>&> && kCanBorrow<std::span<bool>> && kCanBorrow<int64_t*>);
static_assert(!kCanBorrow<std::vector<float>> && !kCanBorrow<const std::vector<int>&> && !kCanBorrow<const int*>);

// Another library's tensor on the numbers 0 to 11.
struct Foreign {
  Tensor memory = counting({12});
  std::vector<int64_t> shape{2, 3}, strides{1, 4};
  int deletions = 0;
  DLManagedTensor managed{{memory.data_ptr(),
                           {test_device().is_cpu() ? kDLCPU : kDLCUDA, std::max(test_device().index(), 0)},
                           2,
                           {kDLFloat, 64, 1},
                           shape.data(),
                           nullptr,
                           0},
                          this,
                          [](DLManagedTensor* self) { ++static_cast<Foreign*>(self->manager_ctx)->deletions; }};
};

TEST_CASE("a borrowed tensor and its owner see each other's writes", "[io][cpu]") {
  std::vector<float> values{1, 2, 3, 4, 5, 6};
  const Tensor x = borrow(values, {-1, 3});
  values[0] = 7;
  x[1] += 10;
  CHECK_THAT(x, IsEqual(tensor({{7.F, 2.F, 3.F}, {14.F, 15.F, 16.F}})));
  CHECK(values[5] == 16);
  CHECK_THAT(borrow(std::span(values), {2, 2}, {.strides = {1, 3}}), IsEqual(tensor({{7.F, 14.F}, {2.F, 15.F}})));
  CHECK_THAT(borrow(&values[2], {2, 3}, {.strides = {0, -1}}), IsEqual(tensor({{3.F, 2.F, 7.F}, {3.F, 2.F, 7.F}})));
  CHECK_THAT(borrow(values.data(), {}), IsEqual(tensor(7.F)));
  CHECK_THAT(borrow(nullptr, {0, 3}, float32).clone(), IsEqual(zeros({0, 3})));

  // Two tensors on one buffer overlap as views do.
  const Tensor later = borrow(&values[1], {5});
  later += borrow(values.data(), {5});
  CHECK(values == std::vector<float>{7, 9, 5, 17, 29, 31});
}

TEST_CASE("borrowed memory is never taken for a result, and is released after its last use", "[io]") {
  const Tensor owner = counting({1000});
  int releases = 0;
  const auto lend = [&] {
    return borrow(owner.data_ptr(), {1000}, float64, {.device = test_device(), .release = [&] { ++releases; }});
  };
  const Tensor negated = -lend();
  CHECK(releases == 1);
  CHECK_THAT(owner, IsEqual(counting({1000})));
  CHECK_THAT(negated, IsEqual(-owner));

  const Tensor weight = leaf({2});
  const Tensor loss = sum(lend().slice(0, 1, 4) * weight);
  CHECK(releases == 1);
  loss.backward();
  CHECK(releases == 2);
  CHECK_THAT(weight.grad(), IsEqual(doubles({6})));
}

TEST_CASE("borrow refuses what it cannot use, and releases nothing then", "[io][cpu]") {
  alignas(8) float values[6] = {};
  int releases = 0;
  const auto with = [&](const Strides& strides) { return BorrowOptions{strides, {}, [&] { ++releases; }}; };
  CHECK_ERROR(ValueError, "borrow*float64*aligned to 8", borrow(&values[1], {1}, float64, with({})));
  CHECK_ERROR(ValueError, "null", borrow(nullptr, {1}, float32, with({})));
  CHECK_ERROR(ValueError, "negative size", borrow(&values[0], {-1}, with({})));
  CHECK_ERROR(ValueError, "6 elements*[7]", borrow(values, {7}, with({})));
  CHECK_ERROR(ValueError, "element 6 of 6", borrow(values, {2, 3}, with({4, 1})));
  CHECK_ERROR(ValueError, "element -1 of 6", borrow(values, {2}, with({-1})));
  CHECK_ERROR(ValueError, "one for each axis", borrow(values, {2, 3}, with({1})));
  CHECK_ERROR(ValueError, "overlap", borrow(values, {4, 3}, with({1, 1})));
  CHECK_ERROR(ValueError, "too far", borrow(values, {3}, with({INT64_MIN})));
  CHECK_ERROR(Error, "cuda", borrow(values, {6}, {.device = Device::cuda(63), .release = [&] { ++releases; }}));
  CHECK(releases == 0);
}

TEST_CASE("DLPack carries every dtype both ways without a copy", "[io]") {
  const std::array<int, kDTypeCount> codes{6, 1, 0, 0, 0, 0, 2, 4, 2, 2, 5, 5};
  const int64_t before = live_bytes();
  for (const DType dtype : kAllDTypes) {
    Tensor x = counting({60, 50}, dtype).transpose(0, 1).slice(0, 1, None, 2);
    const Tensor expected = x.clone();
    DLManagedTensor* const managed = to_dlpack(x);
    const DLTensor& view = managed->dl_tensor;
    CHECK(static_cast<char*>(view.data) + view.byte_offset == x.data_ptr());
    CHECK(view.device.device_type == (test_device().is_cpu() ? kDLCPU : kDLCUDA));
    CHECK(view.dtype.code == codes[static_cast<size_t>(dtype)]);
    CHECK(view.dtype.bits == 8 * size_of(dtype));
    CHECK(std::vector(view.shape, view.shape + view.ndim) == std::vector<int64_t>{25, 60});
    CHECK(std::vector(view.strides, view.strides + view.ndim) == std::vector<int64_t>{2, 50});
    x = Tensor();
    const Tensor back = from_dlpack(managed);
    CHECK(back.data_ptr() == view.data);
    CHECK_THAT(back, IsEqual(expected));
  }
  CHECK(live_bytes() == before);
}

TEST_CASE("exported memory is not taken for a result", "[io]") {
  Tensor x = counting({1000});
  DLManagedTensor* const managed = to_dlpack(x);
  const Tensor negated = -std::move(x);
  CHECK_THAT(from_dlpack(managed), IsEqual(-negated));
}

TEST_CASE("to_dlpack takes any tensor but one with negative strides", "[io]") {
  for (const Tensor& x :
       {counting({}), counting({0, 2}).slice(1, None, None, -1), counting({3}).expand({2, 3}), leaf({1})}) {
    const Tensor back = from_dlpack(to_dlpack(x));
    CHECK_THAT(back, IsEqual(x));
    CHECK_FALSE(back.requires_grad());
  }
  CHECK_ERROR(ValueError, "to_dlpack*negative*contiguous", to_dlpack(counting({3}).slice(0, None, None, -1)));
  CHECK_ERROR(ValueError, "to_dlpack*empty handle", to_dlpack(Tensor()));
}

TEST_CASE("from_dlpack follows strides and the offset, and calls the deleter once", "[io]") {
  Foreign foreign;
  DLTensor& view = foreign.managed.dl_tensor;
  Tensor row = from_dlpack(&foreign.managed)[1];
  CHECK_THAT(row, IsEqual(doubles({3, 4, 5})));
  CHECK(foreign.deletions == 0);
  row = Tensor();
  CHECK(foreign.deletions == 1);

  foreign.managed.deleter = nullptr;
  view.strides = foreign.strides.data();
  view.byte_offset = 16;
  CHECK_THAT(from_dlpack(&foreign.managed), IsEqual(doubles({2, 6, 10, 3, 7, 11}, {2, 3})));
  foreign.strides[0] = -1;
  CHECK_THAT(from_dlpack(&foreign.managed)[1], IsEqual(doubles({1, 5, 9})));
  view.data = nullptr;
  foreign.shape[0] = 0;
  CHECK(from_dlpack(&foreign.managed).shape() == Shape{0, 3});
}

TEST_CASE("what from_dlpack refuses stays the caller's", "[io]") {
  const auto check = [](const char* cause, void (*spoil)(DLTensor&)) {
    Foreign foreign;
    spoil(foreign.managed.dl_tensor);
    CHECK_ERROR(Error, std::string("from_dlpack: *") + cause, from_dlpack(&foreign.managed));
    CHECK(foreign.deletions == 0);
  };
  check("no uint16", [](DLTensor& view) { view.dtype = {kDLUInt, 16, 1}; });
  check("4 lanes", [](DLTensor& view) { view.dtype.lanes = 4; });
  check("device type 8", [](DLTensor& view) { view.device.device_type = kDLMetal; });
  check("17 axes", [](DLTensor& view) { view.ndim = 17; });
  check("aligned", [](DLTensor& view) { view.byte_offset = 4; });
  check("null", [](DLTensor& view) { view.data = nullptr; });
  check("null", [](DLTensor& view) { view.shape = nullptr; });
  CHECK_ERROR(ValueError, "null", from_dlpack(nullptr));
}

}  // namespace
}  // namespace reel::test
