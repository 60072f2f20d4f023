// Runs an elementwise formula on operands of any dtypes and layouts.
//
// A kernel takes contiguous rows of its own type. An operand that is anything else passes through a tile.
#include <reel/cpu/kernels.h>
#include <reel/cpu/map_kernel.h>
#include <reel/cpu/panel.h>
#include <reel/cpu/parallel.h>

namespace reel::cpu {
namespace {

// A thread is worth waking for this many elements.
constexpr int64_t kGrain = 16384;

// Many rows that each end in a part-filled vector run faster as one long row, even with a broadcast spelled out.
constexpr int64_t kShortRow = 32;
constexpr int64_t kManyRows = 32;
constexpr int64_t kWidestVector = 16;

MapKernel find_kernel(Formula formula, DType compute) {
  const MapKernels& kernels = compute == float32   ? float32_map_kernels()
                              : compute == float64 ? float64_map_kernels()
                                                   : scalar_map_kernels(compute);
  return kernels[static_cast<size_t>(formula)];
}

// The dtype in which the kernel reads or writes operand `i`.
DType kernel_dtype(const MapCall& call, int i) {
  if (i == 0) return traits_of(call.formula).is_predicate() ? bool_ : call.compute;
  return call.compute == uint8 && call.operands[i].data != nullptr && call.operands[i].dtype == bool_ ? bool_
                                                                                                      : call.compute;
}

Buffer operand(const MapCall& call, int i) {
  if (call.operands[i].data != nullptr) return call.operands[i];
  return {const_cast<std::byte*>(call.constants[i].bytes.data()), call.compute};  // NOLINT(*-const-cast): only read.
}

class TiledMap {
 public:
  TiledMap(const MapCall& call, MapKernel kernel)
      : kernel_(kernel), operands_(traits_of(call.formula).inputs + 1), panels_(call.loop) {
    const Extent whole = panels_.whole();
    const bool broadcasts = is_floating(call.compute);
    const bool ragged = whole.columns % kWidestVector != 0 || !broadcasts;
    flattens_ = whole.columns < kShortRow && whole.rows >= kManyRows && ragged;
    bool any_staged = false;
    for (int i = 0; i < operands_; ++i) {
      const Buffer buffer = operand(call, i);
      const Panel panel = panel_[i] = panels_.panel(i, buffer.data, buffer.dtype);
      const bool repeats = broadcasts && i > 0 && panel.step == 0 && (!flattens_ || panel.pitch == 0);
      const bool contiguous = flattens_ ? panel.is_flat(whole) : panel.step == 1;
      wanted_[i] = kernel_dtype(call, i);
      staged_[i] = panel.dtype != wanted_[i] || !(repeats || contiguous);
      any_staged = any_staged || staged_[i];
    }
    count_ = panels_.cut(any_staged ? Tile::kBytes / size_of(call.compute) : kGrain);
  }

  void run(int parts, int part) const {
    std::array<Tile, kMapOperands> tiles;
    std::array<Held, kMapOperands> held{};
    const auto run_panel = [&](const MapStrides& offsets, Extent extent) {
      MapPointers data;
      std::array<MapStrides, 2> strides;
      for (int i = 0; i < operands_; ++i) {
        Panel panel = panel_[i].at(offsets[i]);
        if (staged_[i]) {
          const Panel tile = tiles[i].panel(wanted_[i], extent.columns);
          if (i > 0 && !held[i].replace(panel.data, extent)) transfer(tile, panel, extent);
          panel = tile;
        }
        data[i] = panel.data;
        strides[0][i] = panel.step;
        strides[1][i] = panel.pitch;
      }
      kernel_(data, strides.data(), flattens_ ? extent.count() : extent.columns, flattens_ ? 1 : extent.rows);
      if (staged_[0]) transfer(panel_[0].at(offsets[0]), tiles[0].panel(wanted_[0], extent.columns), extent);
    };
    panels_.visit(part_start(count_, parts, part), part_start(count_, parts, part + 1), run_panel);
  }

 private:
  // What an input's tile holds. A broadcast input is the same in panel after panel, and is staged once.
  struct Held {
    const void* source;
    Extent extent;

    // Returns whether the tile already holds these elements.
    bool replace(const void* new_source, Extent new_extent) {
      const bool same = source == new_source && extent.columns == new_extent.columns && extent.rows >= new_extent.rows;
      if (!same) *this = {new_source, new_extent};
      return same;
    }
  };

  MapKernel kernel_;
  int operands_;
  Panels<kMapOperands> panels_;
  int64_t count_;
  bool flattens_;
  std::array<Panel, kMapOperands> panel_;
  std::array<DType, kMapOperands> wanted_;
  std::array<bool, kMapOperands> staged_;
};

[[gnu::noinline]] void map_tiled(const MapCall& call, MapKernel kernel) {
  const TiledMap tiled(call, kernel);
  const int parts = parts_for(call.loop.count, kGrain);
  for_each_part(parts, [&](int part) { tiled.run(parts, part); });
}

}  // namespace

void map(const MapCall& call) {
  const MapKernel kernel = find_kernel(call.formula, call.compute);
  const Loop<kMapOperands>& loop = call.loop;
  const int64_t rows = loop.rank == 1 ? 1 : loop.sizes[1];
  if (loop.rank > 2 || loop.count >= 2 * kGrain || (rows >= kManyRows && loop.sizes[0] < kShortRow)) {
    return map_tiled(call, kernel);
  }

  // A small call goes straight to its kernel if that can take every operand as it lies.
  MapPointers data;
  const int inputs = traits_of(call.formula).inputs;
  for (int i = 0; i <= inputs; ++i) {
    const Buffer buffer = operand(call, i);
    const int64_t step = loop.strides[0][i];
    const bool steps = step == 1 || loop.count == 1 || (step == 0 && is_floating(call.compute));
    if (!steps || buffer.dtype != kernel_dtype(call, i)) return map_tiled(call, kernel);
    data[i] = buffer.data;
  }
  kernel(data, loop.strides.data(), loop.sizes[0], rows);
}

}  // namespace reel::cpu
