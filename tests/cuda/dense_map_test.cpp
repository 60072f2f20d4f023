// Maps, copies, fills and generators, at the sizes and alignments where they change from one kind of access to another.
#include <cuda/dense.h>

namespace reel::test {
namespace {

TEST_CASE("a map handles every tail and every misalignment", "[cuda]") {
  const DType dtype = GENERATE(from_range(kAllDTypes));
  for (const int64_t count : {1, 3, 4, 17, 511, 512, 1023, 1025, 4099}) {
    for (const int64_t start : {0, 1, 4}) {
      CAPTURE(dtype, count, start);
      const Tensor a = whole_numbers({count + 4}, dtype);
      const Tensor b = whole_numbers({count}, dtype);
      check_same_as_cpu([&](const Tensor& x, const Tensor& y) { return narrow(x, 0, start, count) * y; }, a, b);
      check_same_as_cpu([&](const Tensor& x, const Tensor& y) { return narrow(x, 0, start, count) == y; }, a, b);
      check_same_as_cpu(
          [&](const Tensor& x, const Tensor& y) {
            Tensor whole = x.clone();
            Tensor part = narrow(whole, 0, start, count);
            part += y;
            return whole;
          },
          a, b);
    }
  }
}

TEST_CASE("a map broadcasts rows and columns of any width, and mixes dtypes", "[cuda]") {
  const DType dtype = GENERATE(int8, int64, bfloat16, float32, float64);
  for (const int64_t width : {3, 16, 65, 260}) {
    CAPTURE(dtype, width);
    const Tensor matrix = whole_numbers({37, width}, dtype);
    const auto blend = [](const Tensor& x, const Tensor& y) { return where(y > 0, x * y, 2); };
    check_same_as_cpu(blend, matrix, whole_numbers({width}, dtype));
    check_same_as_cpu(blend, matrix, whole_numbers({37, 1}, float16));
    check_same_as_cpu(blend, matrix, whole_numbers({width}, int64));
    check_same_as_cpu([](const Tensor& x) { return x - slice(x, 1, None, None, -1); }, matrix);
  }
}

TEST_CASE("a cast gives the CPU's value for every pair of dtypes", "[cuda]") {
  constexpr double kInfinity = std::numeric_limits<double>::infinity();
  const Tensor edges =
      tensor({0.0, -0.5, 255.5, 256.0, -129.0, 65520.0, 16777217.0, 3e9, -1e19, kInfinity, std::nan("")});
  const Tensor values = cat({edges, randn({1030}, float64) * 300});
  for (const DType from : kAllDTypes) {
    for (const DType to : kAllDTypes) {
      CAPTURE(from, to);
      check_same_as_cpu([&](const Tensor& x) { return x.to(to); }, values.to(from));
    }
  }
}

TEST_CASE("a transpose handles partial tiles, batches and reversed axes", "[cuda]") {
  const DType dtype = GENERATE(uint8, float16, float32, int64, complex128);
  for (const auto& [rows, columns] : {std::pair{15, 70}, {16, 16}, {64, 128}, {65, 33}, {131, 97}}) {
    CAPTURE(dtype, rows, columns);
    const Tensor input = whole_numbers({3, rows, columns}, dtype);
    check_same_as_cpu([](const Tensor& x) { return x.transpose(1, 2).contiguous(); }, input);
    check_same_as_cpu([](const Tensor& x) { return x.permute({2, 0, 1}).contiguous(); }, input);
    check_same_as_cpu([](const Tensor& x) { return slice(x, 2, None, None, -1).transpose(1, 2).contiguous(); }, input);
  }
}

TEST_CASE("copies and fills widen their words without touching a neighbour", "[cuda]") {
  const DType dtype = GENERATE(uint8, int16, float32, complex64);
  for (const int64_t rows : {1, 5}) {
    for (const int64_t start : {0, 1, 2, 16}) {
      for (const int64_t count : {1, 2, 7, 31, 48, 4103}) {
        CAPTURE(dtype, rows, start, count);
        const auto overwrite = [&](const Tensor& x, const Tensor& source) {
          Tensor copied = x.clone();
          Tensor filled = x.clone();
          narrow(copied, 1, start, count).copy_(source);
          narrow(filled, 1, start, count).fill_(77);
          return stack({copied, filled});
        };
        check_same_as_cpu(overwrite, whole_numbers({rows, 4128}, dtype), whole_numbers({rows, count}, dtype));
      }
    }
  }
}

TEST_CASE("loops of more axes than 32-bit offsets hold take the 64-bit route", "[cuda]") {
  const Tensor input = whole_numbers({2, 3, 2, 3, 2, 3, 2, 3});
  const auto reversed = [](const Tensor& x) { return x.permute({7, 6, 5, 4, 3, 2, 1, 0}); };
  check_same_as_cpu([&](const Tensor& x) { return reversed(x).contiguous(); }, input);
  check_same_as_cpu([&](const Tensor& x) { return reversed(x) + x.reshape({3, 2, 3, 2, 3, 2, 3, 2}); }, input);
  check_same_as_cpu([&](const Tensor& x) { return argmax(reversed(x)); }, input);
}

TEST_CASE("a seed gives the same bits on the GPU as on the CPU", "[cuda]") {
  const auto draws = [](DType dtype, int64_t count, Device device) {
    manual_seed(7);
    const Tensor uniform = rand({count}, dtype, device);
    const Tensor normal = randn({count}, dtype, device);
    return std::pair{stack({uniform, normal}), randint(-5, int64_t{1} << 50, {count}, device)};
  };
  for (const DType dtype : {float16, bfloat16, float32, float64, complex64}) {
    for (const int64_t count : {1, 6, 200003}) {
      CAPTURE(dtype, count);
      const auto [floats, integers] = draws(dtype, count, test_device());
      const auto [expected_floats, expected_integers] = draws(dtype, count, Device::cpu());
      CHECK_THAT(floats, IsEqual(expected_floats));
      CHECK_THAT(integers, IsEqual(expected_integers));
    }
  }
}

TEST_CASE("a range has the same bits on the GPU as on the CPU", "[cuda]") {
  CHECK_THAT(arange(-0.7, 7000.0, 0.1, float64, test_device()), IsEqual(arange(-0.7, 7000.0, 0.1, float64)));
  CHECK_THAT(arange(90000, -5, -1, int32, test_device()), IsEqual(arange(90000, -5, -1, int32)));
}

}  // namespace
}  // namespace reel::test
