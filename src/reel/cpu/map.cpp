// Runs an elementwise formula on operands of any dtypes and layouts.
//
// A kernel takes contiguous rows of its own type. An operand that is anything else passes through a tile.
#include <reel/cpu/kernels.h>
#include <reel/cpu/map_kernel.h>
#include <reel/cpu/panel.h>
#include <reel/cpu/parallel.h>

#include <cstring>

namespace reel::cpu {
namespace {

// A thread is worth waking for this many elements.
constexpr int64_t kGrain = 16384;

// Many rows that each end in a part-filled vector run faster as one long row, even with a broadcast spelled out.
constexpr int64_t kShortRow = 32;
constexpr int64_t kManyRows = 64;
constexpr int64_t kWidestVector = 16;

bool is_ragged(Extent extent) {
  return extent.rows >= kManyRows && extent.columns < kShortRow && extent.columns % kWidestVector != 0;
}

Buffer operand(const MapCall& call, int i) {
  if (call.operands[i].data != nullptr) return call.operands[i];
  return {const_cast<std::byte*>(call.constants[i].bytes.data()), call.compute};  // NOLINT(*-const-cast): only read.
}

struct Kernel {
  MapKernel run;
  DType dtype;  // That of the elements that it reads, and writes unless it is a predicate.

  // The dtype in which it takes operand `i`, which has dtype `given`.
  DType takes(const MapCall& call, int i, DType given) const {
    if (i == 0) return traits_of(call.formula).is_predicate() ? bool_ : dtype;
    return dtype == uint8 && given == bool_ ? bool_ : dtype;
  }
};

Kernel compute_kernel(const MapCall& call) {
  const MapKernels& kernels = call.compute == float32   ? float32_map_kernels()
                              : call.compute == float64 ? float64_map_kernels()
                                                        : scalar_map_kernels(call.compute);
  return {kernels[static_cast<size_t>(call.formula)], call.compute};
}

bool holds_exactly(DType dtype, Buffer constant) {
  Constant narrowed;
  Constant restored;
  transfer({&narrowed, dtype, 1, 1}, {constant.data, constant.dtype, 1, 1}, {1, 1});
  transfer({&restored, constant.dtype, 1, 1}, {&narrowed, dtype, 1, 1}, {1, 1});
  return std::memcmp(&restored, constant.data, size_of(constant.dtype)) == 0;
}

// A kernel in the operands' own dtype, where there is one and it gives the same result.
Kernel best_kernel(const MapCall& call, Kernel general) {
  const FormulaTraits traits = traits_of(call.formula);
  const DType dtype = traits.is_predicate() ? std::min(operand(call, 1).dtype, operand(call, traits.inputs).dtype)
                                            : call.operands[0].dtype;
  if (dtype == call.compute || compute_dtype(dtype) != call.compute) return general;
  const MapKernel narrow = narrow_map_kernels(dtype)[static_cast<size_t>(call.formula)];
  if (narrow == nullptr) return general;
  for (int i = 1; i <= traits.inputs; ++i) {
    const bool fits =
        call.operands[i].data == nullptr ? holds_exactly(dtype, operand(call, i)) : call.operands[i].dtype == dtype;
    if (!fits) return general;
  }
  return {narrow, dtype};
}

class TiledMap {
 public:
  TiledMap(const MapCall& call, Kernel kernel)
      : kernel_(kernel.run), operands_(traits_of(call.formula).inputs + 1), panels_(call.loop) {
    const Extent whole = panels_.whole();
    const bool broadcasts = is_floating(call.compute);
    flattens_ = is_ragged(whole) || (!broadcasts && whole.columns < kShortRow);
    bool any_staged = false;
    for (int i = 0; i < operands_; ++i) {
      const Buffer buffer = operand(call, i);
      const Panel panel = panel_[i] = panels_.panel(i, buffer.data, buffer.dtype);
      const bool repeats = broadcasts && i > 0 && panel.step == 0 && (!flattens_ || panel.pitch == 0);
      const bool contiguous = flattens_ ? panel.is_flat(whole) : panel.step == 1;
      wanted_[i] = kernel.takes(call, i, panel.dtype);
      staged_[i] = panel.dtype != wanted_[i] || !(repeats || contiguous);
      any_staged = any_staged || staged_[i];
    }
    count_ = panels_.cut(any_staged ? Tile::kBytes / size_of(kernel.dtype) : kGrain);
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

  bool flattens_;  // A panel runs as one row. Its rows are too short for `cut` to divide them.
  std::array<Panel, kMapOperands> panel_;
  std::array<DType, kMapOperands> wanted_;
  std::array<bool, kMapOperands> staged_;
};

[[gnu::noinline]] void map_tiled(const MapCall& call, Kernel kernel) {
  const TiledMap tiled(call, best_kernel(call, kernel));
  const int parts = parts_for(call.loop.count, kGrain);
  for_each_part(parts, [&](int part) { tiled.run(parts, part); });
}

}  // namespace

void map(const MapCall& call) {
  const Kernel kernel = compute_kernel(call);
  const Loop<kMapOperands>& loop = call.loop;
  const int64_t rows = loop.rank == 1 ? 1 : loop.sizes[1];
  if (loop.rank > 2 || loop.count >= 2 * kGrain || is_ragged({loop.sizes[0], rows})) return map_tiled(call, kernel);

  // A small call goes straight to its kernel if that can take every operand as it lies.
  MapPointers data;
  const int inputs = traits_of(call.formula).inputs;
  for (int i = 0; i <= inputs; ++i) {
    const Buffer buffer = operand(call, i);
    const int64_t step = loop.strides[0][i];
    const bool steps = step == 1 || loop.count == 1 || (step == 0 && is_floating(call.compute));
    if (!steps || buffer.dtype != kernel.takes(call, i, buffer.dtype)) return map_tiled(call, kernel);
    data[i] = buffer.data;
  }
  kernel.run(data, loop.strides.data(), loop.sizes[0], rows);
}

}  // namespace reel::cpu
