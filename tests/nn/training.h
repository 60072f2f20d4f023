// What the tests of optimizers, schedules, clipping and checkpoints share.
#pragma once
#include <support/test.h>

#include <map>

namespace reel::test {

/// What PyTorch gave, in float64, for the case of that name in record_pytorch.
inline const std::vector<double>& recorded(const std::string& name) {
  static const std::map<std::string, std::vector<double>> kValues{
#include <nn/pytorch_values.inc>
  };
  return kValues.at(name);
}

/// The loss of those cases, for parameters whose last axis has three elements.
inline Tensor recorded_loss(const Tensor& p) { return sum(p * p * doubles({1, 0.5, 2}).to(p.dtype()) + sin(p)); }

inline void descend(optim::Optimizer& optimizer, int steps) {
  for (int step = 0; step < steps; ++step) {
    optimizer.zero_grad();
    for (const Tensor& p : optimizer.parameters()) recorded_loss(p).backward();
    optimizer.step();
  }
}

inline void set_gradient(const Tensor& parameter, const Tensor& gradient) {
  zero_grad({parameter});
  parameter.backward(gradient);
}

/// A copy of the bytes of a state, by key.
inline std::map<std::string, std::vector<uint8_t>> snapshot(const Stateful& object) {
  std::map<std::string, std::vector<uint8_t>> bytes;
  for (const auto& [key, value] : object.state_dict()) bytes[key] = bytes_of(value);
  return bytes;
}

}  // namespace reel::test
