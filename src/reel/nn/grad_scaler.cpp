#include <reel/core/fail.h>
#include <reel/core/recorder.h>
#include <reel/core/scoped.h>
#include <reel/nn/grad_scaler.h>
#include <reel/ops/arithmetic.h>
#include <reel/ops/comparison.h>
#include <reel/ops/creation.h>
#include <reel/ops/gradient_set.h>
#include <reel/ops/host.h>

#include <algorithm>
#include <limits>

namespace reel {
namespace {

constexpr const char* kName = "GradScaler";

// Both the scale and its inverse are normal in float32. A scale that reached 0 or infinity would never leave it.
constexpr double kLeastScale = std::numeric_limits<float>::min();
constexpr double kMostScale = 1 / kLeastScale;

void check_options(const GradScalerOptions& options, const char* source) {
  if (!(options.init_scale >= kLeastScale && options.init_scale <= kMostScale))
    fail<ValueError>(source, "the scale is {}, which is not in [{:g}, {:g}]", options.init_scale, kLeastScale,
                     kMostScale);
  if (!(options.growth_factor > 1 && std::isfinite(options.growth_factor)))
    fail<ValueError>(source, "growth_factor is {}, not a finite number above 1", options.growth_factor);
  if (!(options.backoff_factor > 0 && options.backoff_factor < 1))
    fail<ValueError>(source, "backoff_factor is {}, which is not in (0, 1)", options.backoff_factor);
  if (options.growth_interval < 1)
    fail<ValueError>(source, "growth_interval is {}, not 1 or more", options.growth_interval);
}

}  // namespace

GradScaler::GradScaler(const GradScalerOptions& options)
    : options_(options), scale_(tensor(options.init_scale)), good_iterations_(zeros({}, int64)) {
  check_options(options, kName);
}

void GradScaler::move_to(Device device) {
  // It stays on the first GPU that it meets, since a way back would wait.
  if (!scale_.device().is_cpu()) return;
  const Scoped only_once(recorder, nullptr);
  scale_ = scale_.to(device);
  good_iterations_ = good_iterations_.to(device);
}

size_t GradScaler::find(const optim::Optimizer& optimizer) const {
  return std::ranges::find(unscaled_, std::shared_ptr<const void>(optimizer.rates_), &Unscaled::identity) -
         unscaled_.begin();
}

const Tensor& GradScaler::provide_flag(size_t place) {
  const Scoped only_once(recorder, nullptr);
  if (place == overflowed_.size()) overflowed_.push_back(empty({}, bool_, scale_.device()));
  return overflowed_[place] = overflowed_[place].to(scale_.device());
}

// A captured step is replayed only at the same point of an iteration.
void GradScaler::assume_unscaled() {
  if (recorder == nullptr || !recorder->is_first_use(this)) return;
  revision_.depend_on();
  recorder->assume([this, before = unscaled_] { return unscaled_ == before; });
}

void GradScaler::replay_unscaled() {
  if (recorder != nullptr) recorder->perform(kName, [this, after = unscaled_] { unscaled_ = after; });
}

Tensor GradScaler::scale(const Tensor& loss) {
  if (!loss.defined()) Tensor::throw_empty(kName);
  revision_.depend_on();
  if (!options_.enabled) return loss;
  move_to(loss.device());
  const DType wide = promote(loss.dtype(), float32);
  return loss.to(wide) * scale_.to(loss.device(), real_dtype(wide));
}

void GradScaler::unscale_(optim::Optimizer& optimizer) {
  assume_unscaled();
  if (!options_.enabled) return;
  if (const size_t earlier = find(optimizer); earlier < unscaled_.size()) {
    fail<Error>(kName, "this optimizer has been {} since the last update(); call that once an iteration",
                unscaled_[earlier].has_stepped ? "stepped" : "unscaled");
  }
  const GradientSet gradients(kName, optimizer.parameters());
  if (std::ranges::any_of(gradients.values(), [](const Tensor& x) { return x.dtype() == float16; })) {
    fail<TypeError>(kName,
                    "float16 gradients would vanish as they are unscaled; keep the parameters in float32, and compute "
                    "under Autocast");
  }
  if (!gradients.values().empty()) move_to(gradients.values()[0].device());
  gradients.scale(Scaling::unscale, 0, scale_, provide_flag(unscaled_.size()).zero_());
  unscaled_.push_back({optimizer.rates_});
  optimizer.revision_.depend_on();
  replay_unscaled();
}

void GradScaler::step(optim::Optimizer& optimizer) {
  assume_unscaled();
  if (!options_.enabled) return optimizer.step();
  const size_t place = find(optimizer);
  if (place == unscaled_.size() || unscaled_[place].has_stepped) unscale_(optimizer);
  // Even if the step throws, so that the next iteration's gradients are never taken to be unscaled.
  unscaled_[place].has_stepped = true;
  replay_unscaled();
  optimizer.step_unless(overflowed_[place]);
}

void GradScaler::update() {
  assume_unscaled();
  if (!options_.enabled) return;
  if (unscaled_.empty()) fail<Error>(kName, "no optimizer has been stepped since the last update()");
  Tensor overflowed = overflowed_[0].to(scale_.device());
  for (size_t i = 1; i < unscaled_.size(); ++i) overflowed = overflowed | overflowed_[i].to(scale_.device());
  const Tensor count = where(overflowed, 0, good_iterations_ + 1);
  const Tensor grows = count >= options_.growth_interval;
  const Tensor next =
      where(overflowed, scale_ * options_.backoff_factor, where(grows, scale_ * options_.growth_factor, scale_));
  scale_.copy_(clamp(next, kLeastScale, kMostScale));
  good_iterations_.copy_(where(grows, 0, count));
  unscaled_.clear();
  replay_unscaled();
}

double GradScaler::get_scale() const { return options_.enabled ? scale_.item<double>() : 1; }

StateDict GradScaler::state_dict() const {
  return {{"scale", scale_.clone()},
          {"growth_tracker", good_iterations_.clone()},
          {"growth_factor", tensor(options_.growth_factor)},
          {"backoff_factor", tensor(options_.backoff_factor)},
          {"growth_interval", tensor(options_.growth_interval)}};
}

std::function<void()> GradScaler::prepare_load(StateReader& reader) {
  const auto read = [&]<class T>(const char* key, T present) {
    const Tensor value = reader.take(key, {}, dtype_of<T>);
    return value.defined() ? value.item<T>() : present;
  };
  const GradScalerOptions options{read("scale", scale_.item<double>()), read("growth_factor", options_.growth_factor),
                                  read("backoff_factor", options_.backoff_factor),
                                  read("growth_interval", options_.growth_interval), options_.enabled};
  check_options(options, reader.source().c_str());
  const int64_t count = read("growth_tracker", good_iterations_.item<int64_t>());
  return [this, options, scale = tensor(options.init_scale, scale_.device()), good = tensor(count, scale_.device())] {
    revision_.end();
    options_ = options;
    scale_ = scale;
    good_iterations_ = good;
    unscaled_.clear();
  };
}

}  // namespace reel
