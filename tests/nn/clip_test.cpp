#include <nn/training.h>

#include <cmath>

namespace reel::test {
namespace {

// Leaves whose gradients are pieces of `all`.
std::vector<Tensor> leaves_with(const Tensor& all, const std::vector<int64_t>& sizes) {
  std::vector<Tensor> leaves;
  for (const Tensor& piece : split(all, sizes)) {
    leaves.push_back(zeros_like(piece).requires_grad_());
    leaves.back().backward(piece);
  }
  return leaves;
}

Tensor gradients_of(const std::vector<Tensor>& leaves) {
  std::vector<Tensor> gradients;
  for (const Tensor& x : leaves) gradients.push_back(x.grad());
  return cat(gradients);
}

TEST_CASE("Clipping gives PyTorch's norms and gradients", "[nn]") {
  for (const auto& [name, order] : {std::pair("clip 1", 1.0), {"clip 2", 2.0}, {"clip inf", kInf}}) {
    CAPTURE(name);
    const std::vector<Tensor> leaves{leaf({1, -2, 0.5}), leaf({3, 0.25, -1})};
    (recorded_loss(leaves[0]) + recorded_loss(leaves[1])).backward();
    const Tensor norm = clip_grad_norm_(leaves, 1.5, order);
    CHECK_THAT(cat({norm.unsqueeze(0), gradients_of(leaves)}),
               IsClose(doubles(recorded(name)), {.relative = 1e-15, .absolute = 0}));
  }
  CHECK_ERROR(ValueError, "clip_grad_norm_*norm_type is 3", clip_grad_norm_({leaf({1})}, 1, 3));
}

TEST_CASE("Clipping reaches every element of many gradients, with the same bits on any number of threads", "[nn]") {
  const DType dtype = GENERATE(float16, bfloat16, float32, float64);
  CAPTURE(dtype);
  std::vector<int64_t> sizes{is_simulated() ? 9001 : 150001};
  for (int64_t size = 0; size < 150; ++size) sizes.push_back(size);
  const Tensor all = on_device(randn({sizes[0] + 149 * 150 / 2}), dtype);
  const Tensor exact = all.to(float64);
  const DType wide = accumulation_dtype(dtype);

  const double order = GENERATE(1.0, 2.0, kInf);
  const Tensor norm = order == 1 ? sum(abs(exact)) : order == 2 ? sqrt(sum(square(exact))) : max(abs(exact));
  std::vector<std::vector<uint8_t>> results;
  for (const int threads : is_simulated() ? std::vector{1} : std::vector{1, 2}) {
    const ThreadCount count(threads);
    const std::vector<Tensor> leaves = leaves_with(all, sizes);
    const Tensor found = clip_grad_norm_(leaves, norm.item<double>() / 4, order);
    CHECK_THAT(found, IsClose(norm.to(wide)));
    CHECK_THAT(gradients_of(leaves), IsClose((exact * (norm / 4) / (norm + 1e-6)).to(dtype)));
    results.push_back(bytes_of(found));
    if (order != 2) continue;
    const Tensor clipped = gradients_of(leaves);
    clip_grad_norm_(leaves, norm.item<double>());
    CHECK_THAT(gradients_of(leaves), IsEqual(clipped));
    clip_grad_value_(leaves, 0.125);
    CHECK_THAT(gradients_of(leaves), IsEqual(clamp(clipped, -0.125, 0.125)));
  }
  CHECK(results.front() == results.back());
}

TEST_CASE("The norm of float32 gradients neither overflows nor vanishes on the way", "[nn]") {
  const double size = GENERATE(1e-42, 1e-30, 1e-20, 1e20, 1e36);
  CAPTURE(size);
  const Tensor all = full({10000}, size, float32, test_device());
  const double element = all[0].item<double>();
  const std::vector<Tensor> leaves = leaves_with(all, {9990, 10});
  CHECK_THAT(clip_grad_norm_(leaves, 200), IsClose(all[0] * 100, {.relative = 1e-6, .absolute = 0}));
  CHECK_THAT(gradients_of(leaves), IsClose(full_like(all, std::min(element, 2.0)), {.relative = 1e-6, .absolute = 0}));
}

TEST_CASE("A NaN or an infinity anywhere shows in the norm", "[nn]") {
  for (const double order : {1.0, 2.0, kInf}) {
    for (const int64_t position : {0, 17, 100, 4999}) {
      CAPTURE(order, position);
      const Tensor all = ones({5000}, test_device());
      all[position] = -kInf;
      CHECK(clip_grad_norm_(leaves_with(all, {4500, 500}), 1, order).item<double>() == kInf);
      all[position] = kNaN;
      CHECK(std::isnan(clip_grad_norm_(leaves_with(all, {4500, 500}), 1, order).item<double>()));
    }
  }
  const std::vector<Tensor> leaves = leaves_with(doubles({kNaN, -kInf, 3}), {3});
  clip_grad_value_(leaves, 2);
  CHECK_THAT(leaves[0].grad(), IsEqual(doubles({kNaN, -2, 2})));
}

TEST_CASE("Gradients of several dtypes and devices are clipped together", "[nn]") {
  const auto clip = [](double order) {
    const Tensor half = zeros({1}, bfloat16, test_device()).requires_grad_();
    const Tensor z = zeros({1}, complex64, test_device()).requires_grad_();
    const Tensor host = zeros({1}).requires_grad_();
    set_gradient(half, full_like(half, 12));
    set_gradient(z, full_like(z, std::complex(3.0, -4.0)));
    set_gradient(host, full_like(host, 84));
    const auto norm = clip_grad_norm_({half, z, host}, 1, order).item<double>();
    CHECK_THAT(host.grad(), IsClose(full_like(host, 84 / norm)));
    CHECK_THAT(z.grad(), IsClose(full_like(z, std::complex(3.0, -4.0) / norm)));
    return norm;
  };
  CHECK(clip(1) == 101);
  CHECK(clip(2) == 85);
  CHECK(clip(kInf) == 84);
}

TEST_CASE("Clipping counts as a write to a gradient that an op has saved", "[nn]") {
  const Tensor x = leaf({3});
  const Tensor y = leaf({2});
  sum(x * x).backward();
  const Tensor product = sum(x.grad() * y);
  clip_grad_norm_({x}, 1);
  CHECK_ERROR(Error, "mul", product.backward());
}

}  // namespace
}  // namespace reel::test
