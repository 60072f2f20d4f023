#include <reel/ops/join.h>
#include <reel/ops/transfer.h>
#include <reel/ops/view.h>

namespace reel {
namespace {

// Checks that the shapes agree, except along `free_axis`, and returns the promoted dtype.
DType check_joinable(const Op& op, const std::vector<Tensor>& tensors, int free_axis) {
  const Shape& first = tensors[0].shape();
  DType dtype = bool_;
  for (size_t i = 0; i < tensors.size(); ++i) {
    const Shape& shape = tensors[i].shape();
    bool agrees = shape.rank() == first.rank();
    for (int axis = 0; agrees && axis < shape.rank(); ++axis)
      agrees = axis == free_axis || sizes::match(shape[axis], first[axis]);
    if (!agrees)
      op.fail<ValueError>("tensor {} has shape {}, but the first has {}", i, to_string(shape), to_string(first));
    dtype = promote(dtype, tensors[i].dtype());
  }
  return dtype;
}

}  // namespace

Tensor cat(const std::vector<Tensor>& tensors, Axis axis) {
  REEL_DEFER(cat, tensors, axis);
  Op op("cat", tensors);
  if (tensors.empty()) op.fail<ValueError>("there are no tensors to join");
  if (tensors[0].dim() == 0) op.fail<ValueError>("0-D tensors have no axis to join along; use stack");
  const int along = op.axis(axis, tensors[0].dim());
  const DType dtype = check_joinable(op, tensors, along);
  std::vector<int64_t> starts{0};
  starts.reserve(tensors.size() + 1);
  for (const Tensor& part : tensors) starts.push_back(sizes::add(op.name(), starts.back(), part.shape()[along]));

  op.record(
      [](Backward& pass, int joined, const std::vector<int64_t>& cuts) {
        for (size_t i = 0; i + 1 < cuts.size(); ++i) {
          if (pass.wants(i)) pass.pass(i, slice(pass.grad(), joined, cuts[i], cuts[i + 1]));
        }
      },
      along, starts);
  Tensor out = op.output(tensors[0].shape().with(along, starts.back()), dtype);
  for (size_t i = 0; has_data(out) && i < tensors.size(); ++i) {
    const auto part = [&] { return out.impl().layout.sliced(along, starts[i], starts[i + 1] - starts[i]); };
    copy_elements(make_view(out, part), tensors[i]);
  }
  return op.finish(std::move(out));
}

Tensor stack(const std::vector<Tensor>& tensors, Axis axis) {
  REEL_DEFER(stack, tensors, axis);
  Op op("stack", tensors);
  if (tensors.empty()) op.fail<ValueError>("there are no tensors to join");
  const int along = op.axis(axis, tensors[0].dim() + 1);
  const DType dtype = check_joinable(op, tensors, -1);
  op.record(
      [](Backward& pass, int joined) {
        for (int64_t i = 0; i < pass.grad().size(joined); ++i) {
          if (pass.wants(i)) pass.pass(i, select(pass.grad(), joined, i));
        }
      },
      along);
  Tensor out = op.output(tensors[0].shape().with_new(along, std::ssize(tensors)), dtype);
  for (int64_t i = 0; i < std::ssize(tensors); ++i) {
    copy_elements(make_view(out, [&] { return out.impl().layout.selected(along, i); }), tensors[i]);
  }
  return op.finish(std::move(out));
}

std::vector<Tensor> split(const Tensor& x, int64_t size, Axis axis) {
  REEL_DEFER(split, x, size, axis);
  const Op op("split", x);
  const int64_t total = op.known(x.shape()[op.axis(axis, x.dim())], "the number of parts");
  if (op.known(size, "the number of parts") < (total == 0 ? 0 : 1))
    op.fail<ValueError>("the size {} is not positive", size);
  std::vector<Tensor> parts;
  int64_t start = 0;
  do {
    parts.push_back(narrow(x, axis, start, std::min(size, total - start)));
    start += parts.back().size(axis);
  } while (start < total);
  return parts;
}

std::vector<Tensor> split(const Tensor& x, const std::vector<int64_t>& sizes, Axis axis) {
  REEL_DEFER(split, x, sizes, axis);
  const Op op("split", x);
  const int along = op.axis(axis, x.dim());
  int64_t total = 0;
  for (const int64_t size : sizes) {
    op.refuse_negative("size", size);
    total = sizes::add(op.name(), total, size);
  }
  if (!sizes::match(total, x.shape()[along])) {
    op.fail<ValueError>("the sizes add up to {}, but axis {} has size {}", sizes::text(total), along,
                        sizes::text(x.shape()[along]));
  }
  std::vector<Tensor> parts;
  parts.reserve(sizes.size());
  int64_t start = 0;
  for (const int64_t size : sizes)
    parts.push_back(narrow(x, axis, std::exchange(start, sizes::add(op.name(), start, size)), size));
  return parts;
}

std::vector<Tensor> unbind(const Tensor& x, Axis axis) {
  REEL_DEFER(unbind, x, axis);
  const Op op("unbind", x);
  std::vector<Tensor> parts(op.known(x.shape()[op.axis(axis, x.dim())], "the number of parts"));
  for (int64_t i = 0; i < std::ssize(parts); ++i) parts[i] = select(x, axis, i);
  return parts;
}

}  // namespace reel
