#include <dlpack/dlpack.h>
#include <reel/io/dlpack.h>
#include <reel/ops/borrow.h>
#include <reel/ops/op.h>

#include <memory>

namespace reel {
namespace {

constexpr uint8_t kBoolCode = 6;  // kDLBool, which DLPack names only from 0.8 on.

DLDataType type_of(DType dtype) {
  const auto with_code = [&](int code) {
    return DLDataType{static_cast<uint8_t>(code), static_cast<uint8_t>(8 * size_of(dtype)), 1};
  };
  if (dtype == bool_) return with_code(kBoolCode);
  if (is_integer(dtype)) return with_code(dtype == uint8 ? kDLUInt : kDLInt);
  if (is_floating(dtype)) return with_code(dtype == bfloat16 ? kDLBfloat : kDLFloat);
  return with_code(kDLComplex);
}

DType dtype_from(const char* op, DLDataType type) {
  for (int index = 0; index < kDTypeCount; ++index) {
    const DLDataType own = type_of(static_cast<DType>(index));
    if (own.code == type.code && own.bits == type.bits && own.lanes == type.lanes) return static_cast<DType>(index);
  }
  if (type.code == kDLUInt && type.lanes == 1) {
    fail<TypeError>(op, "Reel has no uint{}; convert it to a signed type first", type.bits);
  }
  fail<TypeError>(op, "Reel has no dtype of code {}, {} bits and {} lanes", type.code, type.bits, type.lanes);
}

Device device_from(const char* op, const DLDevice& device) {
  switch (device.device_type) {
    case kDLCPU:
    case kDLCUDAHost: return Device::cpu();
    case kDLCUDA:
    case kDLCUDAManaged: return Device::cuda(device.device_id);
    default: fail<ValueError>(op, "the device type {} is neither the CPU nor CUDA", int{device.device_type});
  }
}

struct Export {
  Tensor memory;
  Shape shape;
  Strides strides;
  DLManagedTensor managed{};  // NOLINT(bugprone-invalid-enum-default-initialization): it is set before use.
};

void delete_export(DLManagedTensor* managed) {
  const std::unique_ptr<Export> owned(static_cast<Export*>(managed->manager_ctx));
  // Reel reuses a freed block at once, while the consumer's kernels may still be queued.
  backend_of(owned->memory.device()).wait();
}

}  // namespace

DLManagedTensor* to_dlpack(const Tensor& x) {
  const Op op("to_dlpack", x);
  auto exported = std::make_unique<Export>(Export{make_alias(x), x.shape(), Layout::row_major(x.shape()).strides});
  for (int axis = 0; axis < x.dim() && x.numel() > 0; ++axis) {
    if (x.shape()[axis] == 1) continue;
    exported->strides[axis] = x.strides()[axis];
    if (x.strides()[axis] < 0) {
      op.fail<ValueError>("consumers refuse negative strides, such as {}; pass x.contiguous()", to_string(x.strides()));
    }
  }
  backend_of(x.device()).synchronize();

  DLTensor& view = exported->managed.dl_tensor;
  view.data = x.data_ptr();
  view.device = x.device().is_cpu() ? DLDevice{kDLCPU, 0} : DLDevice{kDLCUDA, x.device().index()};
  view.ndim = static_cast<int>(x.dim());
  view.dtype = type_of(x.dtype());
  view.shape = &exported->shape[0];
  view.strides = &exported->strides[0];
  exported->managed.manager_ctx = exported.get();
  exported->managed.deleter = delete_export;
  return &exported.release()->managed;
}

Tensor from_dlpack(DLManagedTensor* managed) {
  const char* const op = "from_dlpack";
  if (managed == nullptr) fail<ValueError>(op, "the pointer is null");
  const DLTensor& view = managed->dl_tensor;
  if (view.ndim < 0 || view.ndim > kMaxRank) fail<ValueError>(op, "{} axes are not from 0 to {}", view.ndim, kMaxRank);
  if (view.ndim > 0 && view.shape == nullptr) fail<ValueError>(op, "the shape of {} axes is null", view.ndim);

  Shape shape;
  BorrowOptions options{.device = device_from(op, view.device)};
  for (int axis = 0; axis < view.ndim; ++axis) {
    shape.push_back(view.shape[axis]);
    if (view.strides != nullptr) options.strides.push_back(view.strides[axis]);
  }
  if (managed->deleter != nullptr) options.release = [managed] { managed->deleter(managed); };
  void* const data = view.data == nullptr ? nullptr : static_cast<char*>(view.data) + view.byte_offset;
  return detail::borrow_as(op, data, std::nullopt, shape, dtype_from(op, view.dtype), std::move(options));
}

}  // namespace reel
