// Whole training loops, captured and eager, must end with the same bits.
#include <cuda/traffic.h>
#include <nn/training.h>

#include <thread>

namespace reel::test {
namespace {

constexpr int kSteps = 8;

using Step = std::function<Tensor(const Tensor& ids, const Tensor& labels)>;
using Bytes = std::map<std::string, std::vector<uint8_t>>;

nn::Sequential make_model() {
  const nn::Sequential model{nn::Embedding(200, 6), nn::Flatten(),   nn::Linear(18, 8), nn::BatchNorm1d(8), nn::GELU(),
                             nn::Dropout(0.3),      nn::Linear(8, 4)};
  model.to(test_device());
  return model;
}

// One run of a loop. `between` acts on it before each step.
template <class Optimizer>
struct Run {
  explicit Run(bool is_captured, const auto& options) : optimizer(model.parameters(), options), captures(is_captured) {}

  Tensor loss_of(const Tensor& ids, const Tensor& labels) const { return cross_entropy(model(ids), labels); }

  Tensor descend(const Tensor& ids, const Tensor& labels) {
    optimizer.zero_grad();
    const Tensor loss = loss_of(ids, labels);
    loss.backward();
    optimizer.step();
    return loss.detach();
  }

  std::vector<Bytes> train(const Step& step, const std::function<void(int)>& between = [](int) {}) {
    const auto captured = capture(step);
    std::vector<Tensor> losses;
    for (int done = 0; done < kSteps; ++done) {
      between(done);
      const Tensor ids = randint(0, 200, {5, 3}, test_device()), labels = randint(0, 4, {5}, test_device());
      losses.push_back(captures ? captured(ids, labels) : step(ids, labels));
    }
    if (captures) CHECK(captured.stats().replayed >= 2);
    return {snapshot(model), snapshot(optimizer), {{"losses", bytes_of(stack(losses))}}};
  }

  Step plain() { return std::bind_front(&Run::descend, this); }

  nn::Sequential model = make_model();
  Optimizer optimizer;
  bool captures;
};

template <class Options>
void check_same(const Options& options, const auto& loop) {
  const auto outcome = [&](bool captures) {
    manual_seed(3);
    Run<optim::Method<Options>> run(captures, options);
    return loop(run);
  };
  CHECK(outcome(true) == outcome(false));
}

const AdamOptions kAdam{.lr = 0.01};

}  // namespace

TEST_CASE("Each optimizer replays, with dropout, running statistics and row gradients", "[program]") {
  const auto loop = [](auto& run) { return run.train(run.plain()); };
  check_same(SgdOptions{.lr = 0.1}, loop);
  check_same(SgdOptions{.lr = 0.1, .momentum = 0.9, .weight_decay = 0.01}, loop);
  check_same(kAdam, loop);
  check_same(AdamWOptions{}, loop);
  check_same(LazyAdamOptions{}, loop);
  check_same(AdagradOptions{}, loop);
  check_same(RmspropOptions{}, loop);
}

TEST_CASE("A schedule advances, inside the step or outside it, and so do rates set by hand", "[program]") {
  check_same(kAdam, [](auto& run) {
    optim::CosineAnnealingLR schedule(run.optimizer, kSteps);
    auto outcome = run.train([&](const Tensor& ids, const Tensor& labels) {
      const Tensor loss = run.descend(ids, labels);
      schedule.step();
      return loss;
    });
    CHECK(schedule.last_epoch() == kSteps);
    return outcome;
  });
  check_same(kAdam, [](auto& run) {
    optim::CosineAnnealingLR schedule(run.optimizer, kSteps);
    return run.train(run.plain(), [&](int) { schedule.step(); });
  });
  check_same(SgdOptions{.lr = 0.1}, [](auto& run) {
    return run.train(run.plain(), [&](int done) {
      run.optimizer.options().lr = 0.1 / (done + 1);
      run.optimizer.options().momentum = done < 4 ? 0 : 0.9;
    });
  });
}

TEST_CASE("Clipping, autocast, loss scaling and recomputation replay", "[program]") {
  check_same(kAdam, [](auto& run) {
    GradScaler scaler({.init_scale = 1e6, .growth_interval = 2});  // The first steps overflow.
    auto outcome = run.train([&](const Tensor& ids, const Tensor& labels) {
      run.optimizer.zero_grad();
      const Tensor loss = [&] {
        const Autocast narrow(float16);
        return run.loss_of(ids, labels);
      }();
      scaler.scale(loss).backward();
      scaler.unscale_(run.optimizer);
      clip_grad_norm_(run.optimizer.parameters(), 0.5);
      scaler.step(run.optimizer);
      scaler.update();
      return loss.detach();
    });
    outcome.push_back(snapshot(scaler));
    return outcome;
  });
  check_same(kAdam, [](auto& run) {
    return run.train([&](const Tensor& ids, const Tensor& labels) {
      run.optimizer.zero_grad();
      const Tensor loss = cross_entropy(recompute(run.model, ids), labels);
      loss.backward();
      run.optimizer.step();
      return loss.detach();
    });
  });
}

TEST_CASE("A change of mode, a loaded state and a converted or frozen model are noticed", "[program]") {
  const auto halfway = [](const auto& change) {
    check_same(kAdam, [&](auto& run) {
      const StateDict weights = make_model().state_dict(), moments = run.optimizer.state_dict();
      return run.train(run.plain(), [&](int done) {
        if (done == kSteps / 2) change(run, weights, moments);
      });
    });
  };
  halfway([](auto& run, const auto&...) { run.model.eval(); });
  halfway([](auto& run, const auto&...) { run.model.to(float64); });
  halfway([](auto& run, const auto&...) { run.model.parameters()[1].requires_grad_(false); });
  halfway([](auto& run, const StateDict& weights, const StateDict& moments) {
    run.model.load_state_dict(weights);
    run.optimizer.load_state_dict(moments);
  });
}

TEST_CASE("A bad index in a replayed step is reported as itself, and updates no parameter", "[program]") {
  Run<optim::Adam> run(true, kAdam);
  run.model.eval();
  const auto step = capture(run.plain());
  const Tensor ids = zeros({5, 3}, int64, test_device()), labels = zeros({5}, int64, test_device());
  for (int call = 0; call < 3; ++call) step(ids, labels);
  const Bytes before = snapshot(run.model);
  CHECK_ERROR(IndexError, "embedding*index 300 ", (step(ids + 300, labels), step(ids - 900, labels)));
  CHECK(snapshot(run.model) == before);
  step(ids, labels);
  CHECK(snapshot(run.model) != before);
}

TEST_CASE("Threads capture their own steps side by side", "[program]") {
  const auto work = [](const Tensor& x) { return sort(matmul(x, x)).values; };
  const Tensor x = counting({70, 70}) / 100;
  std::array<Tensor, 3> results;
  {
    std::vector<std::jthread> threads;
    for (Tensor& result : results) {
      threads.emplace_back([&] {
        const auto step = capture(work);
        for (int call = 0; call < 4; ++call) result = step(x);
        synchronize();
      });
    }
  }
  for (const Tensor& result : results) CHECK_THAT(result, IsEqual(work(x)));
}

TEST_CASE("On a GPU, a replayed step is a few launches and no wait", "[cuda][program]") {
  if (!is_simulated()) return;
  Run<optim::Adam> run(true, kAdam);
  run.model.eval();
  const auto step = capture(run.plain());
  const Tensor ids = zeros({5, 3}, int64, test_device()), labels = zeros({5}, int64, test_device());
  for (int call = 0; call < 3; ++call) step(ids, labels);
  const Traffic traffic = traffic_of([&] { step(ids, labels); });
  CHECK(traffic.launches <= 8);
  CHECK(traffic.waits == 0);
}

}  // namespace reel::test
