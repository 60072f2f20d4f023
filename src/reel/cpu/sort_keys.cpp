#include <reel/core/sort_key.h>
#include <reel/cpu/sort_keys.h>

#include <array>
#include <cstring>
#include <utility>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "reel/cpu/sort_keys.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace reel::cpu::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

// out[k] = finish(k, key of element first + k).
template <class T, class Finish>
void map_keys_of(const SortInput& in, int64_t first, int64_t count, uint64_t* HWY_RESTRICT out, Finish finish) {
  const T* const values = static_cast<const T*>(in.data) + first;
  const auto flip = static_cast<SortKey<T>>(in.descending ? -1 : 0);
  for (int64_t k = 0; k < count; ++k) {
    SortKey<T> bits;  // Loading a 16-bit float as a struct would keep the loop scalar.
    std::memcpy(&bits, values + k, sizeof(T));
    out[k] = finish(k, static_cast<SortKey<T>>(sort_key(std::bit_cast<T>(bits)) ^ flip));
  }
}

template <class Finish>
void map_keys(const SortInput& in, int64_t first, int64_t count, uint64_t* out, Finish finish) {
  switch (in.dtype) {
    case int8: return map_keys_of<int8_t>(in, first, count, out, finish);
    case int16: return map_keys_of<int16_t>(in, first, count, out, finish);
    case int32: return map_keys_of<int32_t>(in, first, count, out, finish);
    case int64: return map_keys_of<int64_t>(in, first, count, out, finish);
    case float16: return map_keys_of<Float16>(in, first, count, out, finish);
    case bfloat16: return map_keys_of<BFloat16>(in, first, count, out, finish);
    case float32: return map_keys_of<float>(in, first, count, out, finish);
    case float64: return map_keys_of<double>(in, first, count, out, finish);
    default: return map_keys_of<uint8_t>(in, first, count, out, finish);
  }
}

void write_keys(const SortInput& in, int64_t first, int64_t count, uint64_t* keys) {
  map_keys(in, first, count, keys, [](int64_t, uint64_t key) { return key; });
}

void write_words(const SortInput& in, int64_t first, int64_t count, uint64_t low, int shift, int position_bits,
                 uint64_t* words) {
  map_keys(in, first, count, words,
           [=](int64_t k, uint64_t key) { return (key - low) >> shift << position_bits | (first + k); });
}

KeyRange find_range(const uint64_t* keys, int64_t count) {
  // Before AVX-512 only signed numbers compare, and a minimum takes several steps. So the sign bits are flipped, and
  // four vectors are compared among themselves before they meet the running minimum.
  constexpr uint64_t kSign = uint64_t{1} << 63;
  const hn::ScalableTag<int64_t> d;
  constexpr int64_t kLanes = hn::MaxLanes(d);
  KeyRange range;
  if (count < 4 * kLanes) {
    for (int64_t k = 0; k < count; ++k) range.include({keys[k], keys[k], keys[k], keys[k]});
    return range;
  }
  const auto sign = hn::Set(d, static_cast<int64_t>(kSign));
  auto low = hn::Not(sign);
  auto high = sign;
  auto set_in_any = hn::Zero(d);
  auto set_in_all = hn::Not(set_in_any);
  for (int64_t k = 0; k < count; k += 4 * kLanes) {
    const auto* const from = reinterpret_cast<const int64_t*>(keys + std::min(k, count - 4 * kLanes));
    hn::Vec<decltype(d)> four[4];
    for (int i = 0; i < 4; ++i) {
      const auto key = hn::LoadU(d, from + i * kLanes);
      set_in_any = hn::Or(set_in_any, key);
      set_in_all = hn::And(set_in_all, key);
      four[i] = hn::Xor(key, sign);
    }
    low = hn::Min(low, hn::Min(hn::Min(four[0], four[1]), hn::Min(four[2], four[3])));
    high = hn::Max(high, hn::Max(hn::Max(four[0], four[1]), hn::Max(four[2], four[3])));
  }
  std::array<uint64_t, 4 * kLanes> lanes;
  auto* const to = reinterpret_cast<int64_t*>(lanes.data());
  hn::StoreU(hn::Xor(low, sign), d, to);
  hn::StoreU(hn::Xor(high, sign), d, to + kLanes);
  hn::StoreU(set_in_any, d, to + 2 * kLanes);
  hn::StoreU(set_in_all, d, to + 3 * kLanes);
  for (int64_t i = 0; i < kLanes; ++i) {
    range.include({lanes[i], lanes[kLanes + i], lanes[2 * kLanes + i], lanes[3 * kLanes + i]});
  }
  return range;
}

void write_digits(const uint64_t* keys, int64_t count, uint64_t low, int shift, uint32_t* digits) {
  for (int64_t k = 0; k < count; ++k) digits[k] = static_cast<uint32_t>((keys[k] - low) >> shift);
}

void scan_counts(uint16_t* counts, int64_t size) {
  int64_t k = 0;
  uint16_t sum = 0;
#if HWY_TARGET != HWY_SCALAR
  const hn::FixedTag<uint16_t, 8> d;
  auto before = hn::Zero(d);
  for (; k + 8 <= size; k += 8) {
    const auto eight = hn::LoadU(d, counts + k);
    auto sums = hn::Add(eight, hn::ShiftLeftLanes<1>(d, eight));
    sums = hn::Add(sums, hn::ShiftLeftLanes<2>(d, sums));
    sums = hn::Add(sums, hn::ShiftLeftLanes<4>(d, sums));
    hn::StoreU(hn::Add(before, hn::Sub(sums, eight)), d, counts + k);
    before = hn::Add(before, hn::Broadcast<7>(sums));
  }
  sum = hn::GetLane(before);
#endif
  for (; k < size; ++k) sum += std::exchange(counts[k], sum);
}

}  // namespace
}  // namespace reel::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace reel::cpu {
namespace {
HWY_EXPORT(write_keys);
HWY_EXPORT(write_words);
HWY_EXPORT(find_range);
HWY_EXPORT(write_digits);
HWY_EXPORT(scan_counts);

template <int kBytes>
void pick(const void* in, const int64_t* positions, int64_t count, void* out) {
#pragma GCC unroll 4
  for (int64_t k = 0; k < count; ++k) {
    std::memcpy(static_cast<char*>(out) + k * kBytes, static_cast<const char*>(in) + positions[k] * kBytes, kBytes);
  }
}

}  // namespace

void load_keys(const SortInput& in, int64_t first, int64_t count, uint64_t* keys) {
  HWY_DYNAMIC_DISPATCH(write_keys)(in, first, count, keys);
}

void load_words(const SortInput& in, int64_t first, int64_t count, uint64_t low, int shift, int position_bits,
                uint64_t* words) {
  HWY_DYNAMIC_DISPATCH(write_words)(in, first, count, low, shift, position_bits, words);
}

void pick_elements(const SortInput& in, const int64_t* positions, int64_t count, void* out) {
  switch (size_of(in.dtype)) {
    case 1: return pick<1>(in.data, positions, count, out);
    case 2: return pick<2>(in.data, positions, count, out);
    case 4: return pick<4>(in.data, positions, count, out);
    default: return pick<8>(in.data, positions, count, out);
  }
}

KeyRange range_of(const uint64_t* keys, int64_t count) { return HWY_DYNAMIC_DISPATCH(find_range)(keys, count); }

void digits_of(const uint64_t* keys, int64_t count, uint64_t low, int shift, uint32_t* digits) {
  HWY_DYNAMIC_DISPATCH(write_digits)(keys, count, low, shift, digits);
}

void counts_to_starts(uint16_t* counts, int64_t size) { HWY_DYNAMIC_DISPATCH(scan_counts)(counts, size); }

}  // namespace reel::cpu
#endif
