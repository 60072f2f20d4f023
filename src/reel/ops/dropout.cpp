#include <reel/core/norm_calls.h>
#include <reel/ops/draw.h>
#include <reel/ops/dropout.h>
#include <reel/ops/transfer.h>

namespace reel {
namespace {

// Linear in `x`, and its own gradient. The draw stands for the mask, so nothing else is saved.
Tensor drop(const Input& x, double p, Draw draw) {
  Op op("dropout", x.tensor());
  op.record([](Backward& pass, double chance, Draw same) { pass.pass(0, drop(pass.last_grad(), chance, same)); }, p,
            draw);
  const Tensor& values = x.tensor();
  Tensor out;
  const void* in = buffer_of(values).data;
  if (!values.is_contiguous()) {
    out = copy_of(op, values, values.dtype());
    in = out.address();
  } else if (x.temporary() != nullptr && claim(*x.temporary())) {
    out = reuse(*x.temporary());
  } else {
    out = op.output(values.shape(), values.dtype());
  }
  if (has_data(out))
    op.launch(DropoutCall{out.address(), in, out.dtype(), out.numel(), p, p < 1 ? 1 / (1 - p) : 0, draw});
  return op.finish(std::move(out));
}

}  // namespace

Tensor dropout(const Input& x, double p, bool training) {
  constexpr const char* kName = "dropout";
  if (!x.tensor().defined()) Tensor::throw_empty(kName);
  if (!is_floating(x.dtype())) fail<TypeError>(kName, "not defined for {}; cast it to a float", name_of(x.dtype()));
  if (!(p >= 0 && p <= 1)) fail<ValueError>(kName, "p is {}, not between 0 and 1", p);
  if (!training || p == 0) return x.temporary() != nullptr ? Tensor(std::move(*x.temporary())) : x.tensor();
  REEL_DEFER(dropout, x, p, training);
  return drop(x, p, next_draw());
}

}  // namespace reel
