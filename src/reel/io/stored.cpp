#include <reel/autograd/grad_mode.h>
#include <reel/core/make_tensor.h>
#include <reel/cpu/parallel.h>
#include <reel/io/stored.h>

#include <algorithm>
#include <array>

namespace reel::io {
namespace {

constexpr auto kTypes = std::to_array<StoredType>({
    {"BOOL", "b1", bool_, 1},
    {"U8", "u1", uint8, 1},
    {"I8", "i1", int8, 1},
    {"I16", "i2", int16, 2},
    {"U16", "u2", int32, 2, true},
    {"F16", "f2", float16, 2},
    {"BF16", "", bfloat16, 2},
    {"I32", "i4", int32, 4},
    {"U32", "u4", int64, 4, true},
    {"F32", "f4", float32, 4},
    {"C64", "c8", complex64, 8},
    {"F64", "f8", float64, 8},
    {"I64", "i8", int64, 8},
    {"U64", "u8", int64, 8, true},
    {"", "c16", complex128, 16},
});

// Fewer elements are changed sooner than a thread wakes.
constexpr int64_t kElementsPerThread = 1 << 18;

template <class T, class Change>
void change_each(void* data, int64_t count, const Change& change) {
  cpu::parallel_for(count, kElementsPerThread, [&](int64_t begin, int64_t end) {
    T* const elements = static_cast<T*>(data);
    std::transform(elements + begin, elements + end, elements + begin, change);
  });
}

void swap_bytes(void* data, int64_t count, int64_t width) {
  if (width == 2) change_each<uint16_t>(data, count, [](uint16_t word) { return __builtin_bswap16(word); });
  if (width == 4) change_each<uint32_t>(data, count, [](uint32_t word) { return __builtin_bswap32(word); });
  if (width == 8) change_each<uint64_t>(data, count, [](uint64_t word) { return __builtin_bswap64(word); });
}

// Each round moves the upper half of what is left, whose new place lies wholly past the narrow elements.
template <class Narrow, class Wide>
void widen(void* data, int64_t count) {
  static_assert(sizeof(Wide) == 2 * sizeof(Narrow));
  const auto* const narrow = static_cast<const Narrow*>(data);
  auto* const wide = static_cast<Wide*>(data);
  while (count > 1) {
    const int64_t half = (count + 1) / 2;
    cpu::parallel_for(count - half, kElementsPerThread, [&](int64_t begin, int64_t end) {
      std::copy(narrow + half + begin, narrow + half + end, wide + half + begin);
    });
    count = half;
  }
  if (count == 1) std::memset(static_cast<Narrow*>(data) + 1, 0, sizeof(Narrow));
}

void refuse_past_int64(const Place& place, std::span<const uint64_t> values) {
  const auto found = std::ranges::find_if(values, [](uint64_t value) { return value > INT64_MAX; });
  if (found == values.end()) return;
  place.fail<ValueError>("the uint64 value {} (at position {}) does not fit int64, the widest integer dtype", *found,
                         found - values.begin());
}

}  // namespace

std::span<const StoredType> stored_types() { return kTypes; }

int64_t StoredArray::bytes(const Place& place) const {
  Strides unused;
  try {
    return lay_out(place.op, shape, unused) * type->bytes;
  } catch (const ValueError&) {
    place.fail("the shape {} is too large", to_string(shape));
  }
}

Tensor StoredArray::allocate() const {
  if (!is_column_major) return reel::allocate("load", shape, type->dtype, Device::cpu());
  Layout layout{shape, shape};
  int64_t stride = 1;
  for (int axis = 0; axis < shape.rank(); ++axis) {
    layout.strides[axis] = stride;
    stride *= std::max<int64_t>(shape[axis], 1);
  }
  return allocate_strided(layout, type->dtype, Device::cpu());
}

void StoredArray::decode(const Place& place, const Tensor& x) const {
  void* const data = x.data_ptr();
  const int parts = is_complex(x.dtype()) ? 2 : 1;
  if (is_big_endian) swap_bytes(data, x.numel() * parts, type->bytes / parts);
  if (x.dtype() == bool_) change_each<uint8_t>(data, x.numel(), [](uint8_t byte) { return byte != 0; });
  if (!type->is_unsigned) return;
  if (type->bytes == 2) widen<uint16_t, int32_t>(data, x.numel());
  if (type->bytes == 4) widen<uint32_t, int64_t>(data, x.numel());
  if (type->bytes == 8) refuse_past_int64(place, {static_cast<const uint64_t*>(data), static_cast<size_t>(x.numel())});
}

void add_axis(const Place& place, Shape& shape, uint64_t size) {
  if (shape.rank() == kMaxRank) place.fail("the shape has more than the {} axes that a tensor can have", kMaxRank);
  if (size > INT64_MAX) place.fail("the size {} is too large", size);
  shape.push_back(static_cast<int64_t>(size));
}

bool Selection::wants(const std::string& name) {
  const auto asked = names_.find(name);
  if (asked != names_.end()) found_.insert(*asked);
  return (names_.empty() || asked != names_.end()) && (!filter_ || filter_(name));
}

void Selection::check_all_found(const Place& place) const {
  for (const std::string_view name : names_) {
    if (!found_.contains(name)) place.fail<ValueError>("there is no entry {}", in_quotes(name));
  }
}

const StoredType& type_to_save(const Place& place, const Tensor& x, std::string_view StoredType::* name) {
  if (!x.defined()) place.fail<ValueError>("the tensor is an empty handle");
  const StoredType& type =
      *std::ranges::find_if(kTypes, [&](const StoredType& row) { return row.dtype == x.dtype() && !row.is_unsigned; });
  if ((type.*name).empty()) {
    place.fail<TypeError>(
        "the format has no {}; convert with {}", name_of(x.dtype()),
        x.dtype() == bfloat16 ? "to(float32), or use save_safetensors" : "to(complex64), or use save_npz");
  }
  return type;
}

Tensor packed_on_host(const Tensor& x) {
  const NoGrad untracked;
  return x.to(Device::cpu()).contiguous();
}

}  // namespace reel::io
