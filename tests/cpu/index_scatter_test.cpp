// The kernel adds in the order of the values, so a plain loop predicts every bit.
#include <cpu/index_support.h>
#include <reel/core/backend.h>

#include <complex>

namespace reel::test {
namespace {

// `index` is a list of positions, or has the shape of `values`.
template <class Sum>
Tensor naive_scatter_in(const Tensor& table, const Tensor& index, const Tensor& values, int axis) {
  const auto [outer, count, inner] = AroundAxis(values.shape(), axis);
  const int64_t size = table.size(axis);
  const bool per_element = index.dim() > 1;
  const std::vector<int64_t> positions = to_vector<int64_t>(index);
  const std::vector<Sum> terms = to_vector<Sum>(values);
  std::vector<Sum> sums = to_vector<Sum>(table);
  for (int64_t at = 0; at < outer * count * inner; ++at) {
    const int64_t position = (positions[per_element ? at : at / inner % count] + size) % size;
    sums[(at / inner / count * size + position) * inner + at % inner] += terms[at];
  }
  return from_vector(sums, table.shape()).to(table.dtype());
}

Tensor naive_scatter(const Tensor& table, const Tensor& index, const Tensor& values, int axis) {
  switch (table.dtype()) {
    case float64: return naive_scatter_in<double>(table, index, values, axis);
    case complex64: return naive_scatter_in<std::complex<float>>(table, index, values, axis);
    case complex128: return naive_scatter_in<std::complex<double>>(table, index, values, axis);
    default: return naive_scatter_in<float>(table, index, values, axis);
  }
}

// Scatters into a fresh table, as a gather's gradient does.
void check_gradient(const Shape& shape, DType dtype, int axis, const Shape& index_shape) {
  const Tensor index = randint(-shape[axis], shape[axis], index_shape);
  const Tensor seed = randn(index.dim() > 1 ? index_shape : shape.with(axis, index_shape[0]), dtype);
  const Tensor expected = naive_scatter(zeros(shape, dtype), index, seed, axis);
  CAPTURE(to_string(shape), dtype, axis, to_string(index_shape));
  on_threads({1, 2, 3}, [&] {
    const Tensor x = ones(shape, dtype).requires_grad_();
    (index.dim() > 1 ? index_sample(x, index) : index_select(x, index, axis)).backward(seed);
    CHECK(same_bits(x.grad(), expected));
  });
}

// No op yet writes to a strided table, so this calls the back end.
void add_in_place(const Tensor& table, const Tensor& index, const Tensor& values, int axis) {
  ScatterAddCall call{};
  call.in_place = true;
  Picks& picks = call.picks;
  picks.table = table.data_ptr();
  picks.values = values.data_ptr();
  picks.dtype = table.dtype();
  picks.indices = {index.data_ptr(), index.dtype(), {"add_in_place", table.size(axis), axis, true}};
  picks.per_element = index.dim() > 1;
  picks.count = values.size(axis);
  picks.stride = table.strides()[axis];
  for (int i = table.shape().rank() - 1; i >= 0; --i) {
    if (i != axis) (i > axis ? picks.inner : picks.outer).add_outer(table.size(i), {table.strides()[i]});
  }
  cpu_backend().run(call);
}

// Compares all of `base`, so that a write outside the view shows.
template <class View>
void check_in_place(const Tensor& base, const View& view, int axis, int64_t count, bool per_element) {
  const Shape shape = view(base).shape();
  const Tensor values = randn(shape.with(axis, count), base.dtype());
  const Tensor index = randint(-shape[axis], shape[axis], per_element ? values.shape() : Shape{count}, int32);
  const Tensor expected = base.clone();
  view(expected).copy_(naive_scatter(view(base), index, values, axis));
  CAPTURE(to_string(shape), base.dtype(), axis, count, per_element);
  on_threads({1, 3}, [&] {
    const Tensor actual = base.clone();
    add_in_place(view(actual), index, values, axis);
    CHECK(same_bits(actual, expected));
  });
}

TEST_CASE("scatter adds rows of every length and dtype", "[cpu]") {
  for (const DType dtype : {float16, bfloat16, float32, float64, complex64, complex128}) {
    for (int64_t width = 1; width <= 35; ++width) check_gradient({5, width}, dtype, 0, {19});
    check_gradient({300, 21}, dtype, 0, {19});
    check_gradient({7, 300}, dtype, 1, {7, 19});
    check_gradient({7, 5}, dtype, 1, {7, 190});
  }
}

TEST_CASE("scatter gives the same bits however threads share the table", "[cpu]") {
  for (const DType dtype : {bfloat16, float32}) {
    check_gradient({301, 40}, dtype, 0, {5000});
    check_gradient({600001}, dtype, 0, {20000});
    check_gradient({100}, dtype, 0, {50000});
    check_gradient({5, 50, 33}, dtype, 1, {1100});
    check_gradient({701, 250}, dtype, 1, {70});
    check_gradient({701, 250}, dtype, 1, {701, 70});
    check_gradient({20000, 3}, dtype, 1, {2});
  }
}

TEST_CASE("scatter undoes a permutation along any axis", "[cpu]") {
  for (const DType dtype : {float16, float32, float64}) {
    const Tensor values = randn({30, 70, 33}, dtype);
    const Tensor seed = randn(values.shape(), dtype);
    for (int axis = 0; axis < 3; ++axis) {
      const Tensor expected = naive_scatter(zeros_like(values), argsort(values, axis), seed, axis);
      on_threads({1, 3}, [&] {
        const Tensor x = values.clone().requires_grad_();
        sort(x, axis).values.backward(seed);
        CHECK_THAT(x.grad(), IsEqual(expected));
      });
    }
  }
}

TEST_CASE("scatter adds in place to a table of any layout", "[cpu]") {
  const auto views = std::to_array<Tensor (*)(const Tensor&)>({
      [](const Tensor& x) { return x; },
      [](const Tensor& x) {
        return x.permute({2, 0, 1});
      },
      [](const Tensor& x) { return x.slice(0, None, None, -1).slice(1, 1, None, 2).slice(2, 1, 18); },
      [](const Tensor& x) { return x.slice(2, None, None, -3); },
  });
  for (const DType dtype : {float16, float32}) {
    const Tensor base = randn({9, 12, 20}, dtype);
    for (const auto view : views) {
      for (int axis = 0; axis < 3; ++axis) {
        for (const int64_t count : {1, 25}) {
          check_in_place(base, view, axis, count, false);
          check_in_place(base, view, axis, count, true);
        }
      }
      check_in_place(base, view, 0, 1200, false);
    }
  }
}

TEST_CASE("scatter in place writes nothing if an index is invalid", "[cpu]") {
  const Tensor table = ones({10, 4});
  const Tensor index = zeros({3000}, int64);
  index[2999].fill_(10);
  CHECK_ERROR(IndexError, "position 2999", add_in_place(table, index, ones({3000, 4}), 0));
  CHECK_THAT(table, IsEqual(ones({10, 4})));
}

TEST_CASE("scatter of a few 16-bit rows needs no copy of the table", "[cpu]") {
  const Tensor table = zeros({100000, 8}, bfloat16);
  const Tensor index = full({600}, 99999);
  const Tensor values = ones({600, 8}, bfloat16);
  reset_peak_memory();
  add_in_place(table, index, values, 0);
  CHECK(memory_stats().peak_bytes - memory_stats().live_bytes < 100000);
  CHECK_THAT(table[99999], IsEqual(full({8}, 600, bfloat16)));
}

}  // namespace
}  // namespace reel::test
