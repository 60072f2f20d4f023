#include <support/test.h>

namespace reel::test {

TEST_CASE("A convolution layer has PyTorch's keys, shapes and starting range", "[nn]") {
  manual_seed(1);
  const nn::Conv2d layer(12, 200, {3, 2}, {.groups = 2});
  CHECK(layer.named_parameters().at(0).first == "weight");
  CHECK(layer.named_parameters().at(1).first == "bias");
  CHECK(layer.weight.shape() == Shape{200, 6, 3, 2});
  CHECK(layer.bias.shape() == Shape{200});
  for (const Tensor& parameter : layer.parameters()) {
    CHECK(max(abs(parameter)).item<float>() <= 1 / 6.F);
    CHECK(max(parameter).item<float>() > 0.15);
    CHECK(min(parameter).item<float>() < -0.15);
  }
  CHECK(nn::Conv1d(2, 3, 5, {.bias = false}).parameters().size() == 1);
  CHECK_ERROR(ValueError, "Conv2d*groups is 4*6", nn::Conv2d(4, 6, 3, {.groups = 4}));
  CHECK_ERROR(ValueError, "Conv2d*-1", nn::Conv2d(-1, 6, 3));
  CHECK_ERROR(ValueError, "Conv1d*kernel size*one number", nn::Conv1d(4, 6, {3, 3}));
}

TEST_CASE("Convolution and pooling layers pass their settings on, and print them", "[nn]") {
  const nn::Conv2d image_filter(2, 4, 3, {.stride = {1, 2}, .padding = 2, .dilation = 2, .groups = 2});
  const nn::Sequential model{image_filter, nn::MaxPool2d(3, {.stride = 1}), nn::AvgPool2d(2, {.ceil_mode = true}),
                             nn::AdaptiveAvgPool2d({2, 1})};
  model.to(test_device());
  const Tensor x = on_device(randn({2, 2, 9, 9}));
  const Tensor filtered =
      conv2d(x, image_filter.weight, image_filter.bias, {.stride = {1, 2}, .padding = 2, .dilation = 2, .groups = 2});
  CHECK_THAT(model(x), IsEqual(adaptive_avg_pool2d(
                           avg_pool2d(max_pool2d(filtered, 3, {.stride = 1}), 2, {.ceil_mode = true}), {2, 1})));
  CHECK(to_string(image_filter) == "Conv2d(2, 4, 3, stride={1, 2}, padding=2, dilation=2, groups=2)");
  CHECK(to_string(model.at(1)) == "MaxPool2d(3, stride=1)");
  CHECK(to_string(model.at(2)) == "AvgPool2d(2, ceil_mode=true)");

  const nn::Conv1d filter(9, 3, 4, {.padding = "same", .bias = false});
  const nn::Sequential chain{filter, nn::MaxPool1d(2), nn::AvgPool1d(2, {.stride = 1}), nn::AdaptiveAvgPool1d(2)};
  chain.to(test_device());
  const Tensor pooled = max_pool1d(conv1d(x[0], filter.weight, {}, {.padding = "same"}), 2);
  CHECK_THAT(chain(x[0]), IsEqual(adaptive_avg_pool1d(avg_pool1d(pooled, 2, {.stride = 1}), 2)));
  CHECK(to_string(filter) == "Conv1d(9, 3, 4, padding=same, bias=false)");
}

}  // namespace reel::test
