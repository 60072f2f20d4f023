// Copies, casts and fills in any layout.
#include <reel/cpu/kernels.h>
#include <reel/cpu/panel.h>
#include <reel/cpu/parallel.h>

namespace reel::cpu {
namespace {

// A thread is worth waking for this many bytes of output, and they are one panel.
constexpr int64_t kGrainBytes = int64_t{128} << 10;

// Shorter rows are gathered before a cast, since its vector loop would never start.
constexpr int64_t kCastRow = 64;

// A transposition of this many bytes overflows the second-level cache, and one of this many evicts most of the third.
constexpr int64_t kLargeBytes = int64_t{1} << 20;
constexpr int64_t kHugeBytes = int64_t{8} << 20;
// Its panels are this wide, so that the runs read and the runs written are both many cache lines long.
constexpr int64_t kLargeColumns = 256;

// The dtype through which a pair with no kernel of its own converts to the same values.
DType hub(DType to, DType from) {
  const auto is_half = [](DType dtype) { return dtype == float16 || dtype == bfloat16; };
  return is_half(to) || is_half(from) ? float32 : is_complex(from) ? real_dtype(from) : int32;
}

// Each pass through here removes one obstacle: a strided input, a pair with no kernel, or a strided output.
[[gnu::noinline]] void transfer_through_tile(const Panel& out, const Panel& in, Extent extent, bool has_kernel) {
  Tile tile;
  const DType via = !in.is_flat(extent) ? in.dtype : has_kernel ? out.dtype : hub(out.dtype, in.dtype);
  const Panel middle = tile.panel(via, extent.columns);
  transfer(middle, in, extent);
  transfer(out, middle, extent);
}

}  // namespace

void transfer(const Panel& out, const Panel& in, Extent extent) {
  if (out.dtype == in.dtype) return move(out, in, extent);

  const CastKernel cast = cast_kernel(out.dtype, in.dtype);
  if (cast != nullptr && out.is_flat(extent) && in.is_flat(extent)) return cast(out.data, in.data, extent.count());
  if (cast != nullptr && out.step == 1 && in.step == 1 && extent.columns >= kCastRow) {
    for (int64_t row = 0; row < extent.rows; ++row) {
      cast(out.at(row * out.pitch).data, in.at(row * in.pitch).data, extent.columns);
    }
    return;
  }

  const int64_t widest = std::max({size_of(out.dtype), size_of(in.dtype), size_of(int32)});
  if (extent.count() * widest <= Tile::kBytes) return transfer_through_tile(out, in, extent, cast != nullptr);
  const bool by_rows = extent.rows > 1 && (extent.rows >= extent.columns || std::abs(in.step) <= std::abs(in.pitch));
  int64_t& side = by_rows ? extent.rows : extent.columns;
  const int64_t whole = side;
  const int64_t half = side /= 2;
  transfer(out, in, extent);
  side = whole - half;
  transfer(out.at(half * (by_rows ? out.pitch : out.step)), in.at(half * (by_rows ? in.pitch : in.step)), extent);
}

void copy(const CopyCall& call) {
  const Loop<2>& loop = call.loop;
  const int64_t element = size_of(call.out.dtype);
  if (loop.rank == 1 && loop.count * element <= kGrainBytes) {
    return transfer({call.out.data, call.out.dtype, loop.strides[0][0], 0},
                    {call.in.data, call.in.dtype, loop.strides[0][1], 0}, {loop.count, 1});
  }

  Panels<2> panels(loop);
  const Panel out = panels.panel(0, call.out.data, call.out.dtype);
  const Panel in = panels.panel(1, call.in.data, call.in.dtype);
  const int64_t bytes = loop.count * element;
  const bool large = out.dtype == in.dtype && element <= size_of(int64) && out.step == 1 && in.pitch == 1 &&
                     in.step != 0 && panels.whole().count() * element >= kLargeBytes &&
                     std::min(panels.whole().columns, panels.whole().rows) >= kLargeColumns / 4;
  const int64_t count = large ? panels.cut(kGrainBytes / element, kLargeColumns) : panels.cut(kGrainBytes / element);
  const auto copy_panel = [&](const Loop<2>::Offsets& at, Extent extent) {
    if (large) return transpose_large(out.at(at[0]), in.at(at[1]), extent, bytes >= kHugeBytes);
    transfer(out.at(at[0]), in.at(at[1]), extent);
  };
  const int parts = parts_for(bytes, kGrainBytes);
  for_each_part(parts, [&](int part) {
    panels.visit(part_start(count, parts, part), part_start(count, parts, part + 1), copy_panel);
  });
}

void fill(const FillCall& call) {
  Constant value = call.value;
  CopyCall broadcast;
  broadcast.out = call.out;
  broadcast.in = {value.bytes.data(), call.out.dtype};
  broadcast.in_place = call.in_place;
  for (int axis = 0; axis < call.loop.rank; ++axis) {
    broadcast.loop.add_outer(call.loop.sizes[axis], {call.loop.strides[axis][0], 0});
  }
  copy(broadcast);
}

}  // namespace reel::cpu
