// Depthwise convolution. The weight is held as [taps, channels], so that its packs match those of a pixel.
#include <reel/cuda/convolution_depthwise.h>
#include <reel/cuda/pixels.h>

namespace reel::cuda {
namespace {

template <class Wide, class T, int N>
REEL_DEVICE void add_products(Pack<Wide, N>& sums, const Pack<T, N>& a, const Pack<T, N>& b) {
#pragma unroll
  for (int i = 0; i < N; ++i) sums[i] = std::fma(convert<Wide>(a[i]), convert<Wide>(b[i]), sums[i]);
}

// Makes the output, or backward the input.
template <class T, int N>
__global__ void __launch_bounds__(kBlockSize, kPixelBlocks)
    filter_kernel(T* __restrict__ out, const T* __restrict__ in, const T* __restrict__ weights,
                  const T* __restrict__ bias, int64_t channels, int64_t packs, const __grid_constant__ Sweep sweep) {
  using Wide = Accumulation<T>;
  for (int64_t index = thread_in_grid(); index < packs; index += threads_in_grid()) {
    const Sweep::Target target = sweep.target(index);
    const int64_t channel = target.pack * N;
    Pack<Wide, N> sums{};
    if (bias != nullptr) sums = convert_pack<Wide>(load_pack<N>(bias + channel));
    sweep.for_each_source(target, [&](Pixel source, int64_t tap) {
      add_products(sums, load_pack<N>(in + source.number * channels + channel),
                   load_pack<N>(weights + tap * channels + channel));
    });
    store_pack(out + index * N, convert_pack<T>(sums));
  }
}

// The output's pixels are cut into slices, each of which gives a whole weight.
struct Slices {
  Sweep sweep;  // Of one pack for each pixel.
  Divider<int64_t> packs_per_pixel, column_taps, row_taps;
  int64_t pixels, pixels_per_slice, packs;
};

// A thread sums one pack of one tap over one slice. The taps of a slice are neighbours, and share its reads in cache.
template <class T, int N>
__global__ void __launch_bounds__(kBlockSize, kPixelBlocks)
    weight_kernel(Accumulation<T>* __restrict__ partial, const T* __restrict__ output, const T* __restrict__ input,
                  const __grid_constant__ Slices slices) {
  const int64_t channels = slices.packs_per_pixel.divisor() * N;
  for (int64_t index = thread_in_grid(); index < slices.packs; index += threads_in_grid()) {
    const auto [taps, pack] = slices.packs_per_pixel.divide(index);
    const auto [tap_rows, column_tap] = slices.column_taps.divide(taps);
    const auto [slice, row_tap] = slices.row_taps.divide(tap_rows);
    const int64_t end = std::min((slice + 1) * slices.pixels_per_slice, slices.pixels);
    Pack<Accumulation<T>, N> sums{};
#pragma unroll 2
    for (int64_t pixel = slice * slices.pixels_per_slice; pixel < end; ++pixel) {
      const int64_t source = slices.sweep.source_under(slices.sweep.target(pixel), static_cast<int32_t>(row_tap),
                                                       static_cast<int32_t>(column_tap));
      if (source < 0) continue;
      add_products(sums, load_pack<N>(output + pixel * channels + pack * N),
                   load_pack<N>(input + source * channels + pack * N));
    }
    store_pack(partial + index * N, sums);
  }
}

template <class T, int N>
void make_weight(Context& context, const ConvolutionCall& call) {
  // Enough threads to fill any GPU, each with enough pixels to repay its partial sum.
  constexpr int64_t kThreads = int64_t{1} << 18;
  constexpr int64_t kFewestPixels = 32;
  const Convolution& shape = call.shape;
  const int64_t count = shape.weights();
  const int64_t pixels = shape.output_pixels();
  // Whatever N is, so that alignment does not change the order of the sum.
  const int64_t wanted = divide_up(kThreads * kPackSize<T>, count);
  const int64_t pixels_per_slice = std::max(divide_up(pixels, wanted), kFewestPixels);
  const int64_t parts = divide_up(pixels, pixels_per_slice);
  const Slices slices{Sweep(shape.rows, shape.columns, 1, false),
                      Divider<int64_t>(shape.groups / N),
                      Divider<int64_t>(shape.columns.size),
                      Divider<int64_t>(shape.rows.size),
                      pixels,
                      pixels_per_slice,
                      parts * count / N};
  const auto partial = context.scratch<Accumulation<T>>(parts * count);
  launch(context, weight_kernel<T, N>, {striding_blocks(context, slices.packs)}, partial.data(),
         static_cast<const T*>(call.output), static_cast<const T*>(call.input), slices);

  const DType wide = accumulation_dtype(call.dtype);
  const auto total = context.scratch<Accumulation<T>>(count);
  ReduceCall sum{Reduction::sum, {total.data(), wide}, {partial.data(), wide}, {}, {}, 1};
  sum.kept.add_outer(count, {1, 1});
  sum.reduced.add_outer(parts, {count});
  reduce(context, sum);
  copy(context, WeightMatrices::depthwise(sum.out, shape).exchange(call));
}

template <class T, int N>
void convolve_as(Context& context, const ConvolutionCall& call) {
  if (call.made == Role::weight) return make_weight<T, N>(context, call);
  const Convolution& shape = call.shape;
  const auto weights = context.scratch<T>(shape.weights());
  copy(context, WeightMatrices::depthwise({weights.data(), call.dtype}, shape).exchange(call));
  const bool backward = call.made == Role::input;
  const Sweep sweep(shape.rows, shape.columns, shape.groups / N, backward);
  const int64_t packs = shape.batch * sweep.packs_per_image();
  launch(context, filter_kernel<T, N>, {striding_blocks(context, packs)},
         static_cast<T*>(backward ? call.input : call.output),
         static_cast<const T*>(backward ? call.output : call.input), weights.data(), static_cast<const T*>(call.bias),
         shape.groups, packs, sweep);
}

}  // namespace

void convolve_depthwise(Context& context, const ConvolutionCall& call) {
  visit_packs(call.dtype, call.shape.groups, {call.output, call.input, call.bias},
              [&]<class T, int N>() { convolve_as<T, N>(context, call); });
}

}  // namespace reel::cuda
