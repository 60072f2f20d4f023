// How an op takes part in a Program. Its first line is
//
//   REEL_DEFER(index_sample, x, index);
//
// which does nothing unless an argument is a placeholder or holds a symbol. Then the program keeps the call, and learns
// the shapes of its results in a shape pass: it calls the op on stand-ins for all its tensors. There `Op::output` gives
// stand-ins and `has_data` is false, so the op takes the path of an empty input, and its checks and its shape rule are
// those that it always runs. What it returns or writes to also tells the program which memory is shared.
#pragma once
#include <reel/autograd/gradient.h>
#include <reel/core/size.h>
#include <reel/ops/deferred.h>

namespace reel {

/// What a Program must know of a call beyond its shape pass.
enum class Effect : uint8_t {
  none,
  read,           ///< Its result stands for a tensor from outside as an input does for its feed.
  differentiate,  ///< It is `grad`: the tensors after the first must be tracked when the program runs.
};

class Trace : public Object, public sizes::Solver {
 public:
  /// A symbol for a size that depends on values. With a `bound` of 0 it is 0.
  virtual int64_t unknown_size(std::optional<int64_t> bound) = 0;
  /// Runs the shape pass, and returns a placeholder for each tensor that the call returns. If that throws, the program
  /// is left as it was.
  virtual std::vector<Tensor> record(const char* op, Ref<Deferred> call, Effect effect) = 0;

  /// That of the first placeholder or symbol among the arguments.
  static Trace& of(const Deferred& call);
};

/// The program whose shape pass this thread is in, or null.
extern REEL_THREAD_LOCAL Trace* shape_pass;

/// What the storage of a placeholder holds.
struct Placeholder final : Object {
  Ref<Trace> trace;
  std::optional<size_t> value;                               ///< Its number in the program. A stand-in has none.
  std::array<char, sizeof(std::complex<double>)> element{};  ///< What all its strides of 0 lead to.

  /// It says that it is contiguous and on the CPU, so that no op wants a copy of it.
  static Tensor make(Trace& trace, const Shape& shape, DType dtype, std::optional<size_t> value = {});
  static const Placeholder& of(const Tensor& x);
};

/// For a layer that computes from `x` and its own parameters alone. If `beside` is a placeholder and `x` is not,
/// returns a placeholder for `x`, so that those ops are recorded too, and follow the parameters. Otherwise returns `x`.
Tensor recorded_beside(const Tensor& x, const Tensor& beside);

inline bool in_shape_pass() { return shape_pass != nullptr; }

/// Whether a kernel has anything to do for `x`.
inline bool has_data(const Tensor& x) { return x.impl().numel > 0 && !in_shape_pass(); }

/// Unlike `numel`, this may be a symbol.
inline int64_t element_count(const Tensor& x) { return x.impl().numel; }

template <class... Arguments>
bool must_defer(const Arguments&... arguments) {
  return (holds_symbol(arguments) || ...) && !in_shape_pass();
}

namespace detail {

template <class Returned, class... Arguments>
std::vector<Tensor> record_call(const char* op, Effect effect, Returned (*function)(Arguments&...),
                                Arguments... arguments) {
  Ref<Deferred> call = make_ref<DeferredCall<Returned, Arguments...>>(function, std::move(arguments)...);
  Trace& trace = Trace::of(*call);
  return trace.record(op, std::move(call), effect);
}

template <class Function, class... Arguments>
decltype(auto) call_with(Arguments&... arguments) {
  return Function{}(give_argument(arguments)...);
}

template <class First, class... Rest>
const Tensor& first_tensor(const First& first, const Rest&... rest) {
  if constexpr (std::is_base_of_v<Tensor, First>) {
    return first;
  } else {
    return first_tensor(rest...);
  }
}

template <class... Rest>
const char* name_among(const char* /*function*/, const char* name, const Rest&... /*rest*/) {
  return name;
}
template <class... Arguments>
const char* name_among(const char* function, const Arguments&... /*arguments*/) {
  return function;
}

}  // namespace detail

/// Records the call of a lambda without captures, and returns what that would, with placeholders for its tensors. A
/// write returns its target, which is its first tensor. A first argument that is text is the name of the op.
template <class Function, class... Arguments>
[[gnu::cold, gnu::noinline]] decltype(auto) defer(const char* name, Effect effect, Function /*function*/,
                                                  const Arguments&... arguments) {
  constexpr auto kFunction = detail::call_with<Function, decltype(detail::own_argument(arguments))...>;
  using Returned = std::invoke_result_t<decltype(kFunction), decltype(detail::own_argument(arguments))&...>;
  std::vector<Tensor> results = detail::record_call(detail::name_among(name, arguments...), effect, kFunction,
                                                    detail::own_argument(arguments)...);
  if constexpr (std::is_reference_v<Returned>) {
    return detail::first_tensor(arguments...);
  } else if constexpr (std::is_same_v<Returned, std::vector<Tensor>>) {
    return results;
  } else if constexpr (!std::is_void_v<Returned>) {
    Returned result;
    detail::for_each_result(result, [next = results.begin()](Tensor& x) mutable { x = std::move(*next++); });
    return result;
  }
}

#define REEL_DEFER(function, ...)                                                                          \
  if (must_defer(__VA_ARGS__)) [[unlikely]]                                                                \
  return defer(                                                                                            \
      #function, Effect::none,                                                                             \
      [](auto&&... given) -> decltype(auto) { return function(std::forward<decltype(given)>(given)...); }, \
      __VA_ARGS__)

}  // namespace reel
