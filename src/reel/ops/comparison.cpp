#include <reel/ops/comparison.h>
#include <reel/ops/elementwise.h>
#include <reel/ops/reduction.h>

namespace reel {
namespace {

// Which operand the formula gets first.
enum class First : bool { a, b };

Tensor compare(const char* name, Formula formula, const Operand& a, const Operand& b, First first = First::a) {
  REEL_DEFER(compare, name, formula, a, b, first);
  Op op(name, a, b);
  const DType dtype = common_dtype(a, b);
  // Kernels compare 16-bit floats as float32, so a tensor that promotion narrows must be rounded first.
  const auto rounded = [&](const Operand& operand, Tensor& copy) -> Operand {
    if (!operand.is_tensor() || operand.dtype() == dtype || dtype == compute_dtype(dtype) || !is_inexact(dtype))
      return operand;
    return copy = copy_of(op, operand.tensor(), dtype);
  };
  Tensor copy_of_a;
  Tensor copy_of_b;
  const Operand x = rounded(a, copy_of_a);
  const Operand y = rounded(b, copy_of_b);
  return first == First::b ? elementwise(op, formula, dtype, y, x) : elementwise(op, formula, dtype, x, y);
}

Tensor classify(const char* name, Formula formula, const Input& x) {
  REEL_DEFER(classify, name, formula, x);
  Op op(name, x);
  return elementwise(op, formula, inexact(x.dtype()), x);
}

Tensor bitwise(const char* name, Formula formula, const Operand& a, const Operand& b) {
  REEL_DEFER(bitwise, name, formula, a, b);
  Op op(name, a, b);
  return elementwise(op, formula, common_dtype(a, b), a, b);
}

Tensor logical(const char* name, Formula formula, const Tensor& a, const Tensor& b) {
  REEL_DEFER(logical, name, formula, a, b);
  if (!a.defined() || !b.defined()) Tensor::throw_empty(name);
  return bitwise(name, formula, a.to(bool_), b.to(bool_));
}

}  // namespace

Tensor eq(const Operand& a, const Operand& b) { return compare("eq", Formula::equal, a, b); }
Tensor ne(const Operand& a, const Operand& b) { return compare("ne", Formula::not_equal, a, b); }
Tensor lt(const Operand& a, const Operand& b) { return compare("lt", Formula::less, a, b); }
Tensor le(const Operand& a, const Operand& b) { return compare("le", Formula::less_equal, a, b); }
Tensor gt(const Operand& a, const Operand& b) { return compare("gt", Formula::less, a, b, First::b); }
Tensor ge(const Operand& a, const Operand& b) { return compare("ge", Formula::less_equal, a, b, First::b); }

Tensor isnan(const Input& x) { return classify("isnan", Formula::isnan, x); }
Tensor isinf(const Input& x) { return classify("isinf", Formula::isinf, x); }
Tensor isfinite(const Input& x) { return classify("isfinite", Formula::isfinite, x); }

Tensor logical_and(const Tensor& a, const Tensor& b) { return logical("logical_and", Formula::bitwise_and, a, b); }
Tensor logical_or(const Tensor& a, const Tensor& b) { return logical("logical_or", Formula::bitwise_or, a, b); }
Tensor logical_xor(const Tensor& a, const Tensor& b) { return logical("logical_xor", Formula::bitwise_xor, a, b); }
Tensor logical_not(const Tensor& x) { return compare("logical_not", Formula::equal, x, false); }

Tensor bitwise_and(const Operand& a, const Operand& b) { return bitwise("bitwise_and", Formula::bitwise_and, a, b); }
Tensor bitwise_or(const Operand& a, const Operand& b) { return bitwise("bitwise_or", Formula::bitwise_or, a, b); }
Tensor bitwise_xor(const Operand& a, const Operand& b) { return bitwise("bitwise_xor", Formula::bitwise_xor, a, b); }

Tensor bitwise_not(const Input& x) {
  REEL_DEFER(bitwise_not, x);
  Op op("bitwise_not", x);
  if (x.dtype() == bool_) return elementwise(op, Formula::bitwise_xor, bool_, x, Operand(true));
  return elementwise(op, Formula::bitwise_not, x.dtype(), x);
}

bool equal(const Tensor& a, const Tensor& b) {
  const Op op("equal", a, b);
  return a.shape() == b.shape() && all(a == b).item<bool>();
}

}  // namespace reel
