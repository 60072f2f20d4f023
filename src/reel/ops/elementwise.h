// Promotion, broadcasting and the donation of temporaries, for every op that applies a formula.
#pragma once
#include <reel/core/constant.h>
#include <reel/ops/transfer.h>

namespace reel {

/// The dtype for operands of different dtypes, by PyTorch's rule: a 0-D tensor, and even more so a number, matters
/// only if it is of a higher category.
DType mixed_dtype(std::span<const Operand* const> operands);

template <class... Rest>
DType common_dtype(const Operand& first, const Rest&... rest) {
  const DType dtype = first.dtype();
  const auto agrees = [&](const Operand& other) {
    return other.dtype() == dtype ||
           (first.is_tensor() && !other.is_tensor() && category(other.dtype()) <= category(dtype));
  };
  const bool is_plain = first.is_tensor() && (agrees(rest) && ...);
  return is_plain ? dtype : mixed_dtype(std::array<const Operand*, 1 + sizeof...(Rest)>{&first, &rest...});
}

/// float32 in place of bools and integers.
constexpr DType inexact(DType dtype) { return is_inexact(dtype) ? dtype : float32; }

template <size_t N>
using Operands = std::array<const Operand*, N>;

/// The formula on the operands, taken as `dtype`, stored as `result`. Finishes the op.
template <size_t N>
Tensor apply_formula(Op& op, Formula formula, DType dtype, DType result, const Operands<N>& operands);

/// Writes the formula's values to `out`, to which the operands broadcast. Records nothing.
template <size_t N>
void write_formula(const Op& op, Formula formula, DType dtype, const Tensor& out, const Operands<N>& operands,
                   Target target);

/// `apply_formula` with the usual result: bool for a predicate, else `dtype`.
template <class... Inputs>
Tensor elementwise(Op& op, Formula formula, DType dtype, const Inputs&... operands) {
  const DType result = traits_of(formula).is_predicate() ? bool_ : dtype;
  return apply_formula<sizeof...(Inputs)>(op, formula, dtype, result, {&static_cast<const Operand&>(operands)...});
}

/// gradient * conj(slope): the chain rule for a holomorphic function, in PyTorch's convention.
Tensor chain(const Operand& gradient, const Operand& slope);

/// exp(x - total), and 0 where x is -inf: the derivative of a logarithm of a sum of exponentials.
Tensor exp_share(const Operand& x, const Operand& total);

}  // namespace reel
