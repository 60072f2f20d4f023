// Picks a convolution's route from its dtype and its sizes.
#include <reel/cpu/allocator.h>
#include <reel/cpu/convolution.h>
#include <reel/cpu/kernels.h>
#include <reel/cpu/parallel.h>

namespace reel::cpu {
namespace {

// A thread is worth waking for this many multiplications.
constexpr int64_t kGrain = int64_t{1} << 19;

int64_t work(const Convolution& shape) {
  return static_cast<int64_t>(
      std::min(static_cast<double>(shape.output_pixels()) * static_cast<double>(shape.weights()), 0x1p60));
}

bool suits_library(const ConvolutionCall& call) {
  // The input's gradient has its vectors along the input's channels, where unfolding has them along a whole window.
  constexpr int64_t kFewInputs = 4;
  // The weight's gradient drops to a quarter of its speed once an image of this many elements leaves the cache.
  constexpr int64_t kLargeImage = int64_t{1} << 17;
  // Copying a window costs little beside its products with this many filters.
  constexpr int64_t kManyOutputs = 32;
  const Convolution& shape = call.shape;
  if (work(shape) < kGrain / 2) return false;
  if (call.made == Role::input && shape.groups * shape.inputs <= kFewInputs) return false;
  if (call.dtype != float32) return true;
  if (shape.is_pointwise() && shape.groups == 1) return false;
  const int64_t image = shape.input_pixels() / shape.batch * shape.inputs;
  return call.made != Role::weight || image < kLargeImage || shape.outputs < kManyOutputs || shape.inputs <= kFewInputs;
}

void convert(Buffer to, Buffer from, int64_t count) {
  CopyCall call{to, from, {}, false};
  call.loop.add_outer(count, {1, 1});
  copy(call);
}

void convolve_widened(const ConvolutionCall& call) {
  const Convolution& shape = call.shape;
  const int64_t channels = shape.groups * shape.outputs;
  // By role.
  const std::array<void*, 3> narrow{call.output, call.input, call.weight};
  const std::array counts{shape.output_pixels() * channels, shape.input_pixels() * shape.groups * shape.inputs,
                          shape.weights()};
  const std::array wide{Scratch<float>(allocator(), counts[0]), Scratch<float>(allocator(), counts[1]),
                        Scratch<float>(allocator(), counts[2])};
  const auto made = static_cast<size_t>(call.made);
  for (size_t role = 0; role < narrow.size(); ++role) {
    if (role != made) convert({wide[role].data(), float32}, {narrow[role], call.dtype}, counts[role]);
  }
  const Scratch<float> bias(allocator(), call.bias != nullptr ? channels : 0);
  if (call.bias != nullptr) {
    convert({bias.data(), float32}, {const_cast<void*>(call.bias), call.dtype}, channels);  // NOLINT(*-const-cast)
  }
  convolution({call.made, float32, shape, wide[0].data(), wide[1].data(), wide[2].data(), bias.data()});
  convert({narrow[made], call.dtype}, {wide[made].data(), float32}, counts[made]);
}

}  // namespace

void sum_weights(const ConvolutionCall& call, const WeightMatrices& first, int parts) {
  if (parts == 1) return copy(first.exchange(call));
  const int64_t count = call.shape.weights();
  const Scratch<std::byte> scratch(allocator(), count * size_of(first.buffer.dtype));
  WeightMatrices total = first;
  total.buffer.data = scratch.data();
  ReduceCall sum{Reduction::sum, total.buffer, first.buffer, {}, {}, 1};
  sum.kept.add_outer(count, {1, 1});
  sum.reduced.add_outer(parts, {count});
  reduce(sum);
  copy(total.exchange(call));
}

void convolution(const ConvolutionCall& call) {
  const int threads = parts_for(work(call.shape), kGrain);
  if (suits_library(call) && try_convolve_with_library(call, threads)) return;
  if (call.shape.is_depthwise()) return convolve_depthwise(call, threads);
  if (call.dtype == float16 || call.dtype == bfloat16) return convolve_widened(call);
  convolve_by_unfolding(call, threads);
}

}  // namespace reel::cpu
