// Copies, casts, fills and formulas at every tail length, misalignment and kind of layout.
#include <cpu/dense_support.h>
#include <reel/core/element.h>

#include <cmath>

namespace reel::test {
namespace {

constexpr std::array kOneDTypePerSize{uint8, int16, float32, float64, complex128};

Tensor distinct(const Shape& shape, DType dtype) { return randint(0, 30000, shape).to(dtype); }

// Views of shape [rows, columns] that take each route through the kernels.
std::vector<Tensor> layouts(int64_t rows, int64_t columns, DType dtype) {
  return {distinct({rows, columns}, dtype),
          distinct({columns, rows}, dtype).transpose(0, 1),
          distinct({rows, columns + 3}, dtype).narrow(1, 1, columns),
          distinct({rows, 2 * columns}, dtype).slice(1, None, None, -2),
          distinct({columns}, dtype).expand({rows, columns}),
          distinct({rows, 1}, dtype).expand({rows, columns}),
          distinct({}, dtype).expand({rows, columns})};
}

template <class T>
void check_subtraction(int64_t rows, int64_t columns) {
  const std::vector<Tensor> views = layouts(rows, columns, dtype_of<T>);
  std::vector<std::vector<T>> values;
  for (const Tensor& view : views) values.push_back(elements<T>(view));
  for (size_t i = 0; i < views.size(); ++i) {
    for (const size_t j : {size_t{0}, (i + 1) % views.size()}) {
      std::vector<T> expected(values[i].size());
      std::ranges::transform(values[i], values[j], expected.begin(), std::minus<>());
      CAPTURE(rows, columns, i, j);
      CHECK(same_bits(views[i] - views[j], from_vector(expected, {rows, columns})));
      CHECK(same_bits(views[i] < views[j], from_vector(expected, {rows, columns}) < 0));
    }
  }
}

}  // namespace

TEST_CASE("A write of any length and alignment touches its own elements and no others", "[cpu]") {
  const DType dtype = GENERATE(uint8, int16, int32, float16, bfloat16, float32, float64, complex64);
  constexpr int64_t kRoom = 80;
  const Tensor source = arange(1, kRoom + 1).to(dtype);
  for (int64_t length = 1; length <= 70; ++length) {
    const int64_t start = 1 + length % 5;
    const auto written_by = [&](const auto& write) {
      const Tensor target = ones({kRoom}, dtype);
      write(target.narrow(0, start, length));
      return to_vector<int>(target.to(int32));
    };
    const auto expected = [&](int first, int step) {
      std::vector<int> values(kRoom, 1);
      for (int i = 0; i < length; ++i) values[start + i] = first + i * step;
      return values;
    };
    CAPTURE(dtype, length);
    CHECK(written_by([&](const Tensor& x) { x.fill_(7); }) == expected(7, 0));
    CHECK(written_by([&](const Tensor& x) { x.copy_(source.narrow(0, 3, length)); }) == expected(4, 1));
    CHECK(written_by([&](const Tensor& x) { x.copy_(arange(0, length, float32)); }) == expected(0, 1));
    CHECK(written_by([&](const Tensor& x) { x.add_(source.narrow(0, 2, length)); }) == expected(4, 1));
    CHECK(written_by([&](const Tensor& x) { x.mul_(3); }) == expected(3, 0));
  }
}

TEST_CASE("A copy keeps every bit in any layout", "[cpu]") {
  const auto [rows, columns] = GENERATE(table<int64_t, int64_t>({{3, 5}, {4, 4}, {9, 17}, {70, 2}, {2, 70}, {19, 67}}));
  for (const DType dtype : kOneDTypePerSize) {
    for (const Tensor& view : layouts(rows, columns, dtype)) {
      CAPTURE(dtype, view.shape(), view.strides()[0], view.strides()[1]);
      CHECK(same_bits(empty({rows, columns}, dtype).copy_(view), view));
      CHECK(same_bits(empty({rows, 2 * columns}, dtype).slice(1, None, None, 2).copy_(view), view));
    }
  }
}

TEST_CASE("A copy that spans many panels and threads keeps every bit", "[cpu]") {
  const std::vector<Tensor> views{
      distinct({301, 333}, float32).transpose(0, 1), distinct({3, 150, 130}, float64).permute({2, 0, 1}),
      distinct({30000, 3}, float32).transpose(0, 1), distinct({2000, 3, 2, 3}, complex128).permute({0, 3, 2, 1})};
  for (const Tensor& view : views) CHECK(same_bits(on_threads(3, [&] { return view.contiguous(); }), view));
}

TEST_CASE("A transposition too large for the caches keeps every bit", "[cpu]") {
  // Rows of whole cache lines and ragged ones, in arrays that the last cache holds and that it does not.
  const auto [dtype, rows, columns] = GENERATE(table<DType, int64_t, int64_t>(
      {{uint8, 1031, 1030}, {int16, 771, 700}, {float32, 1027, 2064}, {float64, 1029, 1030}}));
  const Tensor x = randint(0, 30000, {columns, rows}, int32).to(dtype);
  const Tensor copy = x.transpose(0, 1).contiguous();
  // Small transpositions have been checked above, and take another route.
  for (int64_t start = 0; start < rows; start += 50) {
    const int64_t count = std::min<int64_t>(50, rows - start);
    CAPTURE(dtype, start);
    CHECK(same_bits(copy.narrow(0, start, count), x.narrow(1, start, count).transpose(0, 1).contiguous()));
  }
}

TEST_CASE("A vectorized cast gives what the cast of one element gives", "[cpu]") {
  const double infinity = std::numeric_limits<double>::infinity();
  std::vector<double> numbers{0,     0.5,  1,      2.5,   127,    128,      255.9,       256,  257,
                              259,   2049, 2051,   32768, 65504,  65520,    3e9,         1e19, 3.4e38,
                              1e300, 6e-8, 2.9e-8, 1e-40, 1e-320, infinity, std::nan("")};
  for (size_t i = 0, count = numbers.size(); i < count; ++i) numbers.push_back(-numbers[i]);
  const Tensor seeds = from_vector(numbers).expand({3, -1}).contiguous();
  for (const DType from : kAllDTypes) {
    const Tensor source = is_complex(from) ? seeds.to(from) + tensor(std::complex<float>(0, 1)) : seeds.to(from);
    for (const DType to : kAllDTypes) {
      const Tensor expected = empty(source.shape(), to);
      visit_dtype(from, [&]<class From>() {
        visit_dtype(to, [&]<class To>() {
          const auto* const in = static_cast<const From*>(source.data_ptr());
          for (int64_t i = 0; i < source.numel(); ++i) static_cast<To*>(expected.data_ptr())[i] = convert<To>(in[i]);
        });
      });
      CAPTURE(from, to);
      CHECK(same_bits(source.to(to), expected));
      CHECK(same_bits(empty({source.size(1), 3}, to).copy_(source.transpose(0, 1)), expected.transpose(0, 1)));
    }
  }
}

TEST_CASE("A formula gives the same result in any layout", "[cpu]") {
  const auto [rows, columns] = GENERATE(table<int64_t, int64_t>({{3, 5}, {5, 32}, {700, 6}, {70, 67}, {2, 2100}}));
  check_subtraction<float>(rows, columns);
  check_subtraction<int16_t>(rows, columns);
}

TEST_CASE("Formulas and generators do not depend on the thread count", "[cpu]") {
  const Tensor x = randn({331, 307});
  const Tensor row = randn({307}, bfloat16);
  const std::vector<std::function<Tensor()>> computations{
      [&] { return tanh(x); },
      [&] { return x * row; },
      [&] { return x.transpose(0, 1) / x.reshape({307, 331}); },
      [&] { return arange(0.1, 30000, 0.3); },
      [&] { return manual_seed(5), randn({20011}); },
      [&] { return manual_seed(5), rand({20011}, float64); },
  };
  for (const auto& compute : computations) CHECK(same_bits(on_threads(1, compute), on_threads(3, compute)));
}

}  // namespace reel::test
