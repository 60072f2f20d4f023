// Promotion, casts, and the 16-bit floats.
#include <support/array.h>
#include <support/test.h>

#include <algorithm>
#include <bit>
#include <cmath>

namespace reel::test {
namespace {

template <class Half>
Half from_bits(int bits) {
  return std::bit_cast<Half>(static_cast<uint16_t>(bits));
}

// Every finite magnitude has the value that its fields spell, and floats around each midpoint round to the nearer or
// the even neighbour.
template <class Half>
void check_every_value(int fraction_bits, int bias) {
  const int infinity = 0x7FFF >> fraction_bits << fraction_bits;
  const auto spelled = [&](int bits) {
    const int exponent = bits >> fraction_bits;
    const int digits = bits % (1 << fraction_bits) + (exponent > 0 ? 1 << fraction_bits : 0);
    return std::ldexp(digits, std::max(exponent, 1) - bias - fraction_bits);
  };
  std::vector<float> inputs;
  std::vector<Half> rounded;
  std::vector<float> widened;
  int wrong = 0;
  for (int bits = 0; bits < infinity; ++bits) {
    const auto middle = static_cast<float>((spelled(bits) + spelled(bits + 1)) / 2);
    for (const auto& [value, nearest] : {std::pair{static_cast<float>(spelled(bits)), bits},
                                         {std::nextafter(middle, 0.F), bits},
                                         {middle, bits + bits % 2},
                                         {std::nextafter(middle, HUGE_VALF), bits + 1}}) {
      const int sign = bits % 3 == 0 ? -1 : 1;
      inputs.push_back(static_cast<float>(sign) * value);
      rounded.push_back(from_bits<Half>(nearest + (sign < 0 ? 0x8000 : 0)));
      widened.push_back(static_cast<float>(sign * (nearest == infinity ? kInf : spelled(nearest))));
      wrong += int{Half(inputs.back()).bits != rounded.back().bits} + int{rounded.back() != widened.back()};
    }
  }
  CHECK(wrong == 0);
  CHECK((bytes_of(on_device(from_vector(inputs)).to(dtype_of<Half>)) == bytes_of(from_vector(rounded))));
  CHECK((bytes_of(on_device(from_vector(rounded)).to(float32)) == bytes_of(from_vector(widened))));

  // A NaN whose payload lies in the digits that are dropped must not become an infinity.
  const auto nan = std::bit_cast<float>(0x7F800001);
  CHECK(std::isnan(Half(nan)));
  CHECK(std::isnan(from_bits<Half>(infinity + 1)));
  CHECK(all(isnan(on_device(from_vector(std::vector(40, nan))).to(dtype_of<Half>))).template item<bool>());
}

}  // namespace

TEST_CASE("Promotion follows PyTorch's table", "[core]") {
  // A letter for the kind and the size in bytes, except that complex numbers have that of one part.
  constexpr DType b1 = bool_, u1 = uint8, i1 = int8, i2 = int16, i4 = int32, i8 = int64;
  constexpr DType f2 = float16, b2 = bfloat16, f4 = float32, f8 = float64, c4 = complex64, c8 = complex128;
  const std::vector<std::vector<DType>> table{
      {b1, u1, i1, i2, i4, i8, f2, b2, f4, f8, c4, c8}, {u1, u1, i2, i2, i4, i8, f2, b2, f4, f8, c4, c8},
      {i1, i2, i1, i2, i4, i8, f2, b2, f4, f8, c4, c8}, {i2, i2, i2, i2, i4, i8, f2, b2, f4, f8, c4, c8},
      {i4, i4, i4, i4, i4, i8, f2, b2, f4, f8, c4, c8}, {i8, i8, i8, i8, i8, i8, f2, b2, f4, f8, c4, c8},
      {f2, f2, f2, f2, f2, f2, f2, f4, f4, f8, c4, c8}, {b2, b2, b2, b2, b2, b2, f4, b2, f4, f8, c4, c8},
      {f4, f4, f4, f4, f4, f4, f4, f4, f4, f8, c4, c8}, {f8, f8, f8, f8, f8, f8, f8, f8, f8, f8, c8, c8},
      {c4, c4, c4, c4, c4, c4, c4, c4, c4, c8, c4, c8}, {c8, c8, c8, c8, c8, c8, c8, c8, c8, c8, c8, c8}};
  const std::vector<int64_t> bytes{1, 1, 1, 2, 4, 8, 2, 2, 4, 8, 8, 16};
  for (size_t i = 0; i < kAllDTypes.size(); ++i) {
    CHECK(size_of(kAllDTypes[i]) == bytes[i]);
    for (size_t j = 0; j < kAllDTypes.size(); ++j) CHECK(promote(kAllDTypes[i], kAllDTypes[j]) == table[i][j]);
  }
}

TEST_CASE("Scalars and 0-D tensors only promote across categories", "[core]") {
  const auto vector = [](DType dtype) { return ones({2}, dtype, test_device()); };
  const auto single = [](DType dtype) { return ones({}, dtype, test_device()); };
  CHECK((vector(int8) + 1).dtype() == int8);
  CHECK((vector(bool_) + 1).dtype() == int64);
  CHECK((vector(bool_) + true).dtype() == bool_);
  CHECK((vector(int64) * 0.5).dtype() == float32);
  CHECK((vector(float16) * 0.5).dtype() == float16);
  CHECK((vector(float32) * std::complex(0.0, 1.0)).dtype() == complex64);
  CHECK((vector(float64) * std::complex(0.F, 1.F)).dtype() == complex128);
  CHECK((vector(uint8) + single(int64)).dtype() == uint8);
  CHECK((single(float64) + vector(float32)).dtype() == float32);
  CHECK((vector(int32) + single(float64)).dtype() == float64);
  CHECK((vector(float32) + single(complex128)).dtype() == complex64);
  CHECK((vector(float64) + single(complex64)).dtype() == complex128);
  CHECK((single(float32) + single(float64)).dtype() == float64);
  CHECK((single(int8) + 1).dtype() == int8);
  CHECK(cat({vector(int8), vector(uint8)}).dtype() == int16);
  CHECK(where(vector(bool_), 1, 0.5).dtype() == float32);
}

TEST_CASE("A scalar keeps its precision, and must fit an integer tensor", "[core]") {
  CHECK((doubles({1}) * 0.1).item<double>() == 0.1);
  CHECK((longs({1}) + (INT64_MAX - 1)).item<int64_t>() == INT64_MAX);
  CHECK((full({1}, 0x1p-14, float16, test_device()) * 131072.0).item<double>() == 8);
  CHECK((full({1}, 0.1, bfloat16, test_device()) == 0.1).item<bool>());

  const Tensor bytes = ones({2}, uint8, test_device());
  CHECK_ERROR(ValueError, "add*256*uint8", bytes + 256);
  CHECK_ERROR(ValueError, "mul*-1*uint8", bytes * -1);
  CHECK_ERROR(ValueError, "fill_*300*uint8", bytes.fill_(300));
  CHECK_ERROR(ValueError, "full*128*int8", full({1}, 128, int8, test_device()));
  CHECK_ERROR(ValueError, "full*nan*int32", full({1}, kNaN, int32, test_device()));
  CHECK_ERROR(TypeError, "fill_*complex", doubles({1}).fill_(std::complex(0.0, 1.0)));
  CHECK_ERROR(ValueError, "does not fit", longs({1}) + UINT64_MAX);
}

TEST_CASE("Every dtype casts to every other", "[core]") {
  const Array values = generate({67}, [](const Ints& at) { return static_cast<Real>(at[0] % 11); });
  for (const DType from : kAllDTypes) {
    const Tensor x = to_tensor(values, from, test_device());
    CHECK(x.to(from).is_same(x));
    for (const DType to : kAllDTypes) {
      CAPTURE(from, to);
      Values expected = values.values;
      if (from == bool_ || to == bool_) std::ranges::replace_if(expected, [](Value v) { return v != Value{}; }, 1);
      CHECK(x.to(to).dtype() == to);
      CHECK(to_array(x.to(to)).values == expected);
      CHECK(to_array(arranged(x, Arrangement::stepped).to(to)).values == expected);
    }
  }
}

TEST_CASE("Casts are defined for every value", "[core]") {
  const Tensor x = doubles({-2.9, 2.9, 1e30, -1e30, kNaN, kInf, -0.0});
  for (const DType from : {float32, float64}) {
    CHECK_THAT(x.to(from).to(int64), IsEqual(longs({-2, 2, INT64_MAX, INT64_MIN, 0, INT64_MAX, 0})));
    CHECK_THAT(x.to(from).to(int32), IsEqual(tensor({-2, 2, INT32_MAX, INT32_MIN, 0, INT32_MAX, 0})));
    CHECK(to_vector<int>(x.to(from).to(uint8)) == std::vector{0, 2, 255, 0, 0, 255, 0});
    CHECK_THAT(x.to(from).to(bool_), IsEqual(tensor({true, true, true, true, true, true, false})));
  }
  CHECK(to_vector<int>(longs({257, -1, 128}).to(int8)) == std::vector{1, -1, -128});
  CHECK_THAT(longs({256, int64_t{1} << 32}).to(bool_), IsEqual(tensor({true, true})));
  const Tensor z = on_device(tensor({std::complex(1.5, 2.0), std::complex(0.0, 3.0)}));
  CHECK_THAT(z.to(float64), IsEqual(doubles({1.5, 0})));
  CHECK_THAT(z.to(bool_), IsEqual(tensor({true, true})));
}

TEST_CASE("float16 converts and rounds every value correctly", "[core]") { check_every_value<Float16>(10, 15); }

TEST_CASE("bfloat16 converts and rounds every value correctly", "[core]") { check_every_value<BFloat16>(7, 127); }

}  // namespace reel::test
