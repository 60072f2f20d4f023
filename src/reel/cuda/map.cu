// Sends an elementwise call, or a cast, to the kernels of its compute type.
#include <reel/cuda/formulas.h>
#include <reel/cuda/map.h>

namespace reel::cuda {

int input_count(Formula formula) { return formula == kIdentity ? 1 : traits_of(formula).inputs; }

bool is_packed(const MapCall& call, int operand, int length) {
  const Buffer& buffer = call.operands[operand];
  int64_t strides = 0;
  for (int axis = 1; axis < call.loop.rank; ++axis) strides |= call.loop.strides[axis][operand];
  return call.loop.strides[0][operand] == 1 && (strides & (length - 1)) == 0 &&
         is_aligned(buffer.data, length * size_of(buffer.dtype));
}

bool suits_runs(const MapCall& call, int length) {
  for (int i = input_count(call.formula); i >= 0; --i) {
    const auto& [data, dtype] = call.operands[i];
    if (data != nullptr && (is_complex(dtype) || size_of(dtype) > size_of(call.compute))) return false;
  }
  return (call.loop.rank == 1 || (call.loop.sizes[0] & (length - 1)) == 0) && is_packed(call, 0, length);
}

void map(Context& context, const MapCall& call) {
  switch (call.compute) {
    case uint8: return map_as<uint8_t>(context, call);
    case int32: return map_as<int32_t>(context, call);
    case int64: return map_as<int64_t>(context, call);
    case float32: return map_as<float>(context, call);
    case float64: return map_as<double>(context, call);
    default: return map_as<math::Complex128>(context, call);
  }
}

void cast(Context& context, const CopyCall& call) {
  // Going by way of the wider dtype's compute type gives what `convert` gives directly, and leaves room for packs.
  const DType wider = size_of(call.out.dtype) > size_of(call.in.dtype) ? call.out.dtype : call.in.dtype;
  MapCall identity{kIdentity, compute_dtype(wider), call.in_place, {call.out, call.in}, {}, {}};
  for (int axis = 0; axis < call.loop.rank; ++axis) {
    identity.loop.add_outer(call.loop.sizes[axis], {call.loop.strides[axis][0], call.loop.strides[axis][1]});
  }
  map(context, identity);
}

}  // namespace reel::cuda
