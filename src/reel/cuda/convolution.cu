// Convolution as products of the weight with patches: matrices with a row for each window. A large batch goes through
// in pieces, so that the patches take bounded memory. Whatever is summed further stays in float32 until it is complete.
#include <reel/cuda/blas.h>
#include <reel/cuda/convolution_depthwise.h>
#include <reel/cuda/pixels.h>

namespace reel::cuda {
namespace {

// The working memory of a piece, in elements. More would save few launches, since this much takes 50 microseconds.
constexpr int64_t kPieceElements = int64_t{1} << 25;

// Patches are [windows, groups, taps, inputs].
struct Unfolding {
  Sweep sweep;  // Of one pack for each group.
  Divider<int64_t> packs_per_tap, column_taps, row_taps;
  int64_t groups, first_window, packs;
};

template <class T, int N>
__global__ void __launch_bounds__(kBlockSize)
    unfold_kernel(T* __restrict__ patches, const T* __restrict__ input, const __grid_constant__ Unfolding plan) {
  for (int64_t index = thread_in_grid(); index < plan.packs; index += threads_in_grid()) {
    const auto [taps, pack] = plan.packs_per_tap.divide(index);
    const auto [tap_rows, column_tap] = plan.column_taps.divide(taps);
    const auto [patch, row_tap] = plan.row_taps.divide(tap_rows);
    const Sweep::Target target = plan.sweep.target(plan.first_window * plan.groups + patch);
    const int64_t source =
        plan.sweep.source_under(target, static_cast<int32_t>(row_tap), static_cast<int32_t>(column_tap));
    Pack<T, N> values{};
    if (source >= 0) {
      values = load_pack<N>(input + ((source * plan.groups + target.pack) * plan.packs_per_tap.divisor() + pack) * N);
    }
    store_pack(patches + index * N, values);
  }
}

// Patches are [groups, windows, taps, inputs], and hold every window that reads packs `begin` to `end` of the input.
struct Folding {
  Sweep sweep;
  Divider<int64_t> packs_per_tap;
  int64_t taps, first_window, windows, begin, end;
};

template <class T, int N>
__global__ void __launch_bounds__(kBlockSize)
    fold_kernel(T* __restrict__ input, const Accumulation<T>* __restrict__ patches,
                const __grid_constant__ Folding plan) {
  for (int64_t index = plan.begin + thread_in_grid(); index < plan.end; index += threads_in_grid()) {
    const Sweep::Target target = plan.sweep.target(index);
    const Divider<int64_t>::Result group = plan.packs_per_tap.divide(target.pack);
    Pack<Accumulation<T>, N> sums{};
    plan.sweep.for_each_source(target, [&](Pixel window, int64_t tap) {
      const int64_t patch = group.quotient * plan.windows + window.number - plan.first_window;
      const auto terms =
          load_pack<N>(patches + ((patch * plan.taps + tap) * plan.packs_per_tap.divisor() + group.remainder) * N);
#pragma unroll
      for (int i = 0; i < N; ++i) sums[i] += terms[i];
    });
    store_pack(input + index * N, convert_pack<T>(sums));
  }
}

// out[window, group, k] = sums[group, window, k] + bias[group, k].
template <class T>
__global__ void __launch_bounds__(kBlockSize)
    interleave_kernel(T* __restrict__ out, const Accumulation<T>* __restrict__ sums, const T* __restrict__ bias,
                      int64_t windows, Divider<int64_t> channels, Divider<int64_t> outputs) {
  for (int64_t index = thread_in_grid(); index < windows * channels.divisor(); index += threads_in_grid()) {
    const auto [window, channel] = channels.divide(index);
    const auto [group, k] = outputs.divide(channel);
    const Accumulation<T> sum = sums[(group * windows + window) * outputs.divisor() + k];
    out[index] = convert<T>(bias != nullptr ? sum + convert<Accumulation<T>>(bias[channel]) : sum);
  }
}

template <class T, int N>
class Convolver {
 public:
  Convolver(Context& context, const ConvolutionCall& call)
      : context_(context), call_(call), shape_(call.shape), depth_(shape_.depth()), groups_(shape_.groups) {}

  void make_output() const {
    const Scratch<T> weights = arranged_weights();
    for_each_piece([&](int64_t first, int64_t windows, const T* patches) {
      MatmulCall product = grouped({patches, groups_ * depth_, false}, depth_, {weights.data(), depth_, true},
                                   shape_.outputs * depth_, windows, shape_.outputs, depth_);
      if (groups_ == 1) {
        product.out = output(first);
        product.bias = call_.bias;
        return matmul(context_, product);
      }
      const auto sums = context_.scratch<Wide>(windows * channels());
      product.out = sums.data();
      blas_matmul(context_, product, Sums::wide);
      launch(context_, interleave_kernel<T>, {striding_blocks(context_, windows * channels())}, output(first),
             sums.data(), static_cast<const T*>(call_.bias), windows, Divider<int64_t>(channels()),
             Divider<int64_t>(shape_.outputs));
    });
  }

  void make_weight() const {
    const auto sums = context_.scratch<Wide>(shape_.weights());
    for_each_piece([&](int64_t first, int64_t windows, const T* patches) {
      MatmulCall product = grouped({output(first), channels(), true}, shape_.outputs,
                                   {patches, groups_ * depth_, false}, depth_, shape_.outputs, depth_, windows);
      product.out = sums.data();
      blas_matmul(context_, product, first == 0 ? Sums::wide : Sums::added);
    });
    copy(context_, WeightMatrices::by_output({sums.data(), accumulation_dtype(call_.dtype)}, shape_).exchange(call_));
  }

  // A piece is a band of the input's rows. Windows that straddle two bands are multiplied for both.
  void make_input() const {
    const Scratch<T> weights = arranged_weights();
    const auto patches_of = [&](int64_t first, int64_t windows, void* out) {
      MatmulCall product = grouped({output(first), channels(), false}, shape_.outputs, {weights.data(), depth_, false},
                                   shape_.outputs * depth_, windows, depth_, shape_.outputs);
      product.out = out;
      return product;
    };
    if (shape_.is_pointwise() && groups_ == 1) {
      return matmul(context_, patches_of(0, shape_.output_pixels(), call_.input));
    }

    Convolution upright = shape_;  // A sequence can be cut only as a column, which lies the same in memory.
    if (upright.rows == Window{}) std::swap(upright.rows, upright.columns);
    const int64_t lines = upright.batch * upright.rows.input;
    const int64_t packs_per_pixel = groups_ * shape_.inputs / N;
    const int64_t packs_per_line = upright.columns.input * packs_per_pixel;
    const int64_t output_lines = std::max<int64_t>(kPieceElements / (groups_ * depth_) / upright.columns.output, 1);
    const int64_t step = divide_up(output_lines * upright.rows.input, upright.rows.output);
    for (int64_t line = 0; line < lines; line += step) {
      const Convolution::Band band{line, std::min(line + step, lines)};
      const Convolution::Band readers = upright.outputs_of(band);
      const int64_t first = readers.begin * upright.columns.output;
      const int64_t windows = (readers.end - readers.begin) * upright.columns.output;
      const auto patches = context_.scratch<Wide>(windows * groups_ * depth_);
      if (windows > 0) blas_matmul(context_, patches_of(first, windows, patches.data()), Sums::wide);
      const Folding plan{Sweep(upright.rows, upright.columns, packs_per_pixel, true),
                         Divider<int64_t>(shape_.inputs / N),
                         shape_.taps(),
                         first,
                         windows,
                         band.begin * packs_per_line,
                         band.end * packs_per_line};
      launch(context_, fold_kernel<T, N>, {striding_blocks(context_, plan.end - plan.begin)},
             static_cast<T*>(call_.input), patches.data(), plan);
    }
  }

 private:
  using Wide = Accumulation<T>;

  int64_t channels() const { return groups_ * shape_.outputs; }
  T* output(int64_t window) const { return static_cast<T*>(call_.output) + window * channels(); }

  Scratch<T> arranged_weights() const {
    Scratch<T> weights = context_.scratch<T>(shape_.weights());
    copy(context_, WeightMatrices::by_output({weights.data(), call_.dtype}, shape_).exchange(call_));
    return weights;
  }

  // A product for each group, whose matrices lie the given strides apart. It lacks its output.
  MatmulCall grouped(Matrix a, int64_t a_stride, Matrix b, int64_t b_stride, int64_t m, int64_t n, int64_t k) const {
    MatmulCall product{nullptr, a, b, nullptr, call_.dtype, m, n, k, {}};
    product.batch.add_outer(groups_, {m * n, a_stride, b_stride});
    return product;
  }

  // Calls `body(first_window, windows, patches)`.
  template <class Body>
  void for_each_piece(const Body& body) const {
    const T* const input = static_cast<const T*>(call_.input);
    const int64_t total = shape_.output_pixels();
    const int64_t room = (shape_.is_pointwise() ? 0 : groups_ * depth_) + (groups_ == 1 ? 0 : channels());
    const int64_t step = room == 0 ? total : std::clamp<int64_t>(kPieceElements / room, 1, total);
    const auto patches = context_.scratch<T>(shape_.is_pointwise() ? 0 : step * groups_ * depth_);
    for (int64_t first = 0; first < total; first += step) {
      const int64_t windows = std::min(step, total - first);
      if (shape_.is_pointwise()) {
        body(first, windows, input + first * groups_ * depth_);
        continue;
      }
      const Unfolding plan{Sweep(shape_.rows, shape_.columns, groups_, false),
                           Divider<int64_t>(shape_.inputs / N),
                           Divider<int64_t>(shape_.columns.size),
                           Divider<int64_t>(shape_.rows.size),
                           groups_,
                           first,
                           windows * groups_ * depth_ / N};
      launch(context_, unfold_kernel<T, N>, {striding_blocks(context_, plan.packs)}, patches.data(), input, plan);
      body(first, windows, patches.data());
    }
  }

  Context& context_;
  const ConvolutionCall& call_;
  const Convolution& shape_;
  int64_t depth_, groups_;
};

}  // namespace

void convolution(Context& context, const ConvolutionCall& call) {
  if (call.shape.is_depthwise()) return convolve_depthwise(context, call);
  visit_packs(call.dtype, call.shape.inputs, {call.input}, [&]<class T, int N>() {
    const Convolver<T, N> convolver(context, call);
    switch (call.made) {
      case Role::output: return convolver.make_output();
      case Role::weight: return convolver.make_weight();
      case Role::input: return convolver.make_input();
    }
  });
}

}  // namespace reel::cuda
