// Convolution and pooling as networks use them, forward and backward.
#include "harness.h"
using namespace yardstick;

namespace windows {

struct Settings {
  int64_t stride = 1, padding = 0, dilation = 1, groups = 1;
};

#ifdef TORCH_VERSION
static Tensor convolve(const Tensor& x, const Tensor& weight, const Tensor& bias, const Settings& s) {
  return x.dim() == 3 ? at::conv1d(x, weight, bias, s.stride, s.padding, s.dilation, s.groups)
                      : at::conv2d(x, weight, bias, s.stride, s.padding, s.dilation, s.groups);
}
static Tensor largest(const Tensor& x, int64_t size, const Settings& s) {
  return at::max_pool2d(x, size, s.stride, s.padding);
}
static Tensor average(const Tensor& x, int64_t size, const Settings& s) {
  return at::avg_pool2d(x, size, s.stride, s.padding);
}
static std::vector<Tensor> gradients(const Tensor& y, const std::vector<Tensor>& inputs, const Tensor& seed) {
  return torch::autograd::grad({y}, inputs, {seed});
}
#else
static Tensor convolve(const Tensor& x, const Tensor& weight, const Tensor& bias, const Settings& s) {
  return (x.dim() == 3 ? reel::conv1d : reel::conv2d)(
      x, weight, bias, {.stride = s.stride, .padding = s.padding, .dilation = s.dilation, .groups = s.groups});
}
static Tensor largest(const Tensor& x, int64_t size, const Settings& s) {
  return reel::max_pool2d(x, size, {.stride = s.stride, .padding = s.padding});
}
static Tensor average(const Tensor& x, int64_t size, const Settings& s) {
  return reel::avg_pool2d(x, size, {.stride = s.stride, .padding = s.padding});
}
static std::vector<Tensor> gradients(const Tensor& y, const std::vector<Tensor>& inputs, const Tensor& seed) {
  return reel::grad(y, inputs, {.seed = seed});
}
#endif

// Channels-last is how images lie inside a network in Reel, and is LibTorch's fastest route too.
enum class Memory { channels_last, row_major };

// A leaf's gradient is row-major, so the leaf holds the elements as they lie, and the layer gets a view of it.
static Tensor stored(Inputs& in, Dims shape, Memory memory) {
  if (memory == Memory::channels_last) std::rotate(shape.begin() + 1, shape.begin() + 2, shape.end());
  return in.normal(shape);
}
static Tensor images(const Tensor& x, Memory memory) {
  if (memory == Memory::row_major) return x;
  return x.dim() == 3 ? x.permute({0, 2, 1}) : x.permute({0, 3, 1, 2});
}

// Runs `layer()`, and takes the gradients of all the `leaves`. The first one's is checked.
template <class Layer>
Step differentiating(Inputs& in, std::vector<Tensor> leaves, Memory memory, Layer layer) {
  for (Tensor& leaf : leaves) leaf.requires_grad_();
  const Tensor y = layer();
  Dims shape;
  for (int64_t axis = 0; axis < y.dim(); ++axis) shape.push_back(y.size(axis));
  const Tensor seed = images(stored(in, shape, memory), memory);
  return [=] { return gradients(layer(), leaves, seed)[0]; };
}

enum class Passes { all, parameters_only, forward };

static Step convolving(Inputs& in, const Dims& shape, int64_t filters, int64_t size, const Settings& settings,
                       Passes passes = Passes::all, Memory memory = Memory::channels_last) {
  Dims weight_shape{filters, shape[1] / settings.groups};
  weight_shape.resize(shape.size(), size);
  const Tensor x = stored(in, shape, memory), weight = in.normal(weight_shape, 0.1F), bias = in.normal({filters});
  const auto layer = [=] { return convolve(images(x, memory), weight, bias, settings); };
  if (passes == Passes::forward) return layer;
  std::vector<Tensor> leaves{weight, bias};
  if (passes == Passes::all) leaves.push_back(x);
  return differentiating(in, leaves, memory, layer);
}

template <class Pool>
Step pooling(Inputs& in, const Dims& shape, Pool pool, int64_t size, const Settings& settings,
             Memory memory = Memory::channels_last) {
  const Tensor x = stored(in, shape, memory);
  return differentiating(in, {x}, memory, [=] { return pool(images(x, memory), size, settings); });
}

WORKLOAD(conv_tiny) { return convolving(in, {in.large(2), 4, 8, 8}, in.about(8), 3, {.padding = 1}); }
WORKLOAD(conv_1x1) { return convolving(in, {in.large(8), in.about(256), 14, 14}, in.about(128), 1, {}); }
WORKLOAD(conv_3x3) { return convolving(in, {in.large(4), in.about(64), 56, 56}, in.about(64), 3, {.padding = 1}); }
WORKLOAD(conv_3x3_wide) {
  return convolving(in, {in.large(8), in.about(256), 14, 14}, in.about(256), 3, {.padding = 1});
}
WORKLOAD(conv_3x3_row_major) {
  return convolving(in, {in.large(8), in.about(32), 32, 32}, in.about(32), 3, {.padding = 1}, Passes::all,
                    Memory::row_major);
}
WORKLOAD(conv_3x3_one_image_forward) {
  return convolving(in, {1, in.about(256), 14, 14}, in.about(256), 3, {.padding = 1}, Passes::forward);
}
WORKLOAD(conv_strided) {
  return convolving(in, {in.large(8), in.about(64), 28, 28}, in.about(128), 3, {.stride = 2, .padding = 1});
}
WORKLOAD(conv_stem) {
  return convolving(in, {in.large(2), 3, 224, 224}, in.about(64), 7, {.stride = 2, .padding = 3},
                    Passes::parameters_only);
}
WORKLOAD(conv_grouped) { return convolving(in, {in.large(4), 128, 28, 28}, 128, 3, {.padding = 1, .groups = 32}); }
WORKLOAD(conv_depthwise) {
  const int64_t channels = in.about(144);
  return convolving(in, {in.large(8), channels, 28, 28}, channels, 3, {.padding = 1, .groups = channels});
}
WORKLOAD(conv1d_dilated) {
  return convolving(in, {in.large(8), in.about(64), in.about(1000)}, in.about(64), 3, {.padding = 4, .dilation = 4});
}

WORKLOAD(max_pool) { return pooling(in, {in.large(32), in.about(32), 28, 28}, largest, 2, {.stride = 2}); }
WORKLOAD(max_pool_overlapping) {
  return pooling(in, {in.large(4), in.about(64), 56, 56}, largest, 3, {.stride = 2, .padding = 1});
}
WORKLOAD(max_pool_row_major) {
  return pooling(in, {in.large(32), in.about(32), 28, 28}, largest, 2, {.stride = 2}, Memory::row_major);
}
WORKLOAD(avg_pool) { return pooling(in, {in.large(32), in.about(32), 28, 28}, average, 2, {.stride = 2}); }

}  // namespace windows
