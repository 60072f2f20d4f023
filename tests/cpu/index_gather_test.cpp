#include <cpu/index_support.h>

#include <string>

namespace reel::test {
namespace {

// `index` is a list of positions, or has the shape of the result.
Tensor naive_gather(const Tensor& x, const Tensor& index, int axis) {
  const bool per_element = index.dim() > 1;
  const auto [outer, size, inner] = AroundAxis(x.shape(), axis);
  const int64_t count = index.size(per_element ? axis : 0);
  const Tensor table = x.contiguous();
  const Tensor positions = index.to(int64).contiguous();
  Tensor out = empty(x.shape().with(axis, count), x.dtype());
  const int64_t bytes = inner * size_of(x.dtype());
  const auto* const from = static_cast<const char*>(table.data_ptr());
  const auto* const at = static_cast<const int64_t*>(positions.data_ptr());
  auto* const to = static_cast<char*>(out.data_ptr());
  for (int64_t row = 0; row < outer * count; ++row) {
    const int64_t position = (at[per_element ? row : row % count] + size) % size;
    std::memcpy(to + row * bytes, from + (row / count * size + position) * bytes, bytes);
  }
  return out;
}

void check_select(const Tensor& x, int axis, int64_t count, DType index_dtype = int64) {
  const Tensor index = randint(-x.size(axis), x.size(axis), {count}, index_dtype);
  const Tensor expected = naive_gather(x, index, axis);
  CAPTURE(to_string(x.shape()), x.dtype(), axis, count);
  on_threads({1, 3}, [&] { CHECK(same_bits(index_select(x, index, axis), expected)); });
}

void check_sample(const Tensor& x, int64_t count, DType index_dtype = int64) {
  const Tensor index = randint(-x.size(1), x.size(1), {x.size(0), count}, index_dtype);
  const Tensor expected = naive_gather(x, index, 1);
  CAPTURE(to_string(x.shape()), x.dtype(), count);
  on_threads({1, 3}, [&] { CHECK(same_bits(index_sample(x, index), expected)); });
}

TEST_CASE("gather copies rows of every length", "[cpu]") {
  for (int64_t bytes = 1; bytes <= 200; ++bytes) check_select(random_bits({9, bytes}, uint8), 0, 37);
  check_select(random_bits({5, 20001}, uint8), 0, 7);
}

TEST_CASE("gather copies every number of elements of every dtype", "[cpu]") {
  for (const DType dtype : kAllDTypes) {
    const Tensor x = random_bits({50}, dtype);
    for (int64_t count = 1; count <= 35; ++count) check_select(x, 0, count, count % 2 == 0 ? int32 : int64);
    for (const int64_t count : {1023, 1024, 1025, 2100}) check_select(x, 0, count);
  }
}

TEST_CASE("gather follows any layout along any axis", "[cpu]") {
  const Tensor x = random_bits({6, 10, 7, 18}, GENERATE(int8, int16, float32, float64, complex128));
  for (const Tensor& view : {x, x.permute({3, 1, 0, 2}), x.permute({1, 0, 3, 2}), x.slice(3, 1, 10),
                             x.slice(3, None, None, -2), x.slice(0, None, None, -1).slice(1, 0, 9, 2).slice(2, 1, 6),
                             x.slice(1, 0, 1).expand(x.shape()), x.slice(3, 0, 1).expand(x.shape())}) {
    for (int axis = 0; axis < 4; ++axis) {
      for (const int64_t count : {1, 3, 150}) check_select(view, axis, count);
    }
  }
}

TEST_CASE("gather is right on tables that it prefetches and shares among threads", "[cpu]") {
  const Tensor x = random_bits({701, 333}, float32);
  for (const int64_t count : {2, 100, 1024, 1100}) check_select(x, 1, count);
  check_select(x, 0, 1500, int32);
  for (const int64_t count : {20, 200}) check_select(x.transpose(0, 1), 0, count);
  check_select(x.transpose(0, 1), 1, 500);
  check_select(arange(1200000, int64), 0, 50000);
}

TEST_CASE("gather streams a large output whatever the length of its rows", "[cpu]") {
  for (const int64_t bytes : {64, 67, 128, 1000, 9001}) {
    check_select(random_bits({50, bytes}, uint8), 0, (int64_t{13} << 20) / bytes);
  }
}

TEST_CASE("gather takes positions past 2^32", "[cpu]") {
  constexpr int64_t kLength = int64_t{1} << 40;
  const Tensor x = tensor<double>({7}).expand({kLength});
  CHECK_THAT(index_select(x, randint(-kLength / 2, kLength / 2, {100})), IsEqual(full({100}, 7, float64)));
}

TEST_CASE("gather takes an index for each element", "[cpu]") {
  for (const DType dtype : {uint8, bfloat16, float32, float64, complex128}) {
    const Tensor x = random_bits({45, 31}, dtype);
    for (const int64_t count : {1, 2, 7, 8, 9, 100, 1030}) check_sample(x, count, count % 2 == 0 ? int32 : int64);
    check_sample(x.transpose(0, 1), 50);
    check_sample(x.slice(0, None, None, -2).slice(1, None, None, -3), 50);
  }
  check_sample(random_bits({1001, 200}, float32), 53);
}

TEST_CASE("the first invalid index is reported on any number of threads", "[cpu]") {
  const Tensor x = zeros({10});
  for (const DType dtype : {int32, int64}) {
    for (const int64_t first : {0, 15, 1024, 70000, 99998}) {
      for (const int64_t value : {10, -11}) {
        const Tensor index = zeros({100000}, dtype);
        index[first].fill_(value);
        index[99999].fill_(77);
        const std::string pattern = std::to_string(value) + " *position " + std::to_string(first) + ")";
        on_threads({1, 3}, [&] {
          CHECK_ERROR(IndexError, pattern, index_select(x, index));
          CHECK_ERROR(IndexError, pattern, index_select(zeros({10, 0}), index));
          CHECK_ERROR(IndexError, pattern, index_sample(x.unsqueeze(0).expand({1000, 10}), index.reshape({1000, 100})));
        });
      }
    }
  }
  for (const int64_t value : {INT64_MIN, INT64_MAX, int64_t{1} << 32, int64_t{1} << 62}) {
    CHECK_ERROR(IndexError, std::to_string(value), index_select(x, tensor<int64_t>({0, value})));
  }
  CHECK_ERROR(IndexError, "size 0", index_select(zeros({0, 3}), tensor<int64_t>({0})));
}

}  // namespace
}  // namespace reel::test
