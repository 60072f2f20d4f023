// Ops with a gradient rule of the user's own.
#pragma once
#include <reel/core/tensor.h>

#include <functional>
#include <memory>
#include <tuple>
#include <typeinfo>
#include <vector>

namespace REEL_PUBLIC reel {

/// What `forward` and `backward` of a `Function` may call.
class FunctionContext {
 public:
  FunctionContext(const FunctionContext&) = delete;
  FunctionContext& operator=(const FunctionContext&) = delete;
  virtual ~FunctionContext() = default;

 protected:
  using Tensors = std::vector<Tensor>;

  FunctionContext() = default;

  /// In `forward`: keeps tensors, which are checked for later writes and freed by backward. Inputs and results that are
  /// saved so can be differentiated again.
  void save_for_backward(const Tensors& tensors) { to_save_.insert(to_save_.end(), tensors.begin(), tensors.end()); }
  /// In `backward`: one of those, counted from 0.
  Tensor saved(size_t index) const;
  /// Whether the gradient of a tensor argument is wanted. Only tensors are counted.
  bool needs_input_grad(size_t input) const;

  /// The name of a type, as an op's.
  static const char* name_of(const std::type_info& type);
  static Tensors call(const char* name, std::unique_ptr<FunctionContext> context, const Tensors& inputs,
                      const std::function<Tensors()>& forward);

  using Sizes = std::vector<int64_t>;
  using Again = std::function<Tensors(const Tensors&, const Sizes&)>;
  /// Whether the call is to be recorded in a Program, which makes it `again` with the inputs' values.
  static bool is_deferred(const Tensors& inputs);
  static Tensors record(const char* name, const Tensors& inputs, const Sizes& sizes, const Again& again);

 private:
  friend class FunctionNode;

  virtual Tensors pull_back(const Tensors& gradients) = 0;

  const char* name_ = nullptr;
  Tensors to_save_;
  Tensors saved_;
  std::vector<bool> wanted_;
};

/// The base of an op with its own gradient:
///
///   struct Cube : Function<Cube> {
///     Tensor forward(const Tensor& x) { save_for_backward({x}); return x * x * x; }
///     Tensor backward(const Tensor& grad) { return 3 * square(saved(0)) * grad; }
///   };
///   Tensor y = Cube::apply(x);
///
/// Each call has an object of its own, whose members carry plain values from `forward` to `backward`. Nothing is
/// recorded in `forward`, which takes any arguments and returns a Tensor or a std::vector<Tensor>. `backward` takes the
/// same type, and returns a gradient for each tensor among the arguments: an empty handle stands for zeros.
template <class Derived>
class Function : public FunctionContext {
 public:
  template <class... Arguments>
  static auto apply(const Arguments&... arguments) {
    static const char* const name = name_of(typeid(Derived));
    auto context = std::make_unique<Derived>();
    Derived& self = *context;
    Tensors inputs;
    (for_each_tensor(arguments, [&](const Tensor& x) { inputs.push_back(x); }), ...);
    Tensors results = is_deferred(inputs)
                          ? record(name, inputs, sizes_among(arguments...), with_other_tensors(arguments...))
                          : call(name, std::move(context), inputs, [&] { return as_list(self.forward(arguments...)); });
    constexpr bool kHasOneResult = std::is_convertible_v<decltype(self.forward(arguments...)), Tensor>;
    static_assert(kHasOneResult == requires { self.backward(results[0]); }, "backward must take what forward returns");
    if constexpr (kHasOneResult) {
      return std::move(results[0]);
    } else {
      return results;
    }
  }

 private:
  template <class T, class Visit>
  static void for_each_tensor(T& argument, const Visit& visit) {
    if constexpr (std::is_base_of_v<Tensor, T>) {
      visit(argument);
    } else if constexpr (std::is_same_v<const T, const std::optional<Tensor>>) {
      Tensor none;
      visit(argument ? *argument : none);
    } else if constexpr (requires { static_cast<const Tensor&>(*argument.begin()); }) {
      for (auto& x : argument) visit(x);
    }
  }

  // Any of these may be a symbol.
  template <class T, class Visit>
  static void for_each_size(T& argument, const Visit& visit) {
    if constexpr (std::is_same_v<const T, const int64_t>) {
      visit(argument);
    } else if constexpr (std::is_same_v<const T, const Sizes>) {
      for (auto& size : argument) visit(size);
    } else if constexpr (std::is_same_v<const T, const Shape>) {
      Shape shape = argument;
      for (int axis = 0; axis < shape.rank(); ++axis) visit(shape[axis]);
      if constexpr (!std::is_const_v<T>) argument = shape;
    }
  }

  template <class... Arguments>
  static Sizes sizes_among(const Arguments&... arguments) {
    Sizes all;
    (for_each_size(arguments, [&](int64_t size) { all.push_back(size); }), ...);
    return all;
  }

  // A value that owns what it holds, as far as can be told: a span or a list in braces does not.
  template <class T>
  static constexpr bool kCanKeep = std::is_copy_constructible_v<std::decay_t<T>> &&
                                   !(std::is_trivially_copyable_v<T> && requires(T x) { (*x.begin()).defined(); });

  // This call, to be made later on other tensors. Empty if an argument cannot be kept.
  template <class... Arguments>
  static Again with_other_tensors(const Arguments&... arguments) {
    if constexpr ((kCanKeep<Arguments> && ...)) {
      return [kept = std::make_tuple(arguments...)](const Tensors& values, const Sizes& sizes) {
        return std::apply(
            [next = values.begin(), next_size = sizes.begin()](auto... copies) mutable {
              (for_each_tensor(copies, [&](Tensor& x) { x = *next++; }), ...);
              (for_each_size(copies, [&](int64_t& size) { size = *next_size++; }), ...);
              return as_list(apply(copies...));
            },
            kept);
      };
    } else {
      return {};
    }
  }

  static Tensors as_list(Tensors tensors) { return tensors; }
  static Tensors as_list(Tensor tensor) {
    Tensors list;
    list.push_back(std::move(tensor));
    return list;
  }

  Tensors pull_back(const Tensors& gradients) final {
    auto& self = static_cast<Derived&>(*this);
    if constexpr (requires { self.backward(gradients[0]); }) {
      return as_list(self.backward(gradients.at(0)));
    } else {
      return as_list(self.backward(gradients));
    }
  }
};

}  // namespace reel
