// Optimizer steps and clipping alone, on gradients that stay as they are. LibTorch takes its fused kernels where it has
// them, and otherwise its foreach ops.
#include "harness.h"
using namespace yardstick;

namespace optimizers {

using Tensors = std::vector<Tensor>;
using Action = std::function<void()>;

#ifdef TORCH_VERSION
inline Tensors gradients_of(const Tensors& p) {
  Tensors gradients;
  for (const Tensor& x : p) gradients.push_back(x.grad());
  return gradients;
}

inline Tensors zeros_for(const Tensors& p) {
  Tensors zeros;
  for (const Tensor& x : p) zeros.push_back(at::zeros_like(x));
  return zeros;
}

inline Tensor step_count(const Tensors& p) { return torch::zeros({}, p[0].options().dtype(torch::kFloat32)); }

inline Action adamw(const Tensors& p) {
  return [p, means = zeros_for(p), squares = zeros_for(p), counts = Tensors(p.size(), step_count(p))] {
    counts[0].add_(1);
    at::_fused_adamw_(p, gradients_of(p), means, squares, {}, counts, 1e-3, 0.9, 0.999, 0.01, 1e-8, false, false);
  };
}

inline Action momentum_sgd(const Tensors& p) {
  return [p, velocities = zeros_for(p)] {
    at::_fused_sgd_(p, gradients_of(p), velocities, 1e-4, 0.9, 1e-3, 0.0, false, false, false);
  };
}

inline Action rmsprop(const Tensors& p) {
  return [p, squares = zeros_for(p)] {
    const Tensors gradients = gradients_of(p);
    at::_foreach_mul_(squares, 0.99);
    at::_foreach_addcmul_(squares, gradients, gradients, 0.01);
    const Tensors roots = at::_foreach_sqrt(squares);
    at::_foreach_add_(roots, 1e-8);
    at::_foreach_addcdiv_(p, gradients, roots, -1e-2);
  };
}

inline Tensor clip_norm(const Tensors& p, double limit) {
  const Tensors gradients = gradients_of(p);
  const Tensor norm = at::linalg_vector_norm(at::stack(at::_foreach_norm(gradients)));
  at::_foreach_mul_(gradients, at::clamp_max(at::reciprocal(norm + 1e-6) * limit, 1));
  return norm;
}

// GradScaler's step and update, with a scale of 1 so that the gradients last.
inline Action scaled_adamw(const Tensors& p) {
  return [p, means = zeros_for(p), squares = zeros_for(p), counts = Tensors(p.size(), step_count(p)),
          scale = step_count(p) + 1, tracker = step_count(p).to(torch::kInt32)]() mutable {
    const Tensors gradients = gradients_of(p);
    Tensor found = at::zeros_like(scale);
    at::_amp_foreach_non_finite_check_and_unscale_(gradients, found, at::reciprocal(scale));
    counts[0].add_(1 - found);
    at::_fused_adamw_(p, gradients, means, squares, {}, counts, 1e-3, 0.9, 0.999, 0.01, 1e-8, false, false, {}, found);
    at::_amp_update_scale_(scale, tracker, found, 2, 0.5, 1 << 30);
  };
}
#else
template <class Options>
Action steps_of(const Tensors& p, const Options& options) {
  return [optimizer = std::make_shared<reel::optim::Method<Options> >(p, options)] { optimizer->step(); };
}

inline Action adamw(const Tensors& p) { return steps_of(p, reel::AdamWOptions{}); }

inline Action momentum_sgd(const Tensors& p) {
  return steps_of(p, reel::SgdOptions{.momentum = 0.9, .weight_decay = 1e-4});
}

inline Action rmsprop(const Tensors& p) { return steps_of(p, reel::RmspropOptions{}); }

inline Tensor clip_norm(const Tensors& p, double limit) { return reel::clip_grad_norm_(p, limit); }

inline Action scaled_adamw(const Tensors& p) {
  const reel::GradScalerOptions options{.init_scale = 1, .growth_interval = 1 << 30};
  return [optimizer = std::make_shared<reel::optim::AdamW>(p), scaler = std::make_shared<reel::GradScaler>(options)] {
    scaler->step(*optimizer);
    scaler->update();
  };
}
#endif

// The weights and biases of square layers, with gradients.
inline Tensors layers(Inputs& in, int count, int64_t width) {
  Tensors p;
  for (int layer = 0; layer < count; ++layer) {
    for (const Dims& shape : {Dims{width, width}, Dims{width}}) {
      p.push_back(in.parameter(shape, 0.05F));
      p.back().backward(in.normal(shape));
    }
  }
  return p;
}

inline Tensors tiny(Inputs& in) { return layers(in, 3, in.about(16)); }
inline Tensors many_small(Inputs& in) { return layers(in, 150, in.about(32)); }
inline Tensors medium(Inputs& in) { return layers(in, 8, in.about(256)); }
inline Tensors few_large(Inputs& in) { return layers(in, 4, in.about(2048)); }

inline Step stepping(const Tensors& p, Action (*method)(const Tensors&)) {
  return [p, action = method(p)] {
    const reel::NoGrad guard;
    action();
    return p[0];
  };
}

// The limit keeps falling, so that every call has to scale.
inline Step clipping(const Tensors& p) {
  return [p, limit = 1.0]() mutable {
    const reel::NoGrad guard;
    return clip_norm(p, limit *= 1 - 1e-5);
  };
}

}  // namespace optimizers

WORKLOAD(adamw_tiny) { return optimizers::stepping(optimizers::tiny(in), optimizers::adamw); }
WORKLOAD(adamw_many_small) { return optimizers::stepping(optimizers::many_small(in), optimizers::adamw); }
WORKLOAD(adamw_medium) { return optimizers::stepping(optimizers::medium(in), optimizers::adamw); }
WORKLOAD(adamw_few_large) { return optimizers::stepping(optimizers::few_large(in), optimizers::adamw); }
WORKLOAD(momentum_many_small) { return optimizers::stepping(optimizers::many_small(in), optimizers::momentum_sgd); }
WORKLOAD(momentum_few_large) { return optimizers::stepping(optimizers::few_large(in), optimizers::momentum_sgd); }
WORKLOAD(rmsprop_many_small) { return optimizers::stepping(optimizers::many_small(in), optimizers::rmsprop); }
WORKLOAD(rmsprop_few_large) { return optimizers::stepping(optimizers::few_large(in), optimizers::rmsprop); }
WORKLOAD(clip_norm_many_small) { return optimizers::clipping(optimizers::many_small(in)); }
WORKLOAD(clip_norm_few_large) { return optimizers::clipping(optimizers::few_large(in)); }
WORKLOAD(scaled_adamw_tiny) { return optimizers::stepping(optimizers::tiny(in), optimizers::scaled_adamw); }
WORKLOAD(scaled_adamw_medium) { return optimizers::stepping(optimizers::medium(in), optimizers::scaled_adamw); }
