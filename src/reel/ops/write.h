// Writes in place. Programs call them as methods of Tensor.
#pragma once
#include <reel/core/formula.h>
#include <reel/core/tensor.h>

namespace reel {

/// Broadcasts and converts `value` into `target`, from any device.
void assign(const char* name, const Tensor& target, const Operand& value);

/// target = compute(target, other), where `formula` is that of the op `compute`.
void assign_combined(const char* name, const Tensor& target, const Operand& other, Formula formula,
                     Tensor (*compute)(const Operand&, const Operand&));

}  // namespace reel
