// Running sums. They are bound by memory or by the chain of additions, so plain loops serve.
#include <reel/core/element.h>
#include <reel/cpu/kernels.h>
#include <reel/cpu/parallel.h>

namespace reel::cpu {
namespace {

// A thread is worth waking for this many elements.
constexpr int64_t kGrain = 16384;

// Neighbouring lanes that advance together: several pages of each row, with their totals in the first-level cache.
constexpr int64_t kStrip = 1024;

// Lanes narrower than this are scanned one by one, with their totals in a register.
constexpr int64_t kNarrow = 4;

// A long chain of float32 additions would drift, so totals are wider than any floating element.
template <class T>
using Total = std::conditional_t<std::is_integral_v<T>, uint64_t, double>;

template <class T>
void scan_lane(T* out, const T* in, int64_t length, int64_t step) {
  Total<T> total = 0;
  int64_t i = 0;
  // Sums within a group do not wait for the total, so the chain has one addition for every four elements.
  for (; i + 4 <= length; i += 4) {
    Total<T> partial = 0;
    for (int64_t j = 0; j < 4; ++j) {
      const auto x = convert<Total<T>>(in[(i + j) * step]);
      partial = j == 0 ? x : partial + x;
      out[(i + j) * step] = convert<T>(total + partial);
    }
    total += partial;
  }
  for (; i < length; ++i) out[i * step] = convert<T>(total += convert<Total<T>>(in[i * step]));
}

template <class T>
void scan_strip(T* out, const T* in, int64_t length, int64_t step, int64_t width) {
  std::array<Total<T>, kStrip> totals;
  std::fill_n(totals.begin(), width, 0);
  for (int64_t i = 0; i < length; ++i) {
    for (int64_t j = 0; j < width; ++j)
      out[i * step + j] = convert<T>(totals[j] += convert<Total<T>>(in[i * step + j]));
  }
}

template <class T>
void scan_as(const ScanCall& call, Lanes lanes) {
  const int64_t step = call.reverse ? -lanes.inner : lanes.inner;
  const int64_t first = call.reverse ? (lanes.length - 1) * lanes.inner : 0;
  parallel_for(lanes.outer * lanes.inner, kGrain / lanes.length, [&](int64_t begin, int64_t end) {
    int64_t outer = begin / lanes.inner;
    int64_t inner = begin % lanes.inner;
    while (begin < end) {
      const int64_t offset = outer * lanes.length * lanes.inner + first + inner;
      T* const out = static_cast<T*>(call.out) + offset;
      const T* const in = static_cast<const T*>(call.in) + offset;
      const int64_t width = lanes.inner < kNarrow ? 1 : std::min({kStrip, lanes.inner - inner, end - begin});
      if (lanes.inner < kNarrow) {
        scan_lane(out, in, lanes.length, step);
      } else {
        scan_strip(out, in, lanes.length, step, width);
      }
      begin += width;
      inner += width;
      if (inner == lanes.inner) {
        inner = 0;
        ++outer;
      }
    }
  });
}

}  // namespace

void scan(const ScanCall& call) {
  Lanes lanes = call.lanes;
  if (is_complex(call.dtype)) lanes.inner *= 2;  // Each part is a lane of its own.
  switch (real_dtype(call.dtype)) {
    case float16: return scan_as<Float16>(call, lanes);
    case bfloat16: return scan_as<BFloat16>(call, lanes);
    case float32: return scan_as<float>(call, lanes);
    case float64: return scan_as<double>(call, lanes);
    default: return scan_as<int64_t>(call, lanes);
  }
}

}  // namespace reel::cpu
