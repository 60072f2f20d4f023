// An op and its arguments, kept until a Program runs and its placeholders and symbols have values.
#pragma once
#include <reel/core/fields.h>
#include <reel/core/index.h>
#include <reel/core/loss_reduction.h>
#include <reel/core/size.h>

#include <tuple>
#include <vector>

namespace reel {

class PerAxis;
class Padding;
enum class PadMode : uint8_t;
enum class Reduce : uint8_t;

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

/// Whether an argument of an op is or holds a placeholder or a symbol.
template <class T>
bool holds_symbol(const T& argument) {
  if constexpr (std::is_base_of_v<Tensor, T>) {
    return argument.defined() && argument.is_placeholder();
  } else if constexpr (std::is_base_of_v<Operand, T>) {
    return argument.is_tensor() ? holds_symbol(argument.tensor()) : holds_symbol(argument.scalar());
  } else if constexpr (std::is_same_v<T, Scalar>) {
    return holds_symbol(argument.integer());
  } else if constexpr (std::is_same_v<T, int64_t>) {
    return sizes::is_symbol(argument) && sizes::Solver::find(argument) != nullptr;
  } else if constexpr (std::is_same_v<T, Slice>) {
    return holds_symbol(argument.start) || holds_symbol(argument.stop) || holds_symbol(argument.step);
  } else if constexpr (std::is_same_v<T, Index>) {
    return std::visit([](const auto& item) { return holds_symbol(item); }, argument.item());
  } else if constexpr (is_instance<T, std::optional>) {
    return argument && holds_symbol(*argument);
  } else {
    bool holds = false;
    const auto look_at = [&](const auto& part) { holds = holds || holds_symbol(part); };
    if constexpr (requires { argument.begin(); }) {
      for (const auto& element : argument) look_at(element);
    } else if constexpr (std::is_aggregate_v<T> && !std::is_empty_v<T>) {
      for_each_field(argument, look_at);
    }
    return holds;
  }
}

namespace detail {

// An Operand only refers to its tensor.
template <class Kind>
struct OwnOperand {
  Tensor tensor;
  std::optional<Scalar> scalar{};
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
  return argument.scalar ? Operand(*argument.scalar) : Operand(std::move(argument.tensor));
}

// Goes through a Tensor, a list of them, or the fields of a struct of them.
template <class T, class Visit>
void for_each_result(T& result, Visit&& visit) {
  if constexpr (std::is_base_of_v<Tensor, T>) {
    visit(result);
  } else if constexpr (requires { result.begin(); }) {
    for (Tensor& element : result) visit(element);
  } else {
    for_each_field(result, [&](Tensor& field) { visit(field); });
  }
}

}  // namespace detail

void visit_argument(Shape& shape, ArgumentVisitor& visitor);
void visit_argument(Scalar& scalar, ArgumentVisitor& visitor);
void visit_argument(Index& item, ArgumentVisitor& visitor);
void visit_argument(Axes& axes, ArgumentVisitor& visitor);
void visit_argument(PerAxis& setting, ArgumentVisitor& visitor);
void visit_argument(Padding& padding, ArgumentVisitor& visitor);
void visit_argument(PadMode& mode, ArgumentVisitor& visitor);
void visit_argument(Reduce& reduce, ArgumentVisitor& visitor);
void visit_argument(LossReduction& reduction, ArgumentVisitor& visitor);

// Names and rules, and any class with private members, are passed over: they must hold no tensor and no size.
template <class T>
void visit_argument(T& argument, ArgumentVisitor& visitor) {
  if constexpr (std::is_same_v<T, Tensor>) {
    argument.defined() ? visitor.tensor(argument) : visitor.word("None");
  } else if constexpr (is_instance<T, detail::OwnOperand>) {
    argument.scalar ? visit_argument(*argument.scalar, visitor) : visit_argument(argument.tensor, visitor);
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
  } else if constexpr (std::is_same_v<T, std::nullopt_t>) {
    visitor.word("None");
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

class Deferred : public Object {
 public:
  /// Shows a copy of the arguments to `visitor`. With `results`, then calls the op on that copy and adds the tensors
  /// that it returns, unless by reference.
  virtual void visit(ArgumentVisitor& visitor, std::vector<Tensor>* results) const = 0;
};

template <class Returned, class... Arguments>
class DeferredCall final : public Deferred {
 public:
  explicit DeferredCall(Returned (*function)(Arguments&...), Arguments... arguments)
      : function_(function), arguments_(std::move(arguments)...) {}

  void visit(ArgumentVisitor& visitor, std::vector<Tensor>* results) const override {
    std::apply(
        [&](Arguments... copies) {
          (visit_argument(copies, visitor), ...);
          if (results == nullptr) return;
          if constexpr (std::is_void_v<Returned> || std::is_reference_v<Returned>) {
            function_(copies...);
          } else {
            Returned result = function_(copies...);
            detail::for_each_result(result, [&](Tensor& x) { results->push_back(std::move(x)); });
          }
        },
        arguments_);
  }

 private:
  Returned (*function_)(Arguments&...);
  std::tuple<Arguments...> arguments_;
};

}  // namespace reel
