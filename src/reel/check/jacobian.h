// A function of tensors near one point, seen as a map between vectors of real numbers.
//
// Counting a complex number as its two parts gives PyTorch's convention for complex gradients with no special case.
#pragma once
#include <reel/check/numbers.h>

#include <functional>

namespace reel::check {

using Function = std::function<Tensors(const Tensors&)>;

/// Ends a check. It never leaves `gradcheck`.
struct Failure {
  std::string message;
};

/// A central difference.
struct Slope {
  Numbers direction;  ///< How the inputs moved per unit of step, once rounded to their dtype.
  Numbers change;     ///< How the outputs did.
  Numbers bend;       ///< How far either one-sided difference is from `change`.
  Numbers magnitude;  ///< The outputs' size per unit of step, which bounds the rounding error of `change`.
};

class Jacobian {
 public:
  /// Runs `function` on tracked aliases of the floating or complex `inputs`.
  Jacobian(Function function, const Tensors& inputs);

  const Tensors& inputs() const { return inputs_; }
  const Tensors& outputs() const { return outputs_; }
  size_t rows() const { return values_.size(); }
  size_t columns() const { return point_.size(); }

  /// Fails if another run of the function gives other values, which would pass for kinks.
  void check_repeatable() const;
  /// The weighted sum of the rows, from the tape.
  Numbers pull_back(const Numbers& weights) const;
  /// The weighted sum of the columns, from two more runs of the function.
  Slope push_forward(const Numbers& direction, double step) const;

 private:
  Function function_;
  Tensors inputs_;
  Tensors outputs_;
  Numbers point_;
  Numbers values_;
};

/// The gradients of `inputs`, given a seed for each output. An output that is not tracked adds nothing.
Tensors gradients(const Tensors& outputs, const Tensors& seeds, const Tensors& inputs, bool create_graph);

}  // namespace reel::check
