#include <nn/training.h>
#include <support/array.h>

namespace reel::test {
namespace {

// The problem is repeated to a length that has whole vectors and a tail. Halfway, a new optimizer with the default
// options takes over from the saved state.
template <class Options>
void check_trajectory(const std::string& name, const Options& options) {
  const auto repeated = [](const std::vector<double>& values, DType dtype) {
    return doubles(values).to(dtype).expand({23, 3}).contiguous();
  };
  for (const DType dtype : {float64, float32}) {
    for (const Arrangement arrangement : kArrangements) {
      CAPTURE(name, dtype, arrangement);
      const Tensor p = arranged(repeated({1, -2, 0.5}, dtype), arrangement).requires_grad_();
      optim::Method<Options> first({p}, options);
      descend(first, 6);
      optim::Method<Options> second({p});
      second.load_state_dict(first.state_dict());
      descend(second, 6);
      const double bound = dtype == float64 ? 1e-14 : 1e-6;
      CHECK_THAT(p, IsClose(repeated(recorded(name), dtype), {.relative = 0, .absolute = bound}));
    }
  }
}

bool has_denormal(const Stateful& optimizer) {
  return std::ranges::any_of(optimizer.state_dict(), [](const auto& entry) {
    const Tensor& x = entry.second;
    return x.dtype() == float32 && any((x != 0) & (abs(x) < std::numeric_limits<float>::min())).template item<bool>();
  });
}

}  // namespace

TEST_CASE("SGD follows PyTorch's trajectories", "[nn]") {
  check_trajectory("sgd", SgdOptions{.lr = 0.1});
  check_trajectory("sgd momentum", SgdOptions{.lr = 0.1, .momentum = 0.9});
  check_trajectory("sgd dampening", SgdOptions{.lr = 0.1, .momentum = 0.9, .dampening = 0.4, .weight_decay = 0.1});
  check_trajectory("sgd nesterov", SgdOptions{.lr = 0.1, .momentum = 0.9, .weight_decay = 0.1, .nesterov = true});
}

TEST_CASE("Adam and AdamW follow PyTorch's trajectories", "[nn]") {
  const auto check = []<class Options>(const std::string& name, const Options& defaults) {
    check_trajectory(name, defaults);
    check_trajectory(name + " options",
                     Options{.lr = 0.05, .beta1 = 0.8, .beta2 = 0.9, .eps = 1e-2, .weight_decay = 0.2});
    check_trajectory(name + " amsgrad", Options{.lr = 0.2, .beta2 = 0.5, .amsgrad = true});
  };
  check("adam", AdamOptions{});
  check("adamw", AdamWOptions{});
  // No row's gradient is zero.
  check_trajectory("adam", LazyAdamOptions{});
}

TEST_CASE("Adagrad follows PyTorch's trajectories", "[nn]") {
  check_trajectory("adagrad", AdagradOptions{});
  check_trajectory(
      "adagrad options",
      AdagradOptions{.lr = 0.2, .lr_decay = 0.1, .weight_decay = 0.2, .initial_accumulator_value = 0.5, .eps = 1e-2});
}

TEST_CASE("RMSprop follows PyTorch's trajectories", "[nn]") {
  check_trajectory("rmsprop", RmspropOptions{});
  check_trajectory("rmsprop momentum", RmspropOptions{.alpha = 0.9, .eps = 1e-2, .weight_decay = 0.2, .momentum = 0.8});
  check_trajectory("rmsprop centered", RmspropOptions{.alpha = 0.9, .centered = true});
  check_trajectory("rmsprop both", RmspropOptions{.momentum = 0.5, .centered = true});
}

TEST_CASE("Each group follows its own options", "[nn]") {
  const Tensor a = leaf({1, -2, 0.5});
  const Tensor b = leaf({1, -2, 0.5});
  const Tensor c = leaf({1, -2, 0.5});
  const std::vector<Tensor> none;
  optim::AdamW optimizer({{{a}}, {none, {.lr = 7}}, {{b}, {.lr = 0.2, .beta2 = 0.5, .amsgrad = true}}});
  const AdamWOptions& held = optimizer.options(2);
  optimizer.add_param_group({c}, {.lr = 0.05, .beta1 = 0.8, .beta2 = 0.9, .eps = 1e-2, .weight_decay = 0.2});
  descend(optimizer, 12);
  CHECK_THAT(a, IsClose(doubles(recorded("adamw"))));
  CHECK_THAT(b, IsClose(doubles(recorded("adamw amsgrad"))));
  CHECK_THAT(c, IsClose(doubles(recorded("adamw options"))));

  CHECK_ERROR(ValueError, "AdamW*parameter 1 of group 4*earlier group", optimizer.add_param_group({leaf({1}), b}, {}));
  CHECK_ERROR(ValueError, "AdamW*lr", optimizer.add_param_group({leaf({1})}, {.lr = -1}));
  CHECK_ERROR(ValueError, "AdamW*4 groups*options(0)", optimizer.options());
  CHECK_ERROR(IndexError, "AdamW*group 4*4 groups", optimizer.options(4));
  CHECK(optimizer.num_groups() == 4);
  CHECK(optimizer.parameters().size() == 3);
  CHECK_ERROR(ValueError, "SGD*earlier group", optim::SGD({{{a}, {.lr = 1}}, {{b, a}, {.lr = 2}}}));
  CHECK_ERROR(ValueError, "SGD*no parameters", optim::SGD({{none, {.lr = 1}}}));

  optim::AdamW moved = std::move(optimizer);
  CHECK(&moved.options(2) == &held);
  const Tensor before = a.detach().clone();
  moved.options(3).eps = -1;
  CHECK_ERROR(ValueError, "AdamW*eps", moved.step());
  CHECK_THAT(a, IsEqual(before));
}

TEST_CASE("Leaves on one memory take every update, across groups too", "[nn]") {
  const Tensor a = leaf({1, 1});
  const Tensor b = a.detach().requires_grad_();
  optim::SGD optimizer({{{a}, {.lr = 0.5}}, {{b}, {.lr = 0.25}}});
  sum(a + b).backward();
  optimizer.step();
  CHECK_THAT(a, IsEqual(doubles({0.25, 0.25})));
}

TEST_CASE("An optimizer's state includes its options", "[nn]") {
  const Tensor p = leaf({1});
  optim::Adam first({p}, {.lr = 0.1});
  sum(p).backward();
  first.step();
  optim::Adam second({p}, {.lr = 0.5});
  second.load_state_dict(first.state_dict());
  const auto saved = snapshot(first);
  second.step();
  CHECK_THAT(p, IsClose(doubles({0.8})));
  CHECK(snapshot(first) == saved);
}

TEST_CASE("Loading a state forgets later steps, and takes options that changed after the last one", "[nn]") {
  const Tensor p = leaf({1, -2, 0.5});
  optim::Adam optimizer({p});
  const StateDict fresh = optimizer.state_dict();
  const auto bytes = snapshot(optimizer);
  descend(optimizer, 2);
  optimizer.options().amsgrad = true;
  optim::Adam other({p});
  other.load_state_dict(optimizer.state_dict());
  CHECK(other.state_dict().contains("state.0.max_exp_avg_sq"));
  optimizer.load_state_dict(fresh);
  CHECK(snapshot(optimizer) == bytes);
}

TEST_CASE("A state that does not fit an optimizer changes nothing", "[nn]") {
  const Tensor p = leaf({1, -2, 0.5});
  optim::Adam source({p}, {.lr = 0.1});
  descend(source, 2);
  optim::Adam optimizer({p});
  descend(optimizer, 1);
  const auto before = snapshot(optimizer);
  const auto load_with = [&](const std::string& key, const Tensor& value) {
    StateDict state = source.state_dict();
    state.erase(key);
    if (value.defined()) state[key] = value;
    optimizer.load_state_dict(state);
  };
  CHECK_ERROR(ValueError, "missing*state.0.exp_avg", load_with("state.0.exp_avg", {}));
  CHECK_ERROR(ValueError, "unexpected*state.1.step", load_with("state.1.step", tensor(1)));
  CHECK_ERROR(ValueError, "state.0.exp_avg_sq*[4]*[3]", load_with("state.0.exp_avg_sq", zeros({4})));
  CHECK_ERROR(ValueError, "state.0.step is -1", load_with("state.0.step", tensor(-1)));
  CHECK_ERROR(ValueError, "load_state_dict*beta1 is 1", load_with("param_groups.0.beta1", tensor(1.0)));
  CHECK_ERROR(ValueError, "missing*method.Adam*unexpected*method.AdamW",
              optimizer.load_state_dict(optim::AdamW({p}).state_dict()));
  CHECK_ERROR(ValueError, "has_state*[2]*[1]", optimizer.load_state_dict(optim::Adam({p, leaf({1})}).state_dict()));
  CHECK_FALSE(optimizer.load_state_dict({}, false).missing_keys.empty());
  CHECK(snapshot(optimizer) == before);
}

TEST_CASE("The state follows parameters that are moved and cast", "[nn]") {
  nn::Module model;
  const Tensor p = model.register_parameter("p", tensor({1.F, -2.F, 0.5F}));
  optim::AdamW optimizer(model.parameters(), {.lr = 0.2, .beta2 = 0.5, .amsgrad = true});
  for (int step = 0; step < 12; ++step) {
    optimizer.zero_grad();
    recorded_loss(on_device(p)).backward();
    if (step == 4) model.to(test_device(), float64);
    if (step == 8) model.to(Device::cpu(), float32);
    optimizer.step();
    const Tensor moment = optimizer.state_dict().at("state.0.exp_avg");
    CHECK((moment.dtype() == p.dtype() && moment.device() == p.device()));
  }
  CHECK_THAT(p, IsClose(from_vector(recorded("adamw amsgrad")).to(float32)));
}

TEST_CASE("Moments that only decay end at zero, not on a denormal", "[nn]") {
  const Tensor p = ones({19}, test_device()).requires_grad_();
  const auto check = [&](optim::Optimizer&& optimizer) {
    for (int step = 0; step < 60; ++step) {
      set_gradient(p, full_like(p, step == 0 ? 1 : 0));
      optimizer.step();
      REQUIRE_FALSE(has_denormal(optimizer));
    }
  };
  check(optim::Adam({p}, {.beta1 = 0.1, .beta2 = 0.1}));
  check(optim::SGD({p}, {.momentum = 0.1}));
  check(optim::RMSprop({p}, {.alpha = 0.1, .momentum = 0.1, .centered = true}));
}

TEST_CASE("With an eps of zero, tiny gradients count and zero gradients change nothing", "[nn]") {
  const auto check = [](auto options) {
    const Tensor p = ones({2}, test_device()).requires_grad_();
    optim::Method<decltype(options)> optimizer({p}, options);
    // Its square is a denormal.
    set_gradient(p, on_device(tensor({0.F, 0x1p-66F})));
    optimizer.step();
    CHECK_THAT(p, IsClose(on_device(tensor({1.F, 0.75F}))));
  };
  check(AdagradOptions{.lr = 0.25, .eps = 0});
  check(AdamOptions{.lr = 0.25, .beta2 = 0.75, .eps = 0});
  check(RmspropOptions{.lr = 0.125, .alpha = 0.75, .eps = 0});
}

TEST_CASE("Centered RMSprop stays finite under a steady gradient", "[nn]") {
  const Tensor p = zeros({64}, test_device()).requires_grad_();
  optim::RMSprop optimizer({p}, {.alpha = 0.3, .centered = true});
  set_gradient(p, linspace(0.1, 3, 64, test_device()));
  for (int step = 0; step < 30; ++step) optimizer.step();
  CHECK(all(isfinite(p)).item<bool>());
}

TEST_CASE("16-bit parameters have float32 state", "[nn]") {
  for (const DType dtype : {float16, bfloat16}) {
    CAPTURE(dtype);
    const Tensor p = ones({3}, dtype, test_device()).requires_grad_();
    optim::Adam adam({p}, {.lr = 0.125});
    // In float16 eps is zero, and so is the square of the last gradient.
    set_gradient(p, doubles({0, 1, 0x1p-13}).to(dtype));
    adam.step();
    CHECK_THAT(p, IsEqual(doubles({1, 0.875, 0.875}).to(dtype)));

    // A 16-bit velocity would lose the 1 beside 4096.
    const Tensor q = zeros({1}, dtype, test_device()).requires_grad_();
    optim::SGD sgd({q}, {.lr = 0, .momentum = 1});
    for (const double gradient : {4096, 1, -4096}) {
      sgd.options().lr = gradient < 0 ? 1 : 0;
      set_gradient(q, full_like(q, gradient));
      sgd.step();
    }
    CHECK(q.item<double>() == -1);
  }
}

TEST_CASE("A complex parameter is updated as its two parts", "[nn]") {
  const Tensor z = on_device(tensor({std::complex(1.0, -2.0)})).requires_grad_();
  const Tensor parts = leaf({1, -2});
  optim::Adam optimizer({z, parts}, {.lr = 0.1});
  for (int step = 0; step < 3; ++step) {
    optimizer.zero_grad();
    (sum(real(z * conj(z))) + sum(parts * parts)).backward();
    optimizer.step();
  }
  CHECK_THAT(cat({real(z), imag(z)}), IsClose(parts));
}

TEST_CASE("A parameter without a gradient is skipped, and its steps are not counted", "[nn]") {
  const Tensor used = leaf({1});
  const Tensor late = leaf({1});
  const Tensor frozen = doubles({1});
  optim::Adam optimizer({used, late, frozen}, {.lr = 0.25, .weight_decay = 0.5});
  for (int step = 0; step < 3; ++step) {
    optimizer.zero_grad();
    sum(used * frozen + argsort(late)).backward();
    optimizer.step();
  }
  CHECK(late.item<double>() == 1);
  CHECK(frozen.item<double>() == 1);
  optimizer.zero_grad();
  CHECK_FALSE(used.has_grad());
  const double before = used.item<double>();
  sum(late).backward();
  optimizer.step();
  CHECK_THAT(late, IsClose(doubles({0.75})));
  CHECK(used.item<double>() == before);
}

TEST_CASE("An optimizer updates a repeated parameter once, leaves gradients alone, and can be moved", "[nn]") {
  const Tensor p = leaf({1});
  const Tensor nothing = leaf({});
  optim::SGD first({p, p, nothing}, {.lr = 0.25, .momentum = 0.5, .weight_decay = 1});
  (sum(p) + sum(nothing)).backward();
  first.step();
  CHECK(p.item<double>() == 0.5);
  CHECK(p.grad().item<double>() == 1);
  optim::SGD second = std::move(first);
  second.step();
  CHECK(p.item<double>() == -0.125);
}

TEST_CASE("The gradient of gathered rows gives the step of the dense one", "[nn]") {
  const Tensor gathered = counting({6, 3}).requires_grad_();
  const Tensor dense = counting({6, 3}).requires_grad_();
  optim::Adam optimizer({gathered, dense}, {.lr = 0.1});
  for (const Tensor& ids : {longs({4, 1, 4}), longs({0, -1, 2})}) {
    optimizer.zero_grad();
    const Tensor one_hot = (ids.unsqueeze(1) % 6 == counting({6}, int64)).to(float64);
    sum(sin(index_select(gathered, ids)) + sin(matmul(one_hot, dense))).backward();
    optimizer.step();
  }
  CHECK_THAT(gathered, IsClose(dense));
}

TEST_CASE("Optimizers refuse bad options and tensors that are not leaves", "[nn]") {
  const Tensor p = leaf({1});
  CHECK_ERROR(ValueError, "SGD*lr", optim::SGD({p}, {.lr = -1}));
  CHECK_ERROR(ValueError, "SGD*momentum", optim::SGD({p}, {.nesterov = true}));
  CHECK_ERROR(ValueError, "SGD*dampening", optim::SGD({p}, {.momentum = 0.9, .dampening = 0.1, .nesterov = true}));
  CHECK_ERROR(ValueError, "RMSprop*alpha", optim::RMSprop({p}, {.alpha = 1.5}));
  CHECK_ERROR(ValueError, "Adam*beta2", optim::Adam({p}, {.beta2 = 1}));
  CHECK_ERROR(ValueError, "Adam*eps", optim::Adam({p}, {.eps = kNaN}));
  CHECK_ERROR(ValueError, "Adagrad*lr_decay", optim::Adagrad({p}, {.lr_decay = -1}));
  CHECK_ERROR(ValueError, "LazyAdam*beta1", optim::LazyAdam({p}, {.beta1 = 1}));
  CHECK_ERROR(ValueError, "Adam*leaf", optim::Adam({p * 2}));
  CHECK_ERROR(ValueError, "SGD*no parameters", optim::SGD(std::vector<Tensor>{}));

  optim::SGD optimizer({p});
  sum(p).backward();
  optimizer.options().lr = kNaN;
  CHECK_ERROR(ValueError, "SGD*lr", optimizer.step());
  CHECK(p.item<double>() == 1);
}

TEST_CASE("A small perceptron learns a rule that no line separates", "[nn]") {
  manual_seed(1);
  const Tensor points = rand({256, 2}, test_device()) * 2 - 1;
  const Tensor labels = (points.select(1, 0) * points.select(1, 1) > 0).to(int64);
  const std::vector<Tensor> p{randn({16, 2}, test_device()).requires_grad_(),
                              zeros({16}, test_device()).requires_grad_(),
                              (randn({2, 16}, test_device()) / 4).requires_grad_()};
  const auto model = [&](const Tensor& x) { return linear(relu(linear(x, p[0], p[1])), p[2]); };
  const auto accuracy = [&] { return mean(argmax(model(points), 1) == labels).item<double>(); };
  CHECK(accuracy() < 0.75);

  optim::Adam optimizer(p, {.lr = 0.05});
  for (int epoch = 0; epoch < 20; ++epoch) {
    for (const Tensor& batch : split(randperm(256, test_device()), 64)) {
      optimizer.zero_grad();
      cross_entropy(model(index_select(points, batch)), index_select(labels, batch)).backward();
      optimizer.step();
    }
  }
  CHECK(accuracy() > 0.95);
}

}  // namespace reel::test
