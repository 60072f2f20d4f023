// What the tests of the CPU's indexing and sorting kernels share.
#pragma once
#include <support/test.h>

#include <cstring>
#include <initializer_list>

namespace reel::test {

inline constexpr std::array kRealDTypes{bool_, uint8, int8, int16, int32, int64, float16, bfloat16, float32, float64};

/// A contiguous tensor seen as [outer, length, inner] around one axis.
struct AroundAxis {
  AroundAxis(const Shape& shape, int axis) : length(shape[axis]) {
    for (int i = 0; i < axis; ++i) outer *= shape[i];
    for (int i = axis + 1; i < shape.rank(); ++i) inner *= shape[i];
  }

  int64_t outer = 1, length, inner = 1;
};

inline bool same_bits(const Tensor& a, const Tensor& b) {
  return a.shape() == b.shape() && a.dtype() == b.dtype() &&
         (a.numel() == 0 ||
          std::memcmp(a.contiguous().data_ptr(), b.contiguous().data_ptr(), a.numel() * size_of(a.dtype())) == 0);
}

/// A tensor whose bits are random, so that it holds NaNs and denormals too.
inline Tensor random_bits(const Shape& shape, DType dtype) {
  Tensor x = empty(shape, dtype);
  const Tensor bytes = randint(0, dtype == bool_ ? 2 : 256, {x.numel() * size_of(dtype)}, uint8);
  return from_data(bytes.data_ptr(), x.numel(), dtype, shape);
}

/// Runs `check` on each number of threads.
template <class Check>
void on_threads(std::initializer_list<int> counts, const Check& check) {
  struct Restore {
    int count = get_num_threads();
    ~Restore() { set_num_threads(count); }
  } const restore;
  for (const int threads : counts) {
    CAPTURE(threads);
    set_num_threads(threads);
    check();
  }
}

}  // namespace reel::test
