// Elementwise ops, reductions, copies and products, over dtypes, axes and layouts.
#include "harness.h"
using namespace yardstick;

WORKLOAD(add_broadcast_short_rows) {
  const int64_t width = in.about(5);
  Tensor a = in.normal({in.large(50000), width}), b = in.normal({width});
  return [=] { return a + b; };
}

WORKLOAD(multiply_transposed) {
  const int64_t rows = in.large(500), columns = in.about(500);
  Tensor a = in.normal({rows, columns}), b = in.normal({columns, rows}).transpose(0, 1);
  return [=] { return a * b; };
}

WORKLOAD(multiply_bfloat16) {
  const int64_t count = in.large(200000);
  Tensor a = in.normal({count}).to(reel::bfloat16), b = in.normal({count}).to(reel::bfloat16);
  return [=] { return a * b; };
}

WORKLOAD(where_mask) {
  const int64_t count = in.large(200000);
  Tensor a = in.normal({count}), b = in.normal({count}), mask = a > 0.0;
  return [=] { return reel::where(mask, a, b); };
}

WORKLOAD(tanh_double) {
  Tensor x = in.normal({in.large(100000)}).to(reel::float64);
  return [=] { return reel::tanh(x); };
}

WORKLOAD(cast_to_half) {
  Tensor x = in.normal({in.large(200000)});
  return [=] { return x.to(reel::float16); };
}

WORKLOAD(sum_short_rows) {
  Tensor x = in.normal({in.large(50000), in.about(10)});
  return [=] { return reel::sum(x, 1); };
}

WORKLOAD(max_middle_axis) {
  Tensor x = in.normal({in.large(64), in.about(100), in.about(50)});
  return [=] { return reel::max(x, 1); };
}

WORKLOAD(argmax_rows) {
  Tensor x = in.normal({in.large(500), in.about(1000)});
  return [=] { return reel::argmax(x, 1); };
}

WORKLOAD(cumsum_rows) {
  Tensor x = in.normal({in.large(500), in.about(500)});
  return [=] { return reel::cumsum(x, 1); };
}

WORKLOAD(softmax_axis0) {
  Tensor x = in.normal({in.about(300), in.large(500)});
  return [=] { return reel::softmax(x, 0); };
}

WORKLOAD(log_softmax_short_rows) {
  Tensor x = in.normal({in.large(10000), in.about(10)});
  return [=] { return reel::log_softmax(x, 1); };
}

WORKLOAD(cat_columns) {
  const int64_t rows = in.large(10000);
  Tensor a = in.normal({rows, in.about(7)}), b = in.normal({rows, in.about(20)});
  return [=] { return reel::cat({a, b}, 1); };
}

WORKLOAD(matmul_small_batches) {
  const int64_t batch = in.large(256), side = in.about(16);
  Tensor a = in.normal({batch, side, side}), b = in.normal({batch, side, side});
  return [=] { return reel::matmul(a, b); };
}

WORKLOAD(matmul_double) {
  const int64_t side = in.about(256);
  Tensor a = in.normal({in.large(256), side}).to(reel::float64), b = in.normal({side, side}).to(reel::float64);
  return [=] { return reel::matmul(a, b); };
}
