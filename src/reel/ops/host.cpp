#include <reel/ops/host.h>
#include <reel/ops/transfer.h>

namespace reel {

Tensor from_data(const void* data, int64_t count, DType dtype, const Shape& shape, Device device) {
  const Op op("from_vector", device);
  Tensor out = op.output(infer_shape(op.name(), shape, count), dtype);
  if (has_data(out)) upload(device, out.address(), data, count * size_of(dtype));
  return out;
}

void to_data(const Tensor& x, void* data, DType dtype) {
  const Op op("to_vector", x);
  download(x.device(), data, Packed(op, x, dtype).data(), x.numel() * size_of(dtype));
}

void detail::note_list_size(Shape& shape, int axis, size_t size) {
  if (axis == shape.rank()) shape.push_back(static_cast<int64_t>(size));
  if (shape[axis] != static_cast<int64_t>(size)) {
    fail<ValueError>("tensor", "the lists along axis {} have both {} and {} entries", axis, shape[axis], size);
  }
}

}  // namespace reel
