// Learns to balance a pole on a cart (Barto, Sutton and Anderson, 1983) by double Q-learning (van Hasselt et al.,
// 2016).
#include <fmt/core.h>
#include <reel/reel.h>

#include "common/capture_option.h"

using namespace reel;

namespace {

constexpr double kMaxPosition = 2.4;  // Metres.
constexpr double kMaxAngle = 0.2094;  // 12 degrees.
constexpr int64_t kEpisode = 500;     // Steps of 20 ms.

constexpr int64_t kCarts = 16;  // They explore side by side.
constexpr double kExploration = 0.3;
constexpr int64_t kMemory = 4096 * kCarts;
constexpr int64_t kBatchSize = 128;
constexpr int64_t kHidden = 64;
constexpr double kDiscount = 0.99;
constexpr double kLearningRate = 1e-3;
constexpr int64_t kStepsPerTarget = 50;
constexpr int64_t kStepsPerEpoch = 1000;

// A state is [carts, 4]: position, velocity, angle and angular velocity.
Tensor start_states(int64_t carts, Device device) { return rand({carts, 4}, device) * 0.1 - 0.05; }

// Action 0 pushes left, and 1 right.
Tensor advance(const Tensor& states, const Tensor& actions) {
  constexpr double kMass = 1.1, kPoleMass = 0.1, kHalfLength = 0.5, kGravity = 9.8, kForce = 10, kSeconds = 0.02;
  const Tensor angle = states.select(1, 2);
  const Tensor spin = states.select(1, 3);
  const Tensor push = ((2 * actions - 1) * kForce + kPoleMass * kHalfLength * square(spin) * sin(angle)) / kMass;
  const Tensor spin_change =
      (kGravity * sin(angle) - cos(angle) * push) / (kHalfLength * (4.0 / 3 - kPoleMass / kMass * square(cos(angle))));
  const Tensor acceleration = push - kPoleMass * kHalfLength / kMass * spin_change * cos(angle);
  return states + kSeconds * stack({states.select(1, 1), acceleration, spin, spin_change}, 1);
}

Tensor has_failed(const Tensor& states) {
  return (abs(states.select(1, 0)) > kMaxPosition) | (abs(states.select(1, 2)) > kMaxAngle);
}

// The value of each action, where failing is worth -1.
nn::Sequential make_network(Device device) {
  const Tensor scale = tensor({1.F, 1.F, 10.F, 1.F}, device);
  const nn::Sequential network{[=](const Tensor& states) { return states * scale; },
                               nn::Linear(4, kHidden),
                               relu,
                               nn::Linear(kHidden, kHidden),
                               relu,
                               nn::Linear(kHidden, 2)};
  network.to(device);
  return network;
}

Tensor best_actions(const nn::Sequential& network, const Tensor& states) {
  const NoGrad guard;
  return argmax(network(states), 1);
}

// The mean number of steps that new carts last.
double evaluate(const nn::Sequential& network, int64_t carts, Device device) {
  Tensor states = start_states(carts, device);
  Tensor is_up = ones({carts}, bool_, device);
  const Tensor steps = zeros({carts}, device);
  for (int64_t step = 0; step < kEpisode; ++step) {
    steps += is_up;
    states = advance(states, best_actions(network, states));
    is_up = is_up & !has_failed(states);
  }
  return mean(steps).item<double>();
}

void train(const nn::Sequential& network, int64_t epochs, Device device, bool captures) {
  nn::Sequential target = make_network(device);
  target.requires_grad_(false);
  optim::Adam optimizer(network.parameters(), {.lr = kLearningRate});
  const auto step = capture_if(captures, [&](const Tensor& states, const Tensor& actions, const Tensor& next) {
    const Tensor later = index_sample(target(next), best_actions(network, next).unsqueeze(1)).squeeze(1);
    const Tensor values = index_sample(network(states), actions.unsqueeze(1)).squeeze(1);
    const Tensor loss = mean(square(values - where(has_failed(next), -1, kDiscount * clamp(later, -1, 0))));
    optimizer.zero_grad();
    loss.backward();
    optimizer.step();
    return loss.detach();
  });

  const Tensor past_states = empty({kMemory, 4}, device);
  const Tensor past_actions = empty({kMemory}, int64, device);
  const Tensor past_next = empty({kMemory, 4}, device);
  Tensor states = start_states(kCarts, device);
  Progress progress(epochs, kStepsPerEpoch);
  for (int64_t done = 0; done < epochs * kStepsPerEpoch; ++done) {
    const Tensor explores = rand({kCarts}, device) < kExploration;
    const Tensor actions = where(explores, randint(0, 2, {kCarts}, device), best_actions(network, states));
    const Tensor next = advance(states, actions);
    const int64_t slot = done * kCarts % kMemory;
    past_states.narrow(0, slot, kCarts) = states;
    past_actions.narrow(0, slot, kCarts) = actions;
    past_next.narrow(0, slot, kCarts) = next;
    states = where(has_failed(next).unsqueeze(1), start_states(kCarts, device), next);

    if (done % kStepsPerTarget == 0) target.load_state_dict(network.state_dict());
    const Tensor picks = randint(0, std::min((done + 1) * kCarts, kMemory), {kBatchSize}, device);
    progress.update(step(past_states[picks], past_actions[picks], past_next[picks]));

    // Q-learning can unlearn, so it stops once many carts in a row stay up.
    if ((done + 1) % kStepsPerEpoch == 0 && evaluate(network, 500, device) == kEpisode) {
      return progress.print(fmt::format("stopped after {} steps", done + 1));
    }
  }
}

}  // namespace

int main(int argc, char** argv) {
  std::string file;
  bool captures = false;
  const Example example{
      .description = "Learns to balance a pole on a simulated cart.",
      .epochs = 100,
      .epochs_help = "The most rounds of 1000 steps; it stops once the pole stays up",
      .options = {{"--save", &file, "A safetensors file to write the weights to"}, capture_option(captures)}};
  return run_example(argc, argv, example, [&](const Settings& settings) {
    const nn::Sequential network = make_network(settings.device);
    train(network, settings.epochs, settings.device, captures);
    if (!file.empty()) save_safetensors(file, network.state_dict());
    fmt::print("mean episode {:.1f} of {} steps\n", evaluate(network, 100, settings.device), kEpisode);
  });
}
