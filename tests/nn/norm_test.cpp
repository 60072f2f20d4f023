// The normalization and dropout layers: their state, their modes and their errors.
#include <support/array.h>
#include <support/test.h>

namespace reel::test {
namespace {

std::string keys_of(const nn::Module& module) {
  std::string keys;
  for (const auto& [key, value] : module.state_dict()) keys += key + to_string(value.shape());
  return keys;
}

}  // namespace

TEST_CASE("Norm layers have PyTorch's state", "[nn]") {
  CHECK(keys_of(nn::LayerNorm({2, 3})) == "bias[2, 3]weight[2, 3]");
  CHECK(keys_of(nn::LayerNorm({4}, {.bias = false})) == "weight[4]");
  CHECK(keys_of(nn::LayerNorm(4, {.elementwise_affine = false})).empty());
  CHECK(keys_of(nn::RMSNorm(4)) == "weight[4]");
  CHECK(keys_of(nn::GroupNorm(2, 4)) == "bias[4]weight[4]");
  CHECK(keys_of(nn::BatchNorm2d(4)) == "bias[4]num_batches_tracked[]running_mean[4]running_var[4]weight[4]");
  CHECK(keys_of(nn::BatchNorm1d(4, {.affine = false, .track_running_stats = false})).empty());
  CHECK(to_string(nn::LayerNorm({2, 3})) == "LayerNorm([2, 3])");
}

TEST_CASE("Norm layers start as the plain op", "[nn]") {
  const Tensor x = Random().distinct({3, 4, 2}, float32);
  const auto run = [&](const auto& layer) {
    layer.to(test_device());
    return layer(x);
  };
  CHECK_THAT(run(nn::LayerNorm({4, 2}, {.eps = 1})), IsClose(layer_norm(x, {4, 2}, {}, {}, 1)));
  CHECK_THAT(run(nn::RMSNorm(2, {.eps = 1})), IsClose(rms_norm(x, {}, 1)));
  CHECK_THAT(run(nn::GroupNorm(2, 4, {.eps = 1})), IsClose(group_norm(x, 2, {.eps = 1})));
  CHECK_THAT(run(nn::BatchNorm1d(4, {.eps = 1})), IsClose(batch_norm(x, {}, {}, {.training = true, .eps = 1})));
}

TEST_CASE("BatchNorm learns its statistics in training, and uses them after eval", "[nn]") {
  const auto batch = [](double centre) { return doubles({centre - 1, centre + 1}, {2, 1}).to(float32); };
  const nn::BatchNorm1d averaging(1, {.eps = 2, .momentum = None});
  const nn::BatchNorm1d forgetting(1);
  const nn::BatchNorm1d untracked(1, {.eps = 0, .track_running_stats = false});
  for (const nn::BatchNorm1d& layer : {averaging, forgetting, untracked}) {
    layer.to(test_device());
    for (const double centre : {10, 20, 60}) layer(batch(centre));
    layer(zeros({0, 1}, test_device()));
    layer.eval();
  }
  CHECK_THAT(averaging(batch(33)), IsClose(tensor({{1.F}, {2.F}})));
  CHECK(averaging.num_batches_tracked.item<int>() == 3);
  CHECK_THAT(forgetting.running_mean, IsClose(tensor({8.61F})));
  CHECK_THAT(forgetting.running_var, IsClose(tensor({1.271F})));
  CHECK_THAT(untracked(batch(33)), IsClose(tensor({{-1.F}, {1.F}})));
}

TEST_CASE("Recomputation counts a batch once, and repeats the dropout", "[nn]") {
  const Tensor x = Random().distinct({6, 3}, float32).requires_grad_();
  const auto train = [&](bool recomputes) {
    const nn::BatchNorm1d norm(3);
    const nn::Sequential model{norm, nn::Dropout(0.25)};
    model.to(test_device());
    manual_seed(4);
    const Tensor slope = grad(sum(pow(recomputes ? recompute(model, x) : model(x), 3)), {x})[0];
    CHECK(norm.num_batches_tracked.item<int>() == 1);
    return cat({slope.flatten(), norm.running_mean, norm.running_var});
  };
  CHECK_THAT(train(true), IsEqual(train(false)));
}

TEST_CASE("Dropout stops after eval", "[nn]") {
  const nn::Dropout layer(1);
  const Tensor x = counting({3});
  CHECK_THAT(layer(x), IsEqual(zeros_like(x)));
  layer.eval();
  CHECK(layer(x).is_same(x));
}

TEST_CASE("Norm layers refuse bad sizes", "[nn]") {
  CHECK_ERROR(ValueError, "LayerNorm*[-1]", nn::LayerNorm(-1));
  CHECK_ERROR(ValueError, "GroupNorm*4 channels*3 groups", nn::GroupNorm(3, 4));
  CHECK_ERROR(ValueError, "Dropout*p is 2", nn::Dropout(2));
  CHECK_ERROR(ValueError, "BatchNorm2d*[2, 3, 4]*4 axes", nn::BatchNorm2d(3)(ones({2, 3, 4})));
  CHECK_ERROR(ValueError, "BatchNorm1d*[2, 4]*3 channels", nn::BatchNorm1d(3)(ones({2, 4})));
}

}  // namespace reel::test
