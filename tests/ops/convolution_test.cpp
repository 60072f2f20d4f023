// Convolution at the sizes that reach each kernel. The op table holds it to a naive reference at small ones.
#include <support/array.h>
#include <support/test.h>

#include <thread>

namespace reel::test {
namespace {

// LibTorch's stride {2, 2} must not pass for a stride and a padding.
template <class Options>
constexpr bool kTakesBareNumbers = requires { Options{2, 2}; };
static_assert(!kTakesBareNumbers<ConvOptions> && !kTakesBareNumbers<nn::ConvLayerOptions> &&
              !kTakesBareNumbers<MaxPoolOptions> && !kTakesBareNumbers<AvgPoolOptions>);

struct Layer {
  Shape input, weight;
  ConvOptions options;
};

// The output, then the gradients of the input, the weight and the bias.
std::vector<Tensor> results(const Layer& layer, DType dtype, Device device) {
  // Sums of whole numbers are exact in any order, so one missing or repeated term shows, and so does a second rounding.
  manual_seed(1);
  const auto draw = [&](const Shape& shape) { return randint(-7, 8, shape).to(device, dtype); };
  const std::vector<Tensor> leaves{draw(layer.input).requires_grad_(), draw(layer.weight).requires_grad_(),
                                   draw({layer.weight[0]}).requires_grad_()};
  const Tensor y = (layer.weight.rank() == 3 ? conv1d : conv2d)(leaves[0], leaves[1], leaves[2], layer.options);
  std::vector<Tensor> all = grad(y, leaves, {.seed = draw(y.shape())});
  all.insert(all.begin(), y.detach());
  return all;
}

void check_exact(const Layer& layer, std::initializer_list<DType> dtypes) {
  CAPTURE(layer.input, layer.weight, layer.options.groups);
  const PerAxis& stride = layer.options.stride;
  const PerAxis& padding = layer.options.padding.amounts();
  const PerAxis& dilation = layer.options.dilation;
  CAPTURE(stride[0], stride[1], padding[0], padding[1], dilation[0], dilation[1]);
  const std::vector<Tensor> expected = results(layer, float64, Device::cpu());
  for (const DType dtype : dtypes) {
    const std::vector<Tensor> actual = results(layer, dtype, test_device());
    for (size_t i = 0; i < actual.size(); ++i) {
      CAPTURE(dtype, i);
      CHECK_THAT(actual[i], IsEqual(expected[i].to(dtype)));
    }
  }
}

bool is_channels_last(const Tensor& x) { return x.permute({0, 2, 3, 1}).is_contiguous(); }

}  // namespace

TEST_CASE("Convolution and its gradients are exact for whole numbers in the layers that networks have", "[ops]") {
  const ThreadCount threads(test_device().is_cpu() ? GENERATE(1, 3) : 1);
  const int64_t batch = is_simulated() ? 1 : 5;
  for (const Layer& layer : std::vector<Layer>{
           {{batch, 1, 28, 28}, {20, 1, 3, 3}, {.padding = 1}},
           {{batch, 3, 30, 33}, {32, 3, 7, 7}, {.stride = 2, .padding = 3}},
           {{batch, 32, 12, 11}, {48, 32, 3, 3}, {.padding = 1}},
           {{1, 19, 21, 20}, {37, 19, 3, 3}, {.stride = 2, .padding = 1}},
           {{batch, 64, 9, 9}, {40, 64, 1, 1}, {}},
           {{batch, 64, 14, 13}, {48, 64, 1, 1}, {.stride = 2}},
           {{batch, 24, 12, 12}, {32, 24, 2, 4}, {.padding = "same", .dilation = {3, 1}}},
           {{batch, 64, 10, 10}, {32, 16, 3, 3}, {.padding = 1, .groups = 4}},
           {{batch, 72, 9, 70}, {72, 1, 3, 5}, {.padding = {1, 2}, .groups = 72}},
           {{batch, 40, 15, 15}, {40, 1, 3, 3}, {.stride = 2, .padding = 1, .groups = 40}},
           {{1, 24, 600}, {32, 24, 5}, {.padding = 4, .dilation = 2}},
           {{1, 17, 700}, {17, 1, 4}, {.stride = 2, .padding = 3, .groups = 17}},
       }) {
    check_exact(layer, {float32, bfloat16, float16});
  }
}

TEST_CASE("16-bit gradients are exact in the layers that oneDNN gets wrong, and where filters share a channel",
          "[ops]") {
  const ThreadCount threads(1);
  for (const Layer& layer : std::vector<Layer>{
           {{2, 38, 7, 40}, {25, 38, 3, 3}, {.padding = 1, .dilation = {3, 2}}},
           {{4, 31, 8, 30}, {21, 31, 1, 1}, {}},
           {{7, 15, 33, 1}, {14, 15, 5, 5}, {.stride = {1, 3}, .padding = 2}},
           {{2, 2, 16, 8}, {16, 1, 7, 7}, {.padding = 3, .groups = 2}},
       }) {
    check_exact(layer, {bfloat16});
  }
}

TEST_CASE("Convolution is exact for whole numbers whatever its settings", "[ops]") {
  Random random;
  const ThreadCount threads(2);
  for (int round = 0; round < (is_simulated() ? 12 : 60); ++round) {
    const auto pair = [&](int64_t low, int64_t high) {
      return PerAxis{random.integer(low, high), random.integer(low, high)};
    };
    const bool is_depthwise = round % 4 == 0;
    const int64_t groups = is_depthwise ? random.integer(2, 40) : round % 4 == 1 ? random.integer(2, 4) : 1;
    const auto channels = [&] { return is_depthwise ? 1 : random.integer(1, is_simulated() ? 10 : 50); };
    const PerAxis kernel = pair(1, 5);
    const PerAxis size = pair(10, 24);
    const Shape weight{groups * channels(), channels(), kernel[0], kernel[1]};
    check_exact(
        {{random.integer(1, 4), groups * weight[1], size[0], size[1]},
         weight,
         {.stride = pair(1, 4), .padding = pair(0, 4), .dilation = round % 3 == 0 ? pair(1, 4) : 1, .groups = groups}},
        {float32, bfloat16});
  }
}

TEST_CASE("A GPU convolves in pieces what would not fit its working memory", "[cuda][.large]") {
  check_exact({{2, 64, 120, 131}, {2, 64, 5, 5}, {.padding = 2}}, {float32});
  check_exact({{1, 64, 60000}, {2, 32, 21}, {.stride = 2, .padding = 3, .groups = 2}}, {bfloat16});
}

TEST_CASE("Threads may run the same convolution at once", "[ops][cpu]") {
  const Tensor x = randn({4, 32, 12, 12});
  const Tensor weight = randn({32, 32, 3, 3});
  const Tensor expected = conv2d(x, weight);
  std::array<Tensor, 3> actual;
  {
    std::vector<std::jthread> threads;
    for (Tensor& result : actual) threads.emplace_back([&] { result = conv2d(x, weight); });
  }
  for (const Tensor& result : actual) CHECK_THAT(result, IsEqual(expected));
}

TEST_CASE("Padding is one number for every side, one for each axis, or a name", "[ops]") {
  const Tensor x = counting({1, 1, 2, 3});
  const Tensor weight = doubles({1, 10}, {1, 1, 1, 2});
  CHECK(conv2d(x, weight, {}, {.padding = 1}).shape() == Shape{1, 1, 4, 4});
  CHECK(conv2d(x, weight, {}, {.padding = {0, 2}}).shape() == Shape{1, 1, 2, 6});
  CHECK_THAT(conv2d(x, weight, {}, {.padding = 0}), IsEqual(doubles({10, 21, 43, 54}, {1, 1, 2, 2})));
  CHECK_THAT(conv2d(x, weight, {}, {.padding = "valid"}), IsEqual(conv2d(x, weight)));
  CHECK_THAT(conv2d(x, weight, {}, {.padding = "same"}), IsEqual(doubles({10, 21, 2, 43, 54, 5}, {1, 1, 2, 3})));
}

TEST_CASE("Channels stay adjacent through a network, and reshape sees past that", "[ops]") {
  const Tensor x = on_device(randn({2, 3, 8, 8})).requires_grad_();
  const auto watched = [](const Tensor& step) {
    CHECK(is_channels_last(step));
    return step;
  };
  const Tensor convolved = watched(conv2d(x, on_device(randn({4, 3, 3, 3}))));
  const Tensor normalized = watched(group_norm(watched(batch_norm(convolved, {}, {}, {.training = true})), 2));
  const Tensor active = watched(relu(normalized * 2 + on_device(randn({4, 1, 1}))));
  const Tensor pooled = avg_pool2d(watched(max_pool2d(active + convolved, 2)), 2, {.stride = 1});
  const Tensor flat = pooled.reshape({2, -1});
  CHECK(to_vector<float>(flat) == to_vector<float>(pooled));
  flat.backward(ones_like(flat));
  CHECK(x.grad().is_contiguous());
  watched(conv2d(x.to(bfloat16), on_device(randn({6, 1, 3, 3}), bfloat16), {}, {.groups = 3}));
}

TEST_CASE("Convolution takes part in autocast", "[ops]") {
  const Tensor weight = on_device(ones({2, 3, 2})).requires_grad_();
  const Autocast scope(bfloat16);
  const Tensor y = conv1d(on_device(ones({1, 3, 4})), weight, on_device(ones({2})));
  CHECK_THAT(y, IsEqual(full({1, 2, 3}, 7, bfloat16)));
  CHECK_THAT(grad(sum(y), {weight})[0], IsEqual(full({2, 3, 2}, 3, float32)));
}

TEST_CASE("Convolution says what does not fit", "[ops]") {
  const Tensor x = counting({1, 4, 5, 5});
  const Tensor weight = counting({6, 4, 3, 3});
  CHECK_ERROR(ValueError, "conv2d*[5, 5]*[channels, height, width]", conv2d(x[0][0], weight));
  CHECK_ERROR(ValueError, "conv1d*[6, 4, 3, 3]*[out, in / groups, size]", conv1d(x[0], weight));
  CHECK_ERROR(ValueError, "conv2d*8 channels*[1, 4, 5, 5]", conv2d(x, weight, {}, {.groups = 2}));
  CHECK_ERROR(ValueError, "conv2d*groups is 4*6", conv2d(x, weight, {}, {.groups = 4}));
  CHECK_ERROR(ValueError, "conv2d*groups is 0", conv2d(x, weight, {}, {.groups = 0}));
  CHECK_ERROR(ValueError, "conv2d*bias*[4]", conv2d(x, weight, counting({4})));
  CHECK_ERROR(TypeError, "conv2d*float64*bias is float32", conv2d(x, weight, counting({6}, float32)));
  CHECK_ERROR(ValueError, "conv2d*stride is 0", conv2d(x, weight, {}, {.stride = {1, 0}}));
  CHECK_ERROR(ValueError, "conv2d*padding is -1", conv2d(x, weight, {}, {.padding = -1}));
  CHECK_ERROR(ValueError, "conv2d*padding is*not between", conv2d(x, weight, {}, {.padding = int64_t{1} << 62}));
  CHECK_ERROR(ValueError, "conv2d*spans 7*size 5", conv2d(x, weight, {}, {.dilation = 3}));
  CHECK_ERROR(ValueError, "conv2d*kernel size is 0", conv2d(x, counting({6, 4, 0, 3})));
  CHECK_ERROR(ValueError, "conv2d*same*stride", conv2d(x, weight, {}, {.stride = 2, .padding = "same"}));
  CHECK_ERROR(ValueError, "full*same*valid", conv2d(x, weight, {}, {.padding = "full"}));
  CHECK_ERROR(ValueError, "conv1d*{1, 2}*one number",
              conv1d(counting({4, 5}), counting({6, 4, 3}), {}, {.stride = {1, 2}}));
}

}  // namespace reel::test
