#include <reel/autograd/grad_mode.h>
#include <reel/autograd/observer.h>
#include <reel/core/fail.h>
#include <reel/inspect/anomaly.h>
#include <reel/ops/comparison.h>
#include <reel/ops/reduction.h>

#include <algorithm>
#include <vector>

namespace reel {
namespace {

bool has_nan(const Tensor& x) {
  const NoGrad guard;
  return is_inexact(x.dtype()) && x.numel() > 0 && any(isnan(x)).item<bool>();
}

}  // namespace

class DetectAnomaly::Watch final : public Observer {
 public:
  void enter(const char* name, Phase phase) noexcept override { scopes_.push_back({name, phase}); }
  void leave(Device /*device*/) noexcept override { scopes_.pop_back(); }

  void read(const Tensor& input) override {
    if (is_inside_rule()) return;
    Scope& scope = scopes_.back();
    scope.inputs +=
        fmt::format("{}{} {}", scope.inputs.empty() ? "" : ", ", name_of(input.dtype()), to_string(input.shape()));
    if (!has_nan(input)) return;
    scope.read_nan = true;
    if (scope.phase == Phase::backward) {
      fail<Error>(scope.name, "the gradient that reached this has a NaN, from the seed or from a sum of infinities");
    }
    if (first_reader_ == nullptr) first_reader_ = called_op().name;
  }

  void made(const Tensor& result) override {
    const Scope& scope = scopes_.back();
    // An op without inputs makes a NaN only when told to.
    if (is_inside_rule() || scope.read_nan || (scope.phase == Phase::forward && scope.inputs.empty())) return;
    if (!has_nan(result)) return;
    const std::string earlier =
        first_reader_ == nullptr ? ""
                                 : fmt::format("; before that, {} was given a NaN that no op made here", first_reader_);
    if (scope.phase == Phase::backward) {
      fail<Error>(scope.name, "its gradient rule or a hook made a NaN, in a gradient of shape {}{}",
                  to_string(result.shape()), earlier);
    }
    fail<Error>(called_op().name, "made a NaN from inputs without one ({}){}", called_op().inputs, earlier);
  }

 private:
  struct Scope {
    const char* name;
    Phase phase;
    std::string inputs{};
    bool read_nan = false;
  };

  // A rule may compute a NaN and then mask it, so only what it passes on counts.
  bool is_inside_rule() const {
    return scopes_.back().phase == Phase::forward && std::ranges::count(scopes_, Phase::backward, &Scope::phase) > 0;
  }

  // The op that the program called, of which the innermost one is a part.
  const Scope& called_op() const { return *std::ranges::find(scopes_, Phase::forward, &Scope::phase); }

  std::vector<Scope> scopes_;
  const char* first_reader_ = nullptr;
};

DetectAnomaly::DetectAnomaly() : watch_(std::make_unique<Watch>()) {}

DetectAnomaly::~DetectAnomaly() = default;

}  // namespace reel
