// Convolution as products of the weight with patches: matrices with a row for each window, which stay in cache.
#include <reel/cpu/allocator.h>
#include <reel/cpu/convolution.h>
#include <reel/cpu/kernels.h>
#include <reel/cpu/parallel.h>
#include <reel/cpu/product.h>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "reel/cpu/convolution_unfold.cpp"
#include <hwy/foreach_target.h>  // Before any other header of Highway's.
#include <reel/cpu/vector-inl.h>

HWY_BEFORE_NAMESPACE();
namespace reel::cpu::HWY_NAMESPACE {
namespace {

// Patches of this many elements leave room in the second-level cache for the weight and the images.
constexpr int64_t kPatchElements = int64_t{1} << 15;
// Each product reads the whole weight, which this many windows repay.
constexpr int64_t kFewestWindows = 192;

// Output pixels `begin` to `end` of the batch, in one group.
struct Windows {
  int64_t group, begin, end;

  int64_t count() const { return end - begin; }
};

// Calls `visit(in_patches, in_input, count)` for the runs of elements that the windows have in `band` of the input.
template <class Visit>
HWY_INLINE void for_each_run(const Convolution& shape, Windows windows, Convolution::Band band, const Visit& visit) {
  const Window rows = shape.rows;
  const Window columns = shape.columns;
  const int64_t inputs = shape.inputs;
  const int64_t channels = shape.groups * inputs;
  const int64_t depth = shape.depth();
  const bool taps_adjoin = shape.groups == 1 && columns.dilation == 1;
  for (int64_t line = windows.begin / columns.output; line * columns.output < windows.end; ++line) {
    const int64_t start = line * columns.output;
    const auto first = static_cast<int32_t>(std::max(windows.begin, start) - start);
    const auto end = static_cast<int32_t>(std::min<int64_t>(windows.end - start, columns.output));
    const Span down = rows.inputs_of(static_cast<int32_t>(line % rows.output));
    for (int64_t i = 0; i < down.count; ++i) {
      const int64_t input_line = line / rows.output * rows.input + down.first + i * down.step;
      if (input_line < band.begin || input_line >= band.end) continue;
      const int64_t input_start = input_line * columns.input * channels + windows.group * inputs;
      int64_t patch = (start + first - windows.begin) * depth + (down.tap + i) * columns.size * inputs;
      for (int32_t column = first; column < end; ++column, patch += depth) {
        const Span across = columns.inputs_of(column);
        const int64_t runs = taps_adjoin ? 1 : across.count;
        for (int64_t j = 0; j < runs; ++j) {
          visit(patch + (across.tap + j) * inputs, input_start + (across.first + j * across.step) * channels,
                taps_adjoin ? across.count * inputs : inputs);
        }
      }
    }
  }
}

bool touches_padding(const Window& window) {
  return window.padding > 0 || (window.output - 1) * window.stride + window.reach() > window.input;
}

// One thread's products.
template <class T>
class Worker {
 public:
  Worker(const ConvolutionCall& call, T* weights, int64_t most_windows)
      : call_(call),
        shape_(call.shape),
        weights_(weights),
        step_(std::min(std::max(kPatchElements / shape_.depth(), kFewestWindows), most_windows)),
        patches_(allocator(), shape_.is_pointwise() ? 0 : step_ * shape_.depth()) {}

  void make_output(int64_t begin, int64_t end) const {
    for_each_batch(begin, end, [&](Windows windows) {
      T* const bias = static_cast<T*>(const_cast<void*>(call_.bias));  // NOLINT(*-const-cast): only read.
      const Panel addend = panel(bias != nullptr ? bias + windows.group * shape_.outputs : nullptr, 0);
      multiply_with_vectors({output(windows), unfold(windows), weights(windows, shape_.outputs), addend,
                             windows.count(), shape_.outputs, shape_.depth()});
    });
  }

  void make_weight(int64_t begin, int64_t end) const {
    for_each_batch(begin, end, [&](Windows windows) {
      const Panel patches = unfold(windows);
      const Panel sums = weights(windows, shape_.outputs);
      multiply_with_vectors({sums,
                             {patches.data, patches.dtype, patches.pitch, patches.step},
                             output(windows),
                             windows.begin > begin ? sums : panel(nullptr, 0),
                             shape_.depth(),
                             shape_.outputs,
                             windows.count()});
    });
  }

  // Windows that straddle two bands are multiplied for both, so that no two threads add to one element.
  void make_input(Convolution::Band band) const {
    const int64_t line = shape_.columns.input * shape_.groups * shape_.inputs;
    if (!shape_.is_pointwise()) std::fill(input() + band.begin * line, input() + band.end * line, T(0));
    const Convolution::Band readers = shape_.outputs_of(band);
    for_each_batch(readers.begin * shape_.columns.output, readers.end * shape_.columns.output, [&](Windows windows) {
      multiply_with_vectors({patches(windows), output(windows), weights(windows, shape_.depth()), panel(nullptr, 0),
                             windows.count(), shape_.depth(), shape_.outputs});
      if (!shape_.is_pointwise()) fold(windows, band);
    });
  }

 private:
  template <class Body>
  void for_each_batch(int64_t begin, int64_t end, const Body& body) const {
    for (int64_t first = begin; first < end; first += step_) {
      for (int64_t group = 0; group < shape_.groups; ++group) body(Windows{group, first, std::min(first + step_, end)});
    }
  }

  T* input() const { return static_cast<T*>(call_.input); }
  Panel panel(T* data, int64_t pitch) const { return {data, call_.dtype, 1, pitch}; }
  Panel pixels(void* image, Windows windows, int64_t channels) const {
    return panel(static_cast<T*>(image) + (windows.begin * shape_.groups + windows.group) * channels,
                 shape_.groups * channels);
  }
  Panel output(Windows windows) const { return pixels(call_.output, windows, shape_.outputs); }
  Panel weights(Windows windows, int64_t pitch) const {
    return panel(weights_ + windows.group * shape_.outputs * shape_.depth(), pitch);
  }
  Panel patches(Windows windows) const {
    return shape_.is_pointwise() ? pixels(call_.input, windows, shape_.inputs) : panel(patches_.data(), shape_.depth());
  }

  HWY_NOINLINE Panel unfold(Windows windows) const {
    if (shape_.is_pointwise()) return patches(windows);
    T* const to = patches_.data();
    const T* const from = input();
    if (touches_padding(shape_.rows) || touches_padding(shape_.columns)) {
      std::fill_n(to, windows.count() * shape_.depth(), T(0));
    }
    for_each_run(shape_, windows, {0, shape_.batch * shape_.rows.input},
                 [&](int64_t patch, int64_t pixel, int64_t count) REEL_VECTOR_LAMBDA {
                   for_each_vector<T>(count, [&](int64_t i, auto lanes) REEL_VECTOR_LAMBDA {
                     store(load(from + pixel + i, lanes), to + patch + i, lanes);
                   });
                 });
    return patches(windows);
  }

  HWY_NOINLINE void fold(Windows windows, Convolution::Band band) const {
    T* const to = input();
    const T* const from = patches_.data();
    for_each_run(shape_, windows, band, [&](int64_t patch, int64_t pixel, int64_t count) REEL_VECTOR_LAMBDA {
      for_each_vector<T>(count, [&](int64_t i, auto lanes) REEL_VECTOR_LAMBDA {
        store(load(to + pixel + i, lanes) + load(from + patch + i, lanes), to + pixel + i, lanes);
      });
    });
  }

  const ConvolutionCall& call_;
  const Convolution& shape_;
  T* weights_;
  int64_t step_;
  Scratch<T> patches_;
};

template <class T>
void convolve_as(const ConvolutionCall& call, int threads) {
  const Convolution& shape = call.shape;
  const int64_t count = call.made == Role::input ? shape.batch * shape.rows.input : shape.output_pixels();
  const auto parts = static_cast<int>(std::min<int64_t>(threads, count));
  const Scratch<T> scratch(allocator(), (call.made == Role::weight ? parts : 1) * shape.weights());
  const Buffer buffer{scratch.data(), call.dtype};
  const auto weights =
      call.made == Role::input ? WeightMatrices::by_output(buffer, shape) : WeightMatrices::by_tap(buffer, shape);
  if (call.made != Role::weight) copy(weights.exchange(call));
  for_each_part(parts, [&](int part) {
    const int64_t begin = part_start(count, parts, part);
    const int64_t end = part_start(count, parts, part + 1);
    const Worker<T> worker(call, scratch.data() + (call.made == Role::weight ? part * shape.weights() : 0),
                           shape.output_pixels());
    switch (call.made) {
      case Role::output: return worker.make_output(begin, end);
      case Role::weight: return worker.make_weight(begin, end);
      case Role::input: return worker.make_input({begin, end});
    }
  });
  if (call.made == Role::weight) sum_weights(call, weights, parts);
}

}  // namespace

void unfolded(const ConvolutionCall& call, int threads) {
  (call.dtype == float32 ? convolve_as<float> : convolve_as<double>)(call, threads);
}

}  // namespace reel::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace reel::cpu {

HWY_EXPORT(unfolded);

void convolve_by_unfolding(const ConvolutionCall& call, int threads) { HWY_DYNAMIC_DISPATCH(unfolded)(call, threads); }

}  // namespace reel::cpu
#endif
