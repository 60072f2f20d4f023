#include <reel/ops/borrow.h>
#include <reel/ops/op.h>

namespace reel {
namespace {

// Keeps offsets in bytes far from overflow, as `lay_out` does for sizes.
constexpr int64_t kMaxReach = int64_t{1} << 58;

struct Lender final : Object {
  ~Lender() override {
    if (backend != nullptr) backend->wait();
    if (give_back) give_back();
  }

  Backend* backend = nullptr;
  std::function<void()> give_back;
};

Layout checked_layout(const Op& op, const Shape& shape, const Strides& strides) {
  Layout layout{shape, {}};
  const int64_t count = lay_out(op.name(), shape, layout.strides);
  if (strides.empty()) return layout;
  const auto refuse = [&](const char* problem) {
    op.fail<ValueError>("the strides {} of shape {} {}", to_string(strides), to_string(shape), problem);
  };
  if (strides.rank() != shape.rank()) refuse("are not one for each axis");
  // Producers put anything in the strides that no element uses.
  for (int axis = 0; axis < shape.rank() && count > 0; ++axis) {
    if (shape[axis] == 1) continue;
    const int64_t limit = kMaxReach / kMaxRank / (shape[axis] - 1);
    if (strides[axis] > limit || strides[axis] < -limit) refuse("reach too far");
    layout.strides[axis] = strides[axis];
  }
  // Writes and their gradients rely on this: only a stride of 0 makes positions share an element.
  int64_t reach = 0;
  for (const int64_t axis : layout.axes_inside_out()) {
    const int64_t step = std::abs(layout.strides[axis]);
    if (count == 0 || step == 0 || shape[axis] == 1) continue;
    if (step <= reach) refuse("overlap or interleave, as sliding windows do; make a contiguous copy first");
    reach += step * (shape[axis] - 1);
  }
  return layout;
}

}  // namespace

Tensor detail::borrow_as(const char* name, void* data, std::optional<int64_t> count, const Shape& shape, DType dtype,
                         BorrowOptions options) {
  Op op(name, options.device);
  const bool must_fill = count && options.strides.empty();
  const Layout layout = checked_layout(op, must_fill ? infer_shape(name, shape, *count) : shape, options.strides);
  if (layout.numel() == 0) {
    alignas(16) static char nothing;  // Even a copy of no bytes needs an address.
    data = &nothing;
  } else if (const auto [first, last] = layout.extent(); count && (first < 0 || last >= *count)) {
    op.fail<ValueError>("the shape {} with strides {} reaches element {} of {}", to_string(shape),
                        to_string(options.strides), first < 0 ? first : last, *count);
  }
  if (data == nullptr) op.fail<ValueError>("the pointer is null, but the shape {} has elements", to_string(shape));
  if (const auto past = reinterpret_cast<uintptr_t>(data) % size_of(dtype); past != 0) {
    op.fail<ValueError>("{} must be aligned to {} bytes, but the address is {} past that; copy it with from_data",
                        name_of(dtype), size_of(dtype), past);
  }
  Backend& backend = backend_of(options.device);
  backend.wait();  // The owner may still be filling the memory, on a stream of its own.

  const Ref<Lender> lender = make_ref<Lender>();
  Tensor result = op.finish(make_borrowed(data, layout, dtype, options.device, lender));
  lender->backend = &backend;
  lender->give_back = std::move(options.release);
  return result;
}

Tensor borrow(void* data, const Shape& shape, DType dtype, BorrowOptions options) {
  return detail::borrow_as("borrow", data, std::nullopt, shape, dtype, std::move(options));
}

}  // namespace reel
