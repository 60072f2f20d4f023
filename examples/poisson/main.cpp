// Solves Poisson's equation, u_xx + u_yy = f on the unit square with u = 0 on its edge, by training a network to
// satisfy it at random points (Lagaris, Likas and Fotiadis, 1998).
#include <fmt/core.h>
#include <reel/reel.h>

#include <numbers>

#include "common/example.h"

using namespace reel;
using std::numbers::pi;

namespace {

constexpr int64_t kHidden = 32;
constexpr int64_t kBatchSize = 128;
constexpr int64_t kStepsPerEpoch = 500;
constexpr double kPeakLearningRate = 1e-2;

// Points are [count, 2]. Training sees only `forcing`.
Tensor exact(const Tensor& points) { return sin(pi * points.select(1, 0)) * sin(2 * pi * points.select(1, 1)); }
Tensor forcing(const Tensor& points) { return -5 * pi * pi * exact(points); }

struct Solution : nn::Module {
  nn::Sequential network = register_module(
      "network",
      nn::Sequential{nn::Linear(2, kHidden), tanh, nn::Linear(kHidden, kHidden), tanh, nn::Linear(kHidden, 1)});

  // Zero on the edge, whatever the weights.
  Tensor forward(const Tensor& points) const {
    const Tensor centred = 2 * points - 1;
    const Tensor bump = 1 - square(centred);
    return bump.select(1, 0) * bump.select(1, 1) * network(centred).squeeze(1);
  }
};

// Each value depends on its own point alone, so the gradient of their sum holds every point's derivatives.
Tensor derivatives(const Tensor& values, const Tensor& points) {
  return grad(sum(values), {points}, {.create_graph = true})[0];
}

void train(const Solution& solution, int64_t epochs, Device device) {
  optim::Adam optimizer(solution.parameters(), {.lr = kPeakLearningRate});
  const auto step = [&](const Tensor& samples) {
    const Tensor points = samples.detach().requires_grad_();
    const Tensor slopes = derivatives(solution.forward(points), points);
    const Tensor u_xx = derivatives(slopes.select(1, 0), points).select(1, 0);
    const Tensor u_yy = derivatives(slopes.select(1, 1), points).select(1, 1);
    const Tensor loss = mean(square(u_xx + u_yy - forcing(samples)));
    optimizer.zero_grad();
    loss.backward();
    optimizer.step();
    return loss.detach();
  };

  const int64_t steps = epochs * kStepsPerEpoch;
  optim::CosineAnnealingLR schedule(optimizer, std::max<int64_t>(steps, 1));
  Progress progress(epochs, kStepsPerEpoch);
  for (int64_t done = 0; done < steps; ++done) {
    progress.update(step(rand({kBatchSize, 2}, device)));
    schedule.step();
  }
}

}  // namespace

int main(int argc, char** argv) {
  const Example example{.description = "Solves Poisson's equation on a square with a network.",
                        .epochs = 10,
                        .epochs_help = "Rounds of 500 steps"};
  return run_example(argc, argv, example, [](const Settings& settings) {
    const Solution solution;
    solution.to(settings.device);
    train(solution, settings.epochs, settings.device);

    const NoGrad guard;
    const Tensor ticks = linspace(0, 1, 101, settings.device).expand({101, 101});
    const Tensor grid = stack({ticks, ticks.transpose(0, 1)}, 2).reshape({-1, 2});
    fmt::print("max error {:.6f}\n", max(abs(solution.forward(grid) - exact(grid))).item<double>());
  });
}
