// Depthwise convolution, with vectors along the channels.
#include <reel/core/pool.h>
#include <reel/cpu/allocator.h>
#include <reel/cpu/convolution.h>
#include <reel/cpu/floating.h>
#include <reel/cpu/kernels.h>
#include <reel/cpu/parallel.h>
#include <reel/cpu/sweep.h>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "reel/cpu/convolution_depthwise.cpp"
#include <hwy/foreach_target.h>  // Before any other header of Highway's.
#include <reel/cpu/sweep-inl.h>

HWY_BEFORE_NAMESPACE();
namespace reel::cpu::HWY_NAMESPACE {
namespace {

// The rule of the output, and backward that of the input.
template <class S>
struct Weighted {
  using Element = Wide<S>;
  using V = Vector<Element>;
  using State = V;

  S* out;
  const S* in;
  const Element* weights;
  const S* bias;
  int64_t channels;

  HWY_INLINE V start(Place target, int64_t /*tap*/, auto lanes) const {
    return bias != nullptr ? load(bias + target.channel, lanes) : V(0);
  }
  HWY_INLINE V factor(int64_t tap, int64_t channel, auto lanes) const {
    return load(weights + tap * channels + channel, lanes);
  }
  HWY_INLINE void take(V& sum, V weight, Place source, auto lanes) const {
    sum = fma(load(in + source.offset, lanes), weight, sum);
  }
  HWY_INLINE void finish(V sum, Place target, auto lanes) const { store(sum, out + target.offset, lanes); }
};

// Adds to `sums` the products of `count` pixels of the output with every `stride`th of the input.
template <class S>
HWY_INLINE void add_products(Wide<S>* sums, const S* output, const S* input, int64_t count, int64_t stride,
                             int64_t channels) {
  using V = Vector<Wide<S>>;
  for_each_vector<Wide<S>>(channels, [&](int64_t channel, auto lanes) REEL_VECTOR_LAMBDA {
    const auto add = [&](V sum, int64_t pixel) REEL_VECTOR_LAMBDA {
      return fma(load(output + pixel * channels + channel, lanes),
                 load(input + pixel * stride * channels + channel, lanes), sum);
    };
    V chains[4] = {V(0), V(0), V(0), V(0)};  // NOLINT(*-avoid-c-arrays)
    int64_t pixel = 0;
    for (; pixel + 4 <= count; pixel += 4) {
#pragma GCC unroll 4
      for (int i = 0; i < 4; ++i) chains[i] = add(chains[i], pixel + i);
    }
    for (; pixel < count; ++pixel) chains[0] = add(chains[0], pixel);
    store(load(sums + channel, lanes) + ((chains[0] + chains[1]) + (chains[2] + chains[3])), sums + channel, lanes);
  });
}

// Sums the weight's gradient over output rows `begin` to `end` of the batch.
template <class S>
void sum_over_rows(const ConvolutionCall& call, Wide<S>* sums, int64_t begin, int64_t end) {
  const auto& [batch, channels, inputs, outputs, rows, columns] = call.shape;
  // This many elements of a row of the output, and as many of the input, stay in the first-level cache for all taps.
  constexpr int64_t kCachedElements = 4096;
  constexpr int64_t kFewestPixels = 16;
  const int64_t piece = std::max(kCachedElements / channels, kFewestPixels);
  // For each tap of a row of the kernel, the columns of the output at which it is not on padding.
  pool::Vector<std::pair<int64_t, int64_t>> ranges(columns.size);
  for (int32_t tap = 0; tap < columns.size; ++tap) {
    const int64_t shift = tap * columns.dilation - columns.padding;
    const auto outputs_before = [&](int64_t input) {
      return std::clamp<int64_t>((input - shift + columns.stride - 1) / columns.stride, 0, columns.output);
    };
    ranges[tap] = {outputs_before(0), outputs_before(columns.input)};
  }

  std::fill_n(sums, call.shape.weights(), 0);
  for (int64_t line = begin; line < end; ++line) {
    const Span span = rows.inputs_of(static_cast<int32_t>(line % rows.output));
    for (int64_t start = 0; start < columns.output; start += piece) {
      for (int64_t down = 0; down < span.count; ++down) {
        const int64_t input_line = line / rows.output * rows.input + span.first + down * span.step;
        for (int64_t tap = 0; tap < columns.size; ++tap) {
          const int64_t first = std::max(ranges[tap].first, start);
          const int64_t count = std::min(ranges[tap].second, start + piece) - first;
          if (count <= 0) continue;
          const int64_t column = first * columns.stride + tap * columns.dilation - columns.padding;
          add_products(sums + ((span.tap + down) * columns.size + tap) * channels,
                       static_cast<const S*>(call.output) + (line * columns.output + first) * channels,
                       static_cast<const S*>(call.input) + (input_line * columns.input + column) * channels, count,
                       columns.stride, channels);
        }
      }
    }
  }
}

template <class S>
void convolve_as(const ConvolutionCall& call, int threads) {
  const Convolution& shape = call.shape;
  const int64_t lines = shape.batch * shape.rows.output;
  const int copies = call.made == Role::weight ? static_cast<int>(std::min<int64_t>(threads, lines)) : 1;
  const Scratch<Wide<S>> scratch(allocator(), copies * shape.weights());
  const auto weights = WeightMatrices::depthwise({scratch.data(), accumulation_dtype(call.dtype)}, shape);
  if (call.made == Role::weight) {
    for_each_part(copies, [&](int part) {
      sum_over_rows<S>(call, scratch.data() + part * shape.weights(), part_start(lines, copies, part),
                       part_start(lines, copies, part + 1));
    });
    return sum_weights(call, weights, copies);
  }

  copy(weights.exchange(call));
  const bool backward = call.made == Role::input;
  const Sweep sweep(shape.rows, shape.columns, shape.groups, backward);
  const Weighted<S> rule{static_cast<S*>(backward ? call.input : call.output),
                         static_cast<const S*>(backward ? call.output : call.input), scratch.data(),
                         static_cast<const S*>(call.bias), shape.groups};
  const int64_t pieces = shape.batch * sweep.pieces();
  for_each_part(threads, [&](int part) {
    run_sweep(sweep, rule, part_start(pieces, threads, part), part_start(pieces, threads, part + 1));
  });
}

}  // namespace

void depthwise(const ConvolutionCall& call, int threads) {
  visit_floating(call.dtype, [&]<class S>() { convolve_as<S>(call, threads); });
}

}  // namespace reel::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace reel::cpu {

HWY_EXPORT(depthwise);

void convolve_depthwise(const ConvolutionCall& call, int threads) { HWY_DYNAMIC_DISPATCH(depthwise)(call, threads); }

}  // namespace reel::cpu
#endif
