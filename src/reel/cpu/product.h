// One matrix product, and the routes that can compute it.
#pragma once
#include <reel/cpu/panel.h>

namespace reel::cpu {

/// out[m, n] = addend + a[m, k] b[k, n], all of one dtype. Each of `a` and `b` has a step or a pitch of 1.
struct Product {
  Panel out;  ///< Its step is 1.
  Panel a, b;
  Panel addend;  ///< Its step is 1. It may be `out` itself, a row with pitch 0, or null data for none.
  int64_t m, n, k;
};

/// Reel's own loops for float32, float64 and int64, on the calling thread.
void multiply_with_vectors(const Product& product);

/// False where those loops run one number at a time.
bool has_native_vectors();

/// oneDNN for float32, and CBLAS for float64 and complex numbers.
void multiply_with_library(const Product& product, int threads);

/// oneDNN for bfloat16. Returns false, having done nothing, where the processor has no fast way.
bool try_multiply_bfloat16(const Product& product, int threads);

}  // namespace reel::cpu
