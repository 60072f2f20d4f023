#include <nn/training.h>

namespace reel::test {
namespace {

using optim::Optimizer, optim::Schedule;

optim::SGD two_groups() { return optim::SGD({{{leaf({0})}, {.lr = 0.5}}, {{leaf({0})}, {.lr = 0.02}}}); }

// Halfway, a new schedule on a new optimizer with other rates takes over from the saved state.
void check_rates(const std::string& name, const std::function<Schedule(Optimizer&)>& make) {
  CAPTURE(name);
  std::vector<double> rates;
  const auto run = [&](optim::SGD& optimizer, Schedule& schedule) {
    for (int step = 0; step < 6; ++step) {
      rates.insert(rates.end(), {optimizer.options(0).lr, optimizer.options(1).lr});
      schedule.step();
    }
  };
  optim::SGD first = two_groups();
  Schedule begun = make(first);
  run(first, begun);
  optim::SGD second = two_groups();
  second.options(0).lr = 9;
  Schedule resumed = make(second);
  resumed.load_state_dict(begun.state_dict());
  run(second, resumed);
  CHECK(resumed.last_epoch() == 12);
  CHECK_THAT(doubles(rates), IsClose(doubles(recorded(name)), {.relative = 1e-14, .absolute = 0}));
}

TEST_CASE("Schedules give PyTorch's rates", "[nn]") {
  check_rates("StepLR", [](Optimizer& o) { return optim::StepLR(o, 5); });
  check_rates("MultiStepLR", [](Optimizer& o) { return optim::MultiStepLR(o, {7, 0, 3, 3}, 0.5); });
  check_rates("ExponentialLR", [](Optimizer& o) { return optim::ExponentialLR(o, 0.9); });
  check_rates("CosineAnnealingLR", [](Optimizer& o) { return optim::CosineAnnealingLR(o, 8, 0.01); });
  check_rates("LinearLR", [](Optimizer& o) { return optim::LinearLR(o); });
  check_rates("LinearLR decay", [](Optimizer& o) { return optim::LinearLR(o, {1, 0, 9}); });
  check_rates("LambdaLR", [](Optimizer& o) {
    return optim::LambdaLR(o, {[](double t) { return 1 / (t + 2); }, [](double t) { return t; }});
  });
  check_rates("SequentialLR", [](Optimizer& o) {
    return optim::SequentialLR(
        o, {optim::LinearLR(o, {.start_factor = 0.1, .total_iters = 4}), optim::CosineAnnealingLR(o, 8)}, {4});
  });
}

TEST_CASE("A warm-up may start from zero, or be empty", "[nn]") {
  for (const int64_t length : {0, 2}) {
    optim::SGD optimizer({leaf({0})}, {.lr = 1});
    optim::SequentialLR schedule(
        optimizer,
        {optim::LinearLR(optimizer, {.start_factor = 0, .total_iters = length}), optim::ExponentialLR(optimizer, 0.25)},
        {length});
    for (const double rate : length == 0 ? std::vector{1.0, 0.25} : std::vector{0.0, 0.5, 1.0, 0.25}) {
      CHECK(schedule.get_last_lr() == std::vector{rate});
      schedule.step();
    }
  }
}

TEST_CASE("A later schedule goes on from the present rate, and a later group from its own", "[nn]") {
  optim::SGD optimizer({leaf({0})}, {.lr = 1});
  optim::ExponentialLR(optimizer, 0.5).step();
  optim::ExponentialLR schedule(optimizer, 0.25);
  CHECK(optimizer.options().lr == 0.5);
  optimizer.add_param_group({leaf({0})}, {.lr = 16});
  schedule.step();
  schedule.step();
  CHECK(schedule.get_last_lr() == std::vector{0.03125, 1.0});
}

TEST_CASE("Schedules on one optimizer multiply, and carry on a rate that was set", "[nn]") {
  optim::SGD optimizer({leaf({0})}, {.lr = 1});
  optim::LinearLR warm_up(optimizer, {.start_factor = 0.25, .total_iters = 3});
  optim::StepLR decay(optimizer, 2, 0.5);
  std::vector<double> rates;
  for (int step = 0; step < 7; ++step) {
    if (step == 5) optimizer.options().lr = 8;
    rates.push_back(optimizer.options().lr);
    warm_up.step();
    decay.step();
  }
  CHECK_THAT(doubles(rates), IsClose(doubles({0.25, 0.5, 0.375, 0.5, 0.25, 8, 4}), {.relative = 1e-14, .absolute = 0}));

  optim::CosineAnnealingLR cosine(optimizer, 2, 1);
  optimizer.options().lr = 9;
  cosine.step();
  CHECK_THAT(doubles(cosine.get_last_lr()), IsClose(doubles({5})));
}

TEST_CASE("A new schedule starts from a rate that was set, even one that a warm-up began with", "[nn]") {
  optim::SGD optimizer({leaf({0})}, {.lr = 1});
  optim::LinearLR(optimizer, {.start_factor = 0.25, .total_iters = 1}).step();
  optimizer.options().lr = 0.25;
  CHECK(optim::LambdaLR(optimizer, [](int64_t) { return 1.0; }).get_last_lr() == std::vector{0.25});
}

TEST_CASE("A schedule follows an optimizer that moves, and keeps no tensor of one that dies", "[nn]") {
  const int64_t before = live_bytes();
  auto first = std::make_unique<optim::Adam>(std::vector{leaf({1, 2, 3})}, AdamOptions{.lr = 1});
  descend(*first, 1);
  optim::StepLR schedule(*first, 1, 0.5);
  auto second = std::make_unique<optim::Adam>(std::move(*first));
  CHECK_ERROR(ValueError, "StepLR*moved", optim::StepLR(*first, 1));
  first.reset();
  schedule.step();
  CHECK(second->options().lr == 0.5);
  second.reset();
  schedule.step();
  CHECK(schedule.get_last_lr() == std::vector{0.25});
  CHECK(live_bytes() == before);
}

TEST_CASE("Schedules refuse bad arguments, rates and states", "[nn]") {
  optim::SGD optimizer = two_groups();
  optim::SGD other = two_groups();
  const optim::StepLR plain(optimizer, 1);
  using Factors = std::vector<optim::LambdaLR::Factor>;
  CHECK_ERROR(ValueError, "StepLR*step_size is 0", optim::StepLR(optimizer, 0));
  CHECK_ERROR(ValueError, "ExponentialLR*gamma is nan", optim::ExponentialLR(optimizer, kNaN));
  CHECK_ERROR(ValueError, "CosineAnnealingLR*t_max is 0", optim::CosineAnnealingLR(optimizer, 0));
  CHECK_ERROR(ValueError, "LinearLR*start_factor", optim::LinearLR(optimizer, {.start_factor = -1}));
  CHECK_ERROR(ValueError, "LambdaLR*3 functions for 2 groups", optim::LambdaLR(optimizer, Factors(3)));
  CHECK_ERROR(ValueError, "LambdaLR*empty", optim::LambdaLR(optimizer, Factors(2)));
  CHECK_ERROR(ValueError, "SequentialLR*2 schedules and 0", optim::SequentialLR(optimizer, {plain, plain}, {}));
  CHECK_ERROR(ValueError, "SequentialLR*[5, 2]", optim::SequentialLR(optimizer, {plain, plain, plain}, {5, 2}));
  CHECK_ERROR(ValueError, "SequentialLR*another optimizer", optim::SequentialLR(other, {plain}, {}));

  optim::LambdaLR schedule(optimizer, [](int64_t step) { return step == 0 ? 1 : -1; });
  const auto before = snapshot(schedule);
  CHECK_ERROR(ValueError, "LambdaLR*group 0*-0.5*step 1", schedule.step());
  for (const auto& [key, value] : StateDict{{"last_epoch", tensor(-1)}, {"base_lrs", tensor({kNaN, 1.0})}}) {
    StateDict state = plain.state_dict();
    state[key] = value;
    CHECK_THROWS_AS(schedule.load_state_dict(state), ValueError);
  }
  CHECK(snapshot(schedule) == before);
  CHECK(schedule.get_last_lr() == std::vector{0.5, 0.02});
}

}  // namespace
}  // namespace reel::test
