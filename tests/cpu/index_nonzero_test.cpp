#include <cpu/index_support.h>
#include <reel/core/backend.h>

#include <complex>

namespace reel::test {
namespace {

void check_nonzero(const Tensor& x) {
  const std::vector<std::complex<double>> values = to_vector<std::complex<double>>(x);
  const int rank = x.shape().rank();
  std::vector<int64_t> coordinates;
  for (int64_t at = 0; at < std::ssize(values); ++at) {
    if (values[at] == 0.0) continue;
    coordinates.resize(coordinates.size() + rank);
    int64_t rest = at;
    for (int axis = rank - 1; axis >= 0; rest /= x.shape()[axis], --axis) {
      coordinates[coordinates.size() - rank + axis] = rest % x.shape()[axis];
    }
  }
  const Tensor expected = from_vector(coordinates, {std::ssize(coordinates) / rank, rank});
  CAPTURE(to_string(x.shape()), x.dtype(), expected.size(0));
  on_threads({1, 3}, [&] {
    CHECK(same_bits(nonzero(x), expected));
    CHECK(same_bits(stack(nonzero_tuple(x), 1), expected));
  });
}

Tensor mask(const Shape& shape, double density) { return rand(shape) < density; }

TEST_CASE("nonzero reads every length of every dtype", "[cpu]") {
  for (const DType dtype : kAllDTypes) {
    for (int64_t count = 1; count <= 130; count += dtype == bool_ ? 1 : 7) check_nonzero(mask({count}, 0.5).to(dtype));
    for (const int64_t count : {4095, 4096, 4097}) check_nonzero(mask({count}, 0.1).to(dtype));
  }
}

TEST_CASE("nonzero heeds every bit of an element but the sign of a float", "[cpu]") {
  for (const DType dtype : kAllDTypes) {
    if (dtype == bool_) continue;
    const int64_t bytes = size_of(dtype);
    std::vector<uint8_t> data(8 * bytes * bytes);
    for (int64_t bit = 0; bit < 8 * bytes; ++bit) data[bit * bytes + bit / 8] = 1 << (bit % 8);
    const Tensor x = from_data(data.data(), 8 * bytes, dtype, {-1});
    check_nonzero(x);
    CHECK(nonzero(x).size(0) == 8 * bytes - (is_complex(dtype) ? 2 : is_floating(dtype) ? 1 : 0));
  }
}

TEST_CASE("nonzero finds coordinates of any rank at any density", "[cpu]") {
  for (const Shape& shape :
       {Shape{9001}, Shape{9001, 1}, Shape{3001, 3}, Shape{3, 4096}, Shape{3, 4097}, Shape{3, 4095}, Shape{2, 5000, 2},
        Shape{7, 41, 47}, Shape{5, 1, 61, 31}, Shape{3, 2, 5, 4, 7, 11}}) {
    for (const double density : {0.0, 0.001, 0.025, 0.5, 1.0}) check_nonzero(mask(shape, density));
  }
  check_nonzero(mask({2, 2, 2, 2, 2, 2, 2, 2, 2, 2, 2, 2, 2, 1, 2, 1}, 0.2));
}

TEST_CASE("nonzero shares a lopsided input among threads", "[cpu]") {
  check_nonzero(cat({mask({20, 1001}, 0.01), mask({70, 1001}, 0.9), mask({400, 1001}, 0), mask({1, 1001}, 0.5)}, 0));
}

// One more element than the output needs shows a write past its end.
void check_compact(const Tensor& marked, DType dtype) {
  const int64_t count = marked.numel();
  const Tensor x = random_bits({count}, dtype);
  const Tensor before = random_bits({count + 1}, dtype);
  const Tensor kept = index_select(x, nonzero(marked).reshape({-1}));
  if (kept.numel() == 0) return;
  const Tensor expected = cat({kept, before.slice(0, kept.numel(), None)}, 0);
  CAPTURE(count, dtype, kept.numel());
  on_threads({1, 3}, [&] {
    const Tensor marks = empty({CountNonzeroCall::marks_bytes(count)}, uint8);
    const int64_t found = cpu_backend().run(CountNonzeroCall{{marked.data_ptr(), bool_}, count, marks.data_ptr()});
    const Tensor out = before.clone();
    cpu_backend().run(CompactCall{out.data_ptr(), {x.data_ptr(), dtype}, marks.data_ptr(), count, found});
    CHECK(same_bits(out, expected));
  });
}

TEST_CASE("compaction copies elements of every size at any density", "[cpu]") {
  for (const DType dtype : {uint8, float16, float32, float64, complex128}) {
    for (const int64_t count : {1, 63, 64, 65, 130, 4095, 4096, 4097, 9001}) {
      for (const double density : {0.002, 0.05, 0.3, 0.97, 1.0}) check_compact(mask({count}, density), dtype);
    }
    check_compact(cat({mask({20000}, 0.01), mask({70000}, 0.9), mask({9000}, 1), mask({30000}, 0), mask({99}, 0.5)}, 0),
                  dtype);
  }
}

TEST_CASE("nonzero reaches past 2^31 elements", "[cpu][.large]") {
  constexpr int64_t kWidth = (int64_t{1} << 31) + 5;
  const Tensor x = zeros({kWidth}, bool_);
  x[3].fill_(true);
  x[kWidth - 1].fill_(true);
  CHECK(to_vector<int64_t>(nonzero(x)) == std::vector<int64_t>{3, kWidth - 1});
  CHECK(to_vector<int64_t>(nonzero(x.unsqueeze(0))) == std::vector<int64_t>{0, 3, 0, kWidth - 1});
  CHECK(to_vector<int64_t>(nonzero(x.unsqueeze(1))) == std::vector<int64_t>{3, 0, kWidth - 1, 0});
  CHECK(to_vector<bool>(index_select(x, tensor<int64_t>({kWidth - 1, -2}))) == std::vector<bool>{true, false});
}

}  // namespace
}  // namespace reel::test
