// Checks the tape's gradients against finite differences.
#pragma once
#include <reel/check/close.h>

#include <functional>
#include <utility>
#include <vector>

namespace REEL_PUBLIC reel {

struct GradcheckOptions {
  int order = 1;  ///< The highest derivative to check.

  /// The half width of the central differences: about 1e-6 if left out. It is shortened where it spans a kink.
  std::optional<double> step{};
  /// The relative and absolute error allowed, on top of the differences' own rounding. If left out they follow the
  /// dtype; for float64 they are 1e-5 and 1e-7.
  std::optional<double> relative{};
  std::optional<double> absolute{};

  /// The whole Jacobian is checked if its rows and columns add up to no more than this. Each costs a pass or two.
  int64_t full_jacobian_limit = 256;
  int directions = 3;  ///< How many random directions are checked otherwise.
  uint64_t seed = 0;   ///< Picks them. The stream of `manual_seed` is not touched.
};

/// Checks the gradient of `function` with respect to every floating or complex input, tracked or not. Other inputs are
/// passed as they are. The inputs and their `grad()` do not change, and a NaN or an infinity never passes. At a
/// kink, any slope between those of its two sides does.
///
/// Differences are taken in float64, on the inputs' device. The gradients of narrower inputs are then compared with
/// the float64 ones. If `function` is held to float32 by a tensor that it captures, the differences are taken in
/// float32, with a longer step and looser bounds: pass that tensor as an input to have the strict check.
CheckResult gradcheck(const std::function<Tensor(const std::vector<Tensor>&)>& function,
                      const std::vector<Tensor>& inputs, const GradcheckOptions& options = {});

CheckResult gradcheck(const std::function<Tensor(const Tensor&)>& function, const Tensor& input,
                      const GradcheckOptions& options = {});

/// For a function that names its arguments: `gradcheck([](Tensor a, Tensor b) { return a * b; }, {a, b})`.
template <class Function, size_t kCount>
  requires(kCount > 1 && !std::is_invocable_v<Function&, const std::vector<Tensor>&>)
CheckResult gradcheck(Function function,
                      const Tensor (&inputs)[kCount],  // NOLINT(*-avoid-c-arrays): only this deduces a list's length.
                      const GradcheckOptions& options = {}) {
  const auto spread = [&](const std::vector<Tensor>& arguments) -> Tensor {
    return [&]<size_t... kAt>(std::index_sequence<kAt...>) {
      return function(arguments[kAt]...);
    }(std::make_index_sequence<kCount>{});
  };
  return gradcheck(spread, std::vector<Tensor>(inputs, inputs + kCount), options);
}

}  // namespace reel
