// Loss scaling, which keeps small float16 gradients from vanishing. Every decision is made on the device.
#pragma once
#include <reel/nn/optim.h>

namespace REEL_PUBLIC reel {

struct GradScalerOptions {
  double init_scale = 65536;
  double growth_factor = 2;
  double backoff_factor = 0.5;
  int64_t growth_interval = 2000;
  bool enabled = true;  ///< Otherwise nothing is scaled, and no step is skipped.
};

/// An iteration is `scale(loss).backward()`, then `step(optimizer)` for each optimizer, then `update()`.
class GradScaler : public Stateful {
 public:
  explicit GradScaler(const GradScalerOptions& options = {});
  GradScaler(const GradScaler&) = delete;
  GradScaler(GradScaler&&) = default;
  GradScaler& operator=(const GradScaler&) = delete;
  GradScaler& operator=(GradScaler&&) = default;
  ~GradScaler() override = default;

  /// The loss times the scale, in float32 or wider.
  Tensor scale(const Tensor& loss);
  /// Divides the optimizer's gradients by the scale, so that they can be clipped or read. At most once an iteration.
  void unscale_(optim::Optimizer& optimizer);
  /// Unscales unless that is done, and then takes a step unless a gradient was infinite or NaN.
  void step(optim::Optimizer& optimizer);
  /// Lowers the scale if a gradient of this iteration was not finite, and raises it after `growth_interval` iterations
  /// in a row where all were. It stays within float32's normal numbers.
  void update();

  /// Waits for the GPU.
  double get_scale() const;
  bool is_enabled() const { return options_.enabled; }

  /// The scale, the count of good iterations, and the options that govern them.
  StateDict state_dict() const override;
  std::function<void()> prepare_load(StateReader& reader) override;

 private:
  /// An optimizer whose gradients have been unscaled in this iteration.
  struct Unscaled {
    std::shared_ptr<const void> identity;
    bool has_stepped = false;

    bool operator==(const Unscaled&) const = default;
  };

  /// Its place in `unscaled_`, or the end of that.
  size_t find(const optim::Optimizer& optimizer) const;
  void move_to(Device device);
  const Tensor& provide_flag(size_t place);
  void assume_unscaled();
  void replay_unscaled();

  GradScalerOptions options_;
  Tensor scale_, good_iterations_;
  std::vector<Unscaled> unscaled_;
  std::vector<Tensor> overflowed_;  // By place. They last, so that a captured step may be only a part of an iteration.
  detail::Revision revision_;
};

}  // namespace reel
