#include <reel/ops/matmul.h>
#include <reel/ops/precision.h>
#include <reel/ops/transfer.h>
#include <reel/ops/unary.h>
#include <reel/ops/view.h>

#include <algorithm>

namespace reel {
namespace {

// A stack of matrices, each taken as it is or transposed. Carrying the flag spares the rules a view per product.
struct Factor {
  const Tensor& tensor;
  bool transposed = false;

  int64_t rows() const { return tensor.shape()[tensor.dim() - (transposed ? 1 : 2)]; }
  int64_t columns() const { return tensor.shape()[tensor.dim() - (transposed ? 2 : 1)]; }
  Factor flipped() const { return {tensor, !transposed}; }
};

// How BLAS would read the last two axes of `x`, if it can.
std::optional<Matrix> as_matrix(const Tensor& x) {
  const int rank = x.shape().rank();
  if (std::ranges::any_of(x.strides(), [](int64_t stride) { return stride < 0; })) return std::nullopt;
  for (const bool column_major : {false, true}) {
    const int inner = rank - (column_major ? 2 : 1);
    const int outer = rank - (column_major ? 1 : 2);
    const int64_t leading = x.shape()[outer] == 1 ? x.shape()[inner] : x.strides()[outer];
    if ((x.shape()[inner] == 1 || x.strides()[inner] == 1) && leading >= x.shape()[inner]) {
      return Matrix{x.address(), leading, column_major};
    }
  }
  return std::nullopt;
}

// A factor in a dtype and layout that the kernel takes.
class Prepared {
 public:
  Prepared(const Op& op, Factor factor, DType dtype) : tensor_(&factor.tensor) {
    std::optional<Matrix> direct = factor.tensor.dtype() == dtype ? as_matrix(factor.tensor) : std::nullopt;
    if (!direct) {
      copy_ = copy_of(op, factor.tensor, dtype);
      tensor_ = &copy_;
    }
    matrix_ = direct.value_or(Matrix{tensor_->address(), tensor_->shape().back(), false});
    matrix_.column_major = matrix_.column_major != factor.transposed;
  }

  const Matrix& matrix() const { return matrix_; }
  int64_t batch_stride(int axis, int rank) const { return tensor_->impl().layout.broadcast_stride(axis, rank); }

 private:
  const Tensor* tensor_;
  Tensor copy_;
  Matrix matrix_{};
};

void run_product(const Op& op, const Tensor& out, Factor a, Factor b, const Tensor& bias) {
  const Prepared left(op, a, out.dtype());
  const Prepared right(op, b, out.dtype());
  std::optional<Packed> offset;
  if (bias.defined()) offset.emplace(op, bias, out.dtype());
  MatmulCall call;
  call.out = out.address();
  call.a = left.matrix();
  call.b = right.matrix();
  call.bias = offset ? offset->data() : nullptr;
  call.dtype = out.dtype();
  call.m = a.rows();
  call.n = b.columns();
  call.k = a.columns();
  const int rank = out.shape().rank();
  for (int axis = rank - 3; axis >= 0; --axis) {
    call.batch.add_outer(out.shape()[axis],
                         {out.strides()[axis], left.batch_stride(axis, rank), right.batch_stride(axis, rank)});
  }
  op.launch(call);
}

Tensor product(const char* name, Factor a, Factor b, const Tensor& bias = {});

// The gradient `left @ right` of a factor, laid out as the factor's tensor is, so that a leaf need not copy it.
Tensor factor_gradient(const char* name, Factor left, Factor right, bool transposed, bool column_major) {
  const Tensor gradient =
      transposed != column_major ? product(name, right.flipped(), left.flipped()) : product(name, left, right);
  return column_major ? transpose(gradient, -1, -2) : gradient;
}

// How a factor lay, which its gradient needs even when the factor itself is not saved.
struct Orientation {
  bool transposed, column_major;

  explicit Orientation(Factor factor)
      : transposed(factor.transposed), column_major(as_matrix(factor.tensor).value_or(Matrix{}).column_major) {}
};

// a @ b + bias. The inner sizes agree.
Tensor product(const char* name, Factor a, Factor b, const Tensor& bias) {
  Op op(name, a.tensor, b.tensor, bias.defined() ? Operand(bias) : Operand(0));
  const auto batch_of = [](const Tensor& x) {
    Shape batch = x.shape();
    batch.resize(batch.rank() - 2);
    return batch;
  };
  Shape shape = batch_of(a.tensor);
  if (!sizes::broadcast(shape, batch_of(b.tensor))) {
    op.fail<ValueError>("the leading axes of shapes {} and {} do not broadcast", to_string(a.tensor.shape()),
                        to_string(b.tensor.shape()));
  }
  shape.push_back(a.rows());
  shape.push_back(b.columns());

  if (op.is_tracked()) {
    op.record(
        [](Backward& pass, const Operand& x, const Operand& y, Orientation of_x, Orientation of_y) {
          const char* const op_name = pass.node().name();
          if (pass.wants(0)) {
            pass.pass(0, factor_gradient(op_name, {pass.grad()}, {conj(y.tensor()), !of_y.transposed}, of_x.transposed,
                                         of_x.column_major));
          }
          if (pass.wants(1)) {
            pass.pass(1, factor_gradient(op_name, {conj(x.tensor()), !of_x.transposed}, {pass.grad()}, of_y.transposed,
                                         of_y.column_major));
          }
          if (pass.wants(2)) pass.pass(2, pass.last_grad());
        },
        op.saved_for(1, a.tensor), op.saved_for(0, b.tensor), Orientation(a), Orientation(b));
  }

  const DType dtype = a.tensor.dtype();
  Tensor out = op.output(shape, is_inexact(dtype) ? dtype : int64);
  if (a.columns() > 0 && has_data(out)) {
    run_product(op, out, a, b, bias);
  } else if (bias.defined()) {
    copy_elements(out, bias);
  } else {
    fill_elements(out, 0);
  }
  return op.finish(out.dtype() == dtype ? std::move(out) : copy_of(op, out, dtype));
}

// `x` [..., in] times one matrix, as a single product however many leading axes there are.
Tensor apply_matrix(const char* name, const Tensor& x, Factor matrix, const Tensor& bias = {}) {
  if (x.dim() == 2) return product(name, {x}, matrix, bias);
  const int last = x.shape().rank() - 1;
  const Tensor rows = reshape(x, {sizes::product(name, x.shape(), 0, last), x.shape()[last]});
  return reshape(product(name, {rows}, matrix, bias), x.shape().with(last, matrix.columns()));
}

void check_dtypes(const Op& op, const Tensor& a, const Tensor& b) {
  if (a.dtype() != b.dtype()) {
    op.fail<TypeError>("the dtypes {} and {} differ; cast one with to()", name_of(a.dtype()), name_of(b.dtype()));
  }
  op.refuse_dtype_unless(a.dtype() != bool_, bool_);
}

}  // namespace

Tensor matmul(const Tensor& a, const Tensor& b) {
  REEL_DEFER(matmul, a, b);
  if (const autocast::Narrow cast; cast) return matmul(cast(a), cast(b));
  const Op op("matmul", a, b);
  check_dtypes(op, a, b);
  if (a.dim() == 0 || b.dim() == 0 || !sizes::match(a.shape().back(), b.shape()[std::max<int64_t>(b.dim() - 2, 0)])) {
    op.fail<ValueError>(
        "the shapes {} and {} cannot be multiplied: the last size of the first must be the {} of the second",
        to_string(a.shape()), to_string(b.shape()), b.dim() > 1 ? "last but one" : "size");
  }
  if (b.dim() == 1) return squeeze(apply_matrix(op.name(), a, {unsqueeze(b, 1)}), -1);
  if (b.dim() == 2) return apply_matrix(op.name(), a, {b});
  if (a.dim() == 1) return squeeze(product(op.name(), {unsqueeze(a, 0)}, {b}), -2);
  return product(op.name(), {a}, {b});
}

Tensor linear(const Tensor& x, const Tensor& weight, const Tensor& bias) {
  REEL_DEFER(linear, x, weight, bias);
  if (const autocast::Narrow cast; cast) return linear(cast(x), cast(weight), cast(bias));
  const Op op("linear", x, weight, bias.defined() ? bias : weight);
  check_dtypes(op, x, weight);
  if (x.dim() == 0 || weight.dim() != 2 || !sizes::match(x.shape().back(), weight.shape()[1])) {
    op.fail<ValueError>("an input of shape {} does not fit a weight of shape {}, which is [out, in]",
                        to_string(x.shape()), to_string(weight.shape()));
  }
  if (bias.defined()) {
    check_dtypes(op, x, bias);
    if (bias.dim() != 1 || !sizes::match(bias.shape()[0], weight.shape()[0])) {
      op.fail<ValueError>("a bias of shape {} does not fit a weight of shape {}, which is [out, in]",
                          to_string(bias.shape()), to_string(weight.shape()));
    }
  }
  return apply_matrix(op.name(), x, {weight, true}, bias);
}

}  // namespace reel
