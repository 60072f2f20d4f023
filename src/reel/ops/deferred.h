// An op and its arguments, kept until a Program runs and its placeholders and symbols have values.
#pragma once
#include <reel/core/fields.h>
#include <reel/core/index.h>

#include <tuple>
#include <vector>

namespace reel {

/// Is shown each part of an op's arguments in order, and may replace those that it gets by reference.
class ArgumentVisitor {
 public:
  virtual ~ArgumentVisitor() = default;

  virtual void tensor(Tensor& x) = 0;
  /// Any integer, since any may be a symbol.
  virtual void integer(int64_t& value) = 0;
  virtual void device(Device& /*value*/) {}
  virtual void number(std::complex<double> /*value*/) {}
  virtual void word(std::string_view /*text*/) {}
  /// '[' or '{' before the parts of a list or a struct, and ']' or '}' after them.
  virtual void bracket(char /*which*/) {}
};

namespace detail {

// An Operand only refers to its tensor.
template <class Kind>
struct OwnOperand {
  Tensor tensor;
  Scalar scalar = 0;
};

template <class T>
auto own_argument(const T& argument) {
  if constexpr (std::is_base_of_v<Operand, T>) {
    return argument.is_tensor() ? OwnOperand<T>{argument.tensor()} : OwnOperand<T>{{}, argument.scalar()};
  } else if constexpr (std::is_base_of_v<Tensor, T>) {
    return Tensor(argument);
  } else if constexpr (requires { argument.subspan(0); }) {
    return std::vector(argument.begin(), argument.end());
  } else {
    return argument;
  }
}

// As a temporary, so that the op may take the memory of a value that nothing needs after it.
template <class T>
T&& give_argument(T& argument) {
  return std::move(argument);
}
inline Input give_argument(OwnOperand<Input>& argument) { return std::move(argument.tensor); }
inline Operand give_argument(OwnOperand<Operand>& argument) {
  return argument.tensor.defined() ? Operand(std::move(argument.tensor)) : Operand(argument.scalar);
}

void visit_argument(Shape& shape, ArgumentVisitor& visitor);
void visit_argument(Scalar& scalar, ArgumentVisitor& visitor);
void visit_argument(Index& item, ArgumentVisitor& visitor);
void visit_argument(Axes& axes, ArgumentVisitor& visitor);

// Names and rules, and any class with private members, are passed over: they must hold no tensor and no size.
template <class T>
void visit_argument(T& argument, ArgumentVisitor& visitor) {
  if constexpr (std::is_same_v<T, Tensor>) {
    argument.defined() ? visitor.tensor(argument) : visitor.word("None");
  } else if constexpr (is_instance<T, OwnOperand>) {
    argument.tensor.defined() ? visitor.tensor(argument.tensor) : visit_argument(argument.scalar, visitor);
  } else if constexpr (std::is_same_v<T, int64_t>) {
    visitor.integer(argument);
  } else if constexpr (std::is_same_v<T, bool>) {
    visitor.word(argument ? "true" : "false");
  } else if constexpr (std::is_same_v<T, DType>) {
    visitor.word(name_of(argument));
  } else if constexpr (std::is_same_v<T, Device>) {
    visitor.device(argument);
  } else if constexpr (std::is_same_v<T, Axis>) {
    visitor.number(static_cast<double>(argument.value()));
  } else if constexpr (std::is_arithmetic_v<T>) {
    visitor.number(static_cast<double>(argument));
  } else if constexpr (std::is_enum_v<T> && requires { name_of(argument); }) {
    visitor.word(name_of(argument));
  } else if constexpr (is_instance<T, std::optional>) {
    argument ? visit_argument(*argument, visitor) : visitor.word("None");
  } else if constexpr (requires { *argument.begin() = *argument.begin(); }) {
    visitor.bracket('[');
    for (auto& element : argument) visit_argument(element, visitor);
    visitor.bracket(']');
  } else if constexpr (std::is_aggregate_v<T> && !std::is_empty_v<T>) {
    visitor.bracket('{');
    for_each_field(argument, [&](auto& field) { visit_argument(field, visitor); });
    visitor.bracket('}');
  }
}

// Adds a Tensor, a list of them, or the fields of a struct of them.
template <class T>
void collect_results(T& result, std::vector<Tensor>& results) {
  if constexpr (std::is_base_of_v<Tensor, T>) {
    results.push_back(std::move(result));
  } else if constexpr (requires { result.begin(); }) {
    for (auto& element : result) collect_results(element, results);
  } else {
    for_each_field(result, [&](auto& field) { collect_results(field, results); });
  }
}

}  // namespace detail

class Deferred : public Object {
 public:
  /// Shows a copy of the arguments to `visitor`. With `results`, then calls the op on that copy and adds what it
  /// returns.
  virtual void visit(ArgumentVisitor& visitor, std::vector<Tensor>* results) const = 0;
};

template <class Callable, class... Arguments>
class DeferredCall final : public Deferred {
 public:
  explicit DeferredCall(Callable function, Arguments... arguments)
      : function_(std::move(function)), arguments_(std::move(arguments)...) {}

  void visit(ArgumentVisitor& visitor, std::vector<Tensor>* results) const override {
    std::apply(
        [&](Arguments... copies) {
          (detail::visit_argument(copies, visitor), ...);
          if (results == nullptr) return;
          if constexpr (std::is_void_v<decltype(function_(detail::give_argument(copies)...))>) {
            function_(detail::give_argument(copies)...);
          } else {
            auto result = function_(detail::give_argument(copies)...);
            detail::collect_results(result, *results);
          }
        },
        arguments_);
  }

 private:
  Callable function_;
  std::tuple<Arguments...> arguments_;
};

}  // namespace reel
