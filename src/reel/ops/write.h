// Writes in place. Programs call them as methods of Tensor.
#pragma once
#include <reel/ops/op.h>

namespace reel {

/// Throws unless `target` may be written to now.
void check_writable(const char* name, const Tensor& target);

/// The tensor whose node a write to `x` replaces: its base, or itself.
inline Tensor base_of(const Tensor& x) {
  return x.impl().base ? Tensor(Ref<TensorImpl>::share(x.impl().base.get())) : x;
}

/// Ends a write to `target`, whose base is the first input of `op` if that is tracked.
void finish_write(Op& op, const Tensor& target);

/// Broadcasts and converts `value` into `target`, from any device.
void assign(const char* name, const Tensor& target, const Operand& value);

/// target = compute(target, other), where `formula` is that of the op `compute`.
void assign_combined(const char* name, const Tensor& target, const Operand& other, Formula formula,
                     Tensor (*compute)(const Operand&, const Operand&));

}  // namespace reel
