// The kernel adds in the order of the values, so a plain loop predicts every bit, unless they far outnumber the table.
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

// Calls the back end, so that no op chooses the route.
void scatter_in_place(const Tensor& table, const Tensor& index, const Tensor& values, int axis,
                      Combine combine = Combine::add, bool distinct = false) {
  ScatterCall call{};
  call.combine = combine;
  call.distinct = distinct;
  call.in_place = true;
  Picks& picks = call.picks;
  picks.table = table.data_ptr();
  picks.values = values.data_ptr();
  picks.dtype = table.dtype();
  picks.indices = {index.data_ptr(), index.dtype(), {"scatter_in_place", table.size(axis), axis, true}};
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
    scatter_in_place(view(actual), index, values, axis);
    CHECK(same_bits(actual, expected));
  });
}

TEST_CASE("scatter adds rows of every length and dtype", "[cpu]") {
  for (const DType dtype : {float16, bfloat16, float32, float64, complex64, complex128}) {
    for (int64_t width = 1; width <= 67; ++width) check_gradient({5, width}, dtype, 0, {19});
    check_gradient({300, 21}, dtype, 0, {19});
    check_gradient({7, 300}, dtype, 1, {7, 19});
    check_gradient({7, 5}, dtype, 1, {7, 190});
  }
}

TEST_CASE("scatter gives the same bits however threads share the table", "[cpu]") {
  for (const DType dtype : {bfloat16, float32}) {
    check_gradient({901, 40}, dtype, 0, {5000});
    check_gradient({600001}, dtype, 0, {20000});
    check_gradient({10000}, dtype, 0, {50000});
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
      [](const Tensor& x) { return x.permute({2, 0, 1}); },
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
      if (!view(base).is_contiguous()) check_in_place(base, view, 0, 1200, false);
    }
  }
}

TEST_CASE("scatter in place writes nothing if an index is invalid", "[cpu]") {
  const Tensor table = ones({10, 4});
  const Tensor index = zeros({3000}, int64);
  index[2999].fill_(10);
  CHECK_ERROR(IndexError, "position 2999", scatter_in_place(table, index, ones({3000, 4}), 0));
  CHECK_THAT(table, IsEqual(ones({10, 4})));
}

TEST_CASE("scatter of a few 16-bit rows needs no copy of the table", "[cpu]") {
  const Tensor table = zeros({100000, 8}, bfloat16);
  const Tensor index = full({600}, 99999);
  const Tensor values = ones({600, 8}, bfloat16);
  reset_peak_memory();
  scatter_in_place(table, index, values, 0);
  CHECK(memory_stats().peak_bytes - memory_stats().live_bytes < 100000);
  CHECK_THAT(table[99999], IsEqual(full({8}, 600, bfloat16)));
}

// Combines one row at a time with elementwise ops, in the dtype that the kernel must use.
Tensor naive_combine(const Tensor& table, const Tensor& index, const Tensor& values, Combine combine) {
  const DType wide = combine == Combine::assign ? table.dtype() : accumulation_dtype(table.dtype());
  const Tensor result = table.to(wide).clone();
  const Tensor terms = values.to(wide);
  int64_t k = 0;
  for (const int64_t position : to_vector<int64_t>(index)) {
    const Tensor row = result[position];
    const Tensor term = terms[k++];
    row.copy_(combine == Combine::add       ? row + term
              : combine == Combine::product ? row * term
              : combine == Combine::max     ? maximum(row, term)
              : combine == Combine::min     ? minimum(row, term)
                                            : term);
  }
  return result.to(table.dtype());
}

void check_combine(const Shape& shape, DType dtype, const Tensor& index, Combine combine, bool distinct) {
  const bool orders = combine == Combine::max || combine == Combine::min;
  if (orders && is_complex(dtype)) return;
  const auto make = [&](const Shape& size) {
    if (!is_inexact(dtype) || combine == Combine::assign) return random_bits(size, dtype);
    if (is_complex(dtype) && combine == Combine::product) {
      // Whole parts keep a product exact, whether or not the compiler fuses its steps.
      const Tensor parts = randint(-2, 3, {size[0] * size[1] * 2}).to(real_dtype(dtype));
      return from_data(parts.data_ptr(), parts.numel() / 2, dtype, size);
    }
    return orders ? where(rand(size) < 0.03, kNaN, randn(size)).to(dtype) : randn(size, dtype);
  };
  const Tensor table = make(shape);
  const Tensor values = make(shape.with(0, index.numel()));
  const Tensor expected = naive_combine(table, index, values, combine);
  CAPTURE(to_string(shape), dtype, combine, distinct);
  on_threads({1, 3}, [&] {
    const Tensor actual = table.clone();
    scatter_in_place(actual, index, values, 0, combine, distinct);
    CHECK(same_bits(actual, expected));
  });
}

constexpr std::array kCombines{Combine::add, Combine::product, Combine::max, Combine::min, Combine::assign};

TEST_CASE("scatter combines rows of every dtype by every rule", "[cpu]") {
  for (const Combine combine : kCombines) {
    for (const DType dtype : kAllDTypes) {
      for (const int64_t width : {1, 2, 8, 127}) {
        check_combine({6, width}, dtype, randint(-6, 6, {19}), combine, false);
        check_combine({200, width}, dtype, randint(0, 6, {19}), combine, false);
        check_combine({25, width}, dtype, argsort(rand({25})).slice(0, 0, 19), combine, true);
      }
    }
  }
}

TEST_CASE("scatter keeps the order of each rule however threads share the rows", "[cpu]") {
  for (const Combine combine : kCombines) {
    for (const DType dtype : {int32, float16}) {
      check_combine({150, 900}, dtype, randint(0, 150, {450}), combine, false);
      check_combine({500, 900}, dtype, argsort(rand({500})).slice(0, 0, 450), combine, true);
    }
  }
}

// Whole numbers make every order of adding exact, so that calls too short to be cut into shares predict the result.
void check_shares(const Shape& shape, int64_t count, DType dtype, Combine combine) {
  constexpr int64_t kShort = 1000;
  const Tensor index = randint(0, shape[0] - 1, {count});
  const Tensor table = randint(-3, 4, shape).to(dtype);
  table[-1].fill_(is_inexact(dtype) ? Scalar(-0.0) : Scalar(0));  // No index names it, and its sign must last.
  const Tensor values = randint(-20000, 20000, shape.with(0, count)).to(dtype);
  const Tensor expected = table.to(accumulation_dtype(dtype)).clone();
  for (int64_t at = 0; at < count; at += kShort) {
    const Tensor some = values.slice(0, at, at + kShort).to(expected.dtype());
    scatter_in_place(expected, index.slice(0, at, at + kShort), some, 0, combine);
  }
  CAPTURE(to_string(shape), count, dtype, combine);
  on_threads({1, 3}, [&] {
    const Tensor actual = table.clone();
    scatter_in_place(actual, index, values, 0, combine);
    CHECK(same_bits(actual, expected.to(dtype)));
  });
}

TEST_CASE("scatter cuts many values into shares with tables of their own", "[cpu]") {
  for (const Combine combine : {Combine::add, Combine::max, Combine::min}) {
    for (const DType dtype : {int16, bfloat16, float32, float64}) {
      check_shares({400}, 70000, dtype, combine);
      check_shares({900, 41}, 6000, dtype, combine);
    }
  }
  check_shares({50, 20}, 9000, complex64, Combine::add);

  const Tensor index = randint(0, 70, {30000});
  const Tensor seed = randn({30000, 33});
  const Tensor exact = naive_scatter(zeros({70, 33}, float64), index, seed, 0);
  Tensor first;
  on_threads({1, 2, 3}, [&] {
    const Tensor x = ones({70, 33}).requires_grad_();
    index_select(x, index).backward(seed);
    if (!first.defined()) first = x.grad();
    CHECK(same_bits(x.grad(), first));
  });
  CHECK(to_vector<double>(max(abs(first - exact)))[0] < 1e-4);
}

}  // namespace
}  // namespace reel::test
