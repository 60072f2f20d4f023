// The model and its training step. The benchmark compiles this very file against LibTorch too.
#pragma once
#include <reel/reel.h>

#include <vector>

struct Dataset {
  reel::Tensor images;  ///< uint8 [count, pixels].
  reel::Tensor labels;  ///< int64 [count].
};

struct Perceptron {
  static constexpr int64_t kHidden = 256;

  reel::Tensor hidden_weight, hidden_bias, output_weight, output_bias;

  std::vector<reel::Tensor> parameters() const { return {hidden_weight, hidden_bias, output_weight, output_bias}; }

  /// The logits of each image.
  reel::Tensor operator()(const reel::Tensor& images) const {
    const reel::Tensor pixels = images.to(reel::float32) * (1.0 / 255);
    return reel::linear(reel::relu(reel::linear(pixels, hidden_weight, hidden_bias)), output_weight, output_bias);
  }
};

/// Learns from the examples at the positions `batch`, and returns their mean loss.
inline reel::Tensor train_step(const Perceptron& model, reel::optim::Adam& optimizer, const Dataset& data,
                               const reel::Tensor& batch) {
  const reel::Tensor logits = model(reel::index_select(data.images, batch));
  const reel::Tensor loss = reel::cross_entropy(logits, reel::index_select(data.labels, batch));
  optimizer.zero_grad();
  loss.backward();
  optimizer.step();
  return loss.detach();
}
