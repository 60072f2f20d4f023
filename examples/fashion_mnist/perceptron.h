// The model and its training step. The benchmark compiles this very file against LibTorch too.
#pragma once
#include <reel/reel.h>

struct Perceptron : reel::nn::Module {
  static constexpr int64_t kHidden = 256;

  reel::nn::Linear hidden, output;

  Perceptron(int64_t pixels, int64_t classes)
      : hidden(register_module("hidden", reel::nn::Linear(pixels, kHidden))),
        output(register_module("output", reel::nn::Linear(kHidden, classes))) {}

  /// The logits of each uint8 image.
  reel::Tensor forward(const reel::Tensor& images) {
    return output(reel::relu(hidden(images.flatten(1).to(reel::float32) * (1.0 / 255))));
  }
};

/// Learns from one batch, and returns its mean loss.
inline reel::Tensor train_step(Perceptron& model, reel::optim::Adam& optimizer, const reel::Tensor& images,
                               const reel::Tensor& labels) {
  const reel::Tensor loss = reel::cross_entropy(model.forward(images), labels);
  optimizer.zero_grad();
  loss.backward();
  optimizer.step();
  return loss.detach();
}
