#include <reel/ops/elementwise.h>

#include <optional>

namespace reel {
namespace {

using MaybeDType = std::optional<DType>;

// The dtype of a group that takes precedence, combined with that of a lesser one.
MaybeDType outrank(MaybeDType higher, MaybeDType lower) {
  if (!higher || !lower) return higher ? higher : lower;
  if (category(*lower) <= category(*higher)) return higher;
  return is_floating(*higher) ? promote(*higher, complex64) : *lower;
}

[[noreturn]] void throw_not_broadcastable(const Op& op, std::span<const Operand* const> operands) {
  std::string shapes;
  for (const Operand* operand : operands) {
    if (operand->is_tensor()) shapes += (shapes.empty() ? "" : " and ") + to_string(operand->tensor().shape());
  }
  op.fail<ValueError>("the shapes {} do not broadcast", shapes);
}

Constant constant_for(const Op& op, const Operand& operand, Formula formula, DType dtype) {
  const Scalar value = operand.is_tensor() ? to_scalar(operand.tensor().address(), operand.dtype()) : operand.scalar();
  if (!is_inexact(dtype) && !operand.is_tensor()) check_fits(op.name(), value, dtype);
  if (!traits_of(formula).is_predicate()) return to_constant(value, compute_dtype(dtype));
  // A 16-bit 0.1 equals the number 0.1 only if that is rounded too.
  const Constant rounded = to_constant(value, dtype);
  return to_constant(to_scalar(&rounded, dtype), compute_dtype(dtype));
}

// A result keeps the order in memory that its full-sized inputs agree on, so that transposed inputs stream.
template <size_t N>
Tensor allocate_result(const Op& op, const Shape& shape, DType dtype, const Operands<N>& operands) {
  const Layout* model = nullptr;
  for (const Operand* operand : operands) {
    if (!operand->is_tensor() || operand->tensor().shape() != shape) continue;
    if (operand->tensor().is_contiguous()) return op.output(shape, dtype);
    if (model == nullptr && operand->tensor().impl().layout.is_dense()) model = &operand->tensor().impl().layout;
  }
  return model != nullptr ? allocate_strided(*model, dtype, op.device()) : op.output(shape, dtype);
}

}  // namespace

DType mixed_dtype(std::span<const Operand* const> operands) {
  MaybeDType arrays;
  MaybeDType zero_dimensional;
  MaybeDType numbers;
  for (const Operand* operand : operands) {
    MaybeDType& group = !operand->is_tensor() ? numbers : operand->tensor().dim() == 0 ? zero_dimensional : arrays;
    group = promote(group.value_or(bool_), operand->dtype());
  }
  return outrank(arrays, outrank(zero_dimensional, numbers)).value_or(bool_);
}

template <size_t N>
void write_formula(const Op& op, Formula formula, DType dtype, const Tensor& out, const Operands<N>& operands,
                   Target target) {
  op.refuse_dtype_unless(traits_of(formula).takes(dtype), dtype);
  const TensorImpl& result = out.impl();
  MapCall call;
  call.formula = formula;
  call.compute = compute_dtype(dtype);
  call.in_place = target == Target::existing;
  call.operands = {Buffer{result.data, result.dtype}};
  call.constants = {};

  std::array<const TensorImpl*, MapCall::kMaxInputs> inputs{};
  bool is_flat = result.is_contiguous;
  for (size_t i = 0; i < N; ++i) {
    if (operands[i]->is_tensor() && (operands[i]->tensor().device() == result.device || in_shape_pass())) {
      const TensorImpl& input = operands[i]->tensor().impl();
      inputs[i] = &input;
      call.operands[i + 1] = {input.data, input.dtype};
      is_flat = is_flat && input.is_contiguous && input.numel == result.numel;
    } else {
      call.operands[i + 1].dtype = call.compute;
      call.constants[i + 1] = constant_for(op, *operands[i], formula, dtype);
    }
  }
  if (!has_data(out)) return;
  if (is_flat) {
    call.loop.count = call.loop.sizes[0] = result.numel;
    call.loop.strides[0] = {1, inputs[0] != nullptr, inputs[1] != nullptr, inputs[2] != nullptr};
  } else {
    loop_over(call.loop, result, inputs);
  }
  op.launch(call);
}

template <size_t N>
Tensor apply_formula(Op& op, Formula formula, DType dtype, DType result, const Operands<N>& operands) {
  Shape broadcast;
  const Shape* shape = &broadcast;
  for (const Operand* operand : operands) {
    if (!operand->is_tensor()) continue;
    const Shape& own = operand->tensor().shape();
    if (shape->empty()) {
      shape = &own;
    } else if (own != *shape) {
      broadcast = *shape;
      shape = &broadcast;
      if (!sizes::broadcast(broadcast, own)) throw_not_broadcastable(op, operands);
    }
  }

  for (const Operand* operand : operands) {
    Tensor* const spare = operand->temporary();
    if (spare != nullptr && spare->dtype() == result && spare->device() == op.device() && spare->shape() == *shape &&
        claim(*spare)) {
      write_formula(op, formula, dtype, *spare, operands, Target::fresh);
      return op.finish(reuse(*spare));
    }
  }
  Tensor out = allocate_result(op, *shape, result, operands);
  write_formula(op, formula, dtype, out, operands, Target::fresh);
  return op.finish(std::move(out));
}

template Tensor apply_formula(Op&, Formula, DType, DType, const Operands<1>&);
template Tensor apply_formula(Op&, Formula, DType, DType, const Operands<2>&);
template Tensor apply_formula(Op&, Formula, DType, DType, const Operands<3>&);
template void write_formula(const Op&, Formula, DType, const Tensor&, const Operands<2>&, Target);
template void write_formula(const Op&, Formula, DType, const Tensor&, const Operands<3>&, Target);

}  // namespace reel
