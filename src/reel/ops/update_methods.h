// What the library knows of each optimizer: its options, what it remembers, and the settings of its kernel.
// The names are keys in users' checkpoints, and never change.
#pragma once
#include <reel/core/fail.h>
#include <reel/core/update_calls.h>
#include <reel/ops/update.h>

#include <cmath>

namespace reel {

/// Calls `macro(Options)` for each optimizer.
#define REEL_EACH_METHOD(macro)                                                                        \
  macro(SgdOptions) macro(AdamOptions) macro(AdamWOptions) macro(AdagradOptions) macro(RmspropOptions) \
      macro(LazyAdamOptions)

/// Calls `visit(name, field)` for each option, with a third argument if the option must be less than that.
template <class Options, class Visitor>
void each_option(Options& options, const Visitor& visit) {
#define REEL_OPTION(name, ...) \
  if constexpr (requires { options.name; }) visit(#name, options.name __VA_OPT__(, ) __VA_ARGS__)
  REEL_OPTION(lr);
  REEL_OPTION(lr_decay);
  REEL_OPTION(alpha, 1);
  REEL_OPTION(beta1, 1);
  REEL_OPTION(beta2, 1);
  REEL_OPTION(eps);
  REEL_OPTION(momentum);
  REEL_OPTION(dampening);
  REEL_OPTION(weight_decay);
  REEL_OPTION(initial_accumulator_value);
  REEL_OPTION(nesterov);
  REEL_OPTION(amsgrad);
  REEL_OPTION(centered);
#undef REEL_OPTION
}

/// Throws a `ValueError` from `source` that names an option that is out of range.
template <class Options>
void check_options(const Options& options, const char* source = Options::kName) {
  each_option(options, [&](const char* name, double value, double limit = INFINITY) {
    if (!(value >= 0 && value < limit))
      fail<ValueError>(source, "{} is {}, which is not in [0, {})", name, value, limit);
  });
  if constexpr (std::is_same_v<Options, SgdOptions>) {
    if (options.nesterov && (options.momentum == 0 || options.dampening != 0))
      fail<ValueError>(source, "nesterov needs a momentum, and no dampening");
  }
}

/// What a rule does to a row whose gradient is zero, which decides whether it can work on rows alone.
enum class IdleRows : uint8_t {
  change,   ///< The whole table takes part.
  stay,     ///< By the rule's own arithmetic.
  are_kept  ///< Whatever the rule would do.
};

/// What an optimizer needs under given options.
struct Needs {
  struct Moment {
    const char* name = nullptr;  ///< Null if no options need it.
    bool is_used = false;
    double start = 0;

    bool operator==(const Moment&) const = default;
  };

  std::array<Moment, kMostMoments> moments;
  bool counts_steps;
  IdleRows idle_rows = IdleRows::change;

  bool operator==(const Needs&) const = default;
};

inline Needs needs_of(const SgdOptions& options) {
  const bool has_momentum = options.momentum != 0;
  return {{{{"momentum_buffer", has_momentum}}},
          has_momentum,
          has_momentum || options.weight_decay != 0 ? IdleRows::change : IdleRows::stay};
}
inline SgdSettings settings_of(const SgdOptions& options) {
  return {options.lr, options.momentum, options.dampening, options.weight_decay, options.nesterov};
}

template <class Options>
concept AdamFamily = std::is_same_v<Options, AdamOptions> || std::is_same_v<Options, AdamWOptions>;

template <AdamFamily Options>
Needs needs_of(const Options& options) {
  return {{{{"exp_avg", true}, {"exp_avg_sq", true}, {"max_exp_avg_sq", options.amsgrad}}}, true};
}
template <AdamFamily Options>
AdamSettings settings_of(const Options& options) {
  constexpr bool kIsDecoupled = std::is_same_v<Options, AdamWOptions>;
  return {options.lr, options.beta1, options.beta2, options.eps, options.weight_decay, kIsDecoupled, options.amsgrad};
}

inline Needs needs_of(const LazyAdamOptions& /*options*/) {
  return {{{{"exp_avg", true}, {"exp_avg_sq", true}}}, true, IdleRows::are_kept};
}
inline AdamSettings settings_of(const LazyAdamOptions& options) {
  return {options.lr, options.beta1, options.beta2, options.eps, 0, false, false};
}

inline Needs needs_of(const AdagradOptions& options) {
  return {{{{"sum", true, options.initial_accumulator_value}}},
          true,
          options.weight_decay == 0 ? IdleRows::stay : IdleRows::change};
}
inline AdagradSettings settings_of(const AdagradOptions& options) {
  return {options.lr, options.lr_decay, options.eps, options.weight_decay};
}

inline Needs needs_of(const RmspropOptions& options) {
  return {{{{"square_avg", true}, {"momentum_buffer", options.momentum != 0}, {"grad_avg", options.centered}}}, false};
}
inline RmspropSettings settings_of(const RmspropOptions& options) {
  return {options.lr, options.alpha, options.eps, options.weight_decay, options.momentum, options.centered};
}

/// Makes what `state` lacks, and brings what it has to the device and dtype that its parameter has now.
void provide(ParameterState& state, const Needs& needs);

/// Updates every parameter that has a gradient, or throws before changing any. `skip` is an empty handle or a 0-D bool,
/// which is read on the device: if it is true, nothing changes. A captured step reads the options in every replay, so
/// the caller makes it depend on their owner.
template <class Options>
void update(std::vector<StateGroup<Options>>& groups, const Tensor& skip);

}  // namespace reel
