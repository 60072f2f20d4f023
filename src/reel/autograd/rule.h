// A node made of a gradient rule and its arguments.
#pragma once
#include <reel/autograd/engine.h>
#include <reel/autograd/saved.h>

#include <tuple>
#include <type_traits>

namespace reel {

/// Stands for the op's own result among the arguments of a rule, which receives it as a Tensor.
struct Result {};

namespace detail {

// How an argument is kept. Anything that is not a tensor is copied.
template <class T>
struct Kept {
  T value;

  explicit Kept(const T& argument) : value(argument) {}
  const T& get(Node& /*owner*/) const { return value; }
  void keep_result(const Tensor& /*result*/) {}
  void release() noexcept {}
};

template <>
struct Kept<Tensor> : SavedTensor {
  using SavedTensor::SavedTensor;
  void keep_result(const Tensor& /*result*/) {}
};

template <>
struct Kept<Operand> : Kept<Tensor> {
  Scalar scalar;

  explicit Kept(const Operand& operand) : scalar(operand.is_tensor() ? Scalar(0) : operand.scalar()) {
    if (operand.is_tensor()) static_cast<SavedTensor&>(*this) = SavedTensor(operand.tensor());
  }
  Operand get(Node& owner) const {
    const Tensor& tensor = SavedTensor::get(owner);
    return tensor.defined() ? Operand(tensor) : Operand(scalar);
  }
};

template <>
struct Kept<Input> : Kept<Tensor> {
  explicit Kept(const Input& input) : Kept<Tensor>(input.tensor()) {}
};

// Saved before the result has its node, which would be a cycle, and given that node only to differentiate a rule.
template <>
struct Kept<Result> : SavedTensor {
  explicit Kept(Result /*tag*/) {}
  void keep_result(const Tensor& result) { static_cast<SavedTensor&>(*this) = SavedTensor(result); }
  Tensor get(Node& owner) const {
    if (!is_recording) return SavedTensor::get(owner);
    Tensor result = make_alias(SavedTensor::get(owner));
    result.impl().tracking.node = Ref<Node>::share(&owner);
    return result;
  }
};

}  // namespace detail

/// A node that may want its op's result.
class RecordedNode : public Node {
 public:
  using Node::Node;
  virtual void keep_result(const Tensor& /*result*/) {}
};

/// Calls `Rule{}(pass, arguments...)`.
template <class Rule, class... Arguments>
class RuleNode final : public RecordedNode {
  static_assert(std::is_empty_v<Rule>,
                "A rule must not capture: a captured result leaks, and a captured input skips the version check");

 public:
  RuleNode(const char* name, size_t input_count, const Arguments&... arguments)
      : RecordedNode(name, input_count), kept_(arguments...) {}

  void backward(Backward& pass) override {
    std::apply([&](auto&... kept) { Rule{}(pass, kept.get(*this)...); }, kept_);
  }
  void keep_result(const Tensor& result) override {
    std::apply([&](auto&... kept) { (kept.keep_result(result), ...); }, kept_);
  }
  void release_saved() noexcept override {
    std::apply([](auto&... kept) { (kept.release(), ...); }, kept_);
  }

 private:
  std::tuple<detail::Kept<Arguments>...> kept_;
};

}  // namespace reel
