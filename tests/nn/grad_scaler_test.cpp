#include <nn/training.h>

namespace reel::test {
namespace {

TEST_CASE("Loss scaling gives PyTorch's scales and trajectory, across a save and a load", "[nn]") {
  const Tensor p = leaf({1, -2, 0.5});
  optim::AdamW optimizer({p}, {.lr = 0.1});
  GradScaler scaler({.init_scale = 1024, .growth_factor = 4, .growth_interval = 3});
  std::vector<double> scales;
  for (int iteration = 0; iteration < 12; ++iteration) {
    optimizer.zero_grad();
    scaler.scale(recorded_loss(p) * (iteration == 2 ? kInf : iteration == 3 ? kNaN : 1)).backward();
    scaler.unscale_(optimizer);
    clip_grad_norm_({p}, 2);
    scaler.step(optimizer);
    scaler.update();
    scales.push_back(scaler.get_scale());
    if (iteration != 5) continue;
    GradScaler resumed;
    resumed.load_state_dict(scaler.state_dict());
    scaler = std::move(resumed);
  }
  CHECK_THAT(cat({doubles(scales), p}), IsClose(doubles(recorded("scaler")), {.relative = 0, .absolute = 1e-14}));
}

TEST_CASE("A step that overflows changes nothing, for dense gradients and for rows", "[nn]") {
  const bool as_rows = GENERATE(false, true);
  CAPTURE(as_rows);
  const auto check = [&](auto options) {
    using Method = optim::Method<decltype(options)>;
    const Tensor table = counting({200, 3}, float32).requires_grad_();
    const Tensor twin = counting({200, 3}, float32).requires_grad_();
    const auto loss = [&](const Tensor& x, double weight) {
      return sum((as_rows ? x : x.clone())[longs({7, 2, 7})] * doubles({1, weight, 3}).to(float32));
    };
    Method optimizer({table}, options);
    Method unscaled({twin}, options);
    GradScaler scaler;
    // The first is finite until it is scaled.
    for (const double weight : {1e35, 2.0, kNaN, 0.5}) {
      optimizer.zero_grad();
      scaler.scale(loss(table, weight)).backward();
      scaler.step(optimizer);
      scaler.update();
      if (!(weight <= 2)) continue;
      unscaled.zero_grad();
      loss(twin, weight).backward();
      unscaled.step();
    }
    CHECK_THAT(table, IsEqual(twin));
    CHECK(snapshot(optimizer) == snapshot(unscaled));
    CHECK(scaler.get_scale() == 16384);
  };
  check(SgdOptions{.lr = 0.5});
  check(SgdOptions{.lr = 0.5, .momentum = 0.5, .dampening = 0.5});
  check(AdamWOptions{});
  check(AdagradOptions{.lr_decay = 0.5});
  check(RmspropOptions{});
  check(LazyAdamOptions{});
}

TEST_CASE("Each optimizer skips for itself, and any overflow lowers the scale", "[nn]") {
  const Tensor good = leaf({1});
  const Tensor bad = ones({1}).requires_grad_();
  const Tensor beside = leaf({1});
  optim::SGD first({good}, {.lr = 0.5});
  optim::SGD second({beside, bad}, {.lr = 0.5});
  GradScaler scaler({.init_scale = 8});
  scaler.scale(sum(good + beside + on_device(bad) * kInf)).backward();
  scaler.step(first);
  scaler.unscale_(second);
  optim::SGD moved = std::move(second);
  scaler.step(moved);
  scaler.update();
  CHECK_THAT(cat({good, beside, on_device(bad, float64), beside.grad()}), IsEqual(doubles({0.5, 1, 1, 1})));
  CHECK(scaler.get_scale() == 4);
}

TEST_CASE("Loss scaling keeps gradients that float16 autocast would lose", "[nn]") {
  for (const bool enabled : {false, true}) {
    const Tensor weight = ones({1, 4}, test_device()).requires_grad_();
    optim::SGD optimizer({weight}, {.lr = 0x1p27});
    GradScaler scaler({.enabled = enabled});
    Tensor loss;
    {
      const Autocast autocast(float16);
      loss = sum(linear(ones({1, 4}, test_device()), weight).to(float32)) * 0x1p-28;
    }
    scaler.scale(loss).backward();
    scaler.step(optimizer);
    scaler.update();
    CHECK_THAT(weight, IsEqual(full_like(weight, enabled ? 0.5 : 1)));
    CHECK(scaler.get_scale() == (enabled ? 65536 : 1));
  }
}

TEST_CASE("The scale recovers from the lowest that it can reach", "[nn]") {
  const Tensor p = leaf({1});
  optim::SGD optimizer({p});
  GradScaler scaler({.init_scale = 1e-30, .backoff_factor = 1e-300, .growth_interval = 1});
  for (const double gradient : {kNaN, kNaN, 0.0}) {
    set_gradient(p, doubles({gradient}));
    scaler.step(optimizer);
    scaler.update();
  }
  CHECK(scaler.get_scale() == 0x1p-125);
}

TEST_CASE("A scaler refuses bad options, calls out of order, and float16 gradients", "[nn]") {
  CHECK_ERROR(ValueError, "GradScaler*scale is 0", GradScaler({.init_scale = 0}));
  CHECK_ERROR(ValueError, "GradScaler*growth_factor", GradScaler({.growth_factor = 1}));
  CHECK_ERROR(ValueError, "GradScaler*backoff_factor", GradScaler({.backoff_factor = 1}));
  CHECK_ERROR(ValueError, "GradScaler*growth_interval", GradScaler({.growth_interval = 0}));

  const Tensor p = leaf({1});
  optim::SGD optimizer({p});
  GradScaler scaler;
  CHECK_ERROR(Error, "GradScaler*no optimizer", scaler.update());
  scaler.scale(sum(p)).backward();
  scaler.unscale_(optimizer);
  CHECK_ERROR(Error, "GradScaler*unscaled*update()", scaler.unscale_(optimizer));
  scaler.step(optimizer);
  CHECK_ERROR(Error, "GradScaler*stepped*update()", scaler.step(optimizer));
  CHECK(p.grad().item<double>() == 1);

  const Tensor half = ones({1}, float16, test_device()).requires_grad_();
  optim::SGD narrow({half});
  scaler.scale(half).backward();
  CHECK_ERROR(TypeError, "GradScaler*float16*Autocast", scaler.step(narrow));
}

}  // namespace
}  // namespace reel::test
