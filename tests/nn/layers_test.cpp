// The basic layers, Sequential and the recurrent cells.
#include <support/test.h>

namespace reel::test {
namespace {

// Parameter i holds sin(i), sin(i + 1), ... in float64 on the test device.
void set_waves(const nn::Module& module) {
  module.to(test_device(), float64);
  for (int i = 0; const Tensor& parameter : module.parameters()) {
    parameter.detach().copy_(sin(counting(parameter.shape()) + i++));
  }
}

}  // namespace

TEST_CASE("Linear is x @ weight.T + bias, and starts as PyTorch's does", "[nn]") {
  const nn::Linear layer(doubles({1, 2, 3, 4, 5, 6}, {2, 3}), doubles({10, 20}));
  CHECK_THAT(layer(doubles({1, 0, -1})), IsEqual(doubles({8, 18})));
  const nn::Linear wide(100, 400);
  for (const Tensor& values : wide.parameters()) {
    CHECK(max(abs(values)).item<float>() <= 0.1F);
    CHECK(max(abs(values)).item<float>() > 0.09F);
  }
  CHECK(wide.weight.shape() == Shape{400, 100});
  CHECK(nn::Linear(3, 2, false).parameters().size() == 1);
  CHECK_THAT(nn::Linear(0, 2)(ones({1, 0})), IsEqual(zeros({1, 2})));
  CHECK_ERROR(ValueError, "Linear*-1*negative", nn::Linear(-1, 2));
  CHECK_ERROR(ValueError, "Linear*2-D*[3]", nn::Linear(ones({3})));
  CHECK_ERROR(ValueError, "Linear*[2], not [3]", nn::Linear(ones({2, 3}), ones({3})));
}

TEST_CASE("Embedding and EmbeddingBag read rows and leave the padding alone", "[nn]") {
  const nn::Embedding table(4, 2, -1);
  table.to(test_device(), float64);
  CHECK_THAT(table(longs({3})), IsEqual(doubles({0, 0}, {1, 2})));
  sum(table(longs({1, 3, 1}))).backward();
  CHECK_THAT(table.weight.grad(), IsEqual(doubles({0, 0, 2, 2, 0, 0, 0, 0}, {4, 2})));
  CHECK_ERROR(IndexError, "Embedding*padding_idx 4*4 rows", nn::Embedding(4, 2, 4));

  const nn::EmbeddingBag means(counting({4, 1}), {.padding_idx = -4});
  CHECK_THAT(means(longs({0, 1, 2, 3}, {2, 2})), IsEqual(doubles({1, 2.5}, {2, 1})));
  const nn::EmbeddingBag sums(counting({4, 1}), {.mode = Reduce::sum, .include_last_offset = true});
  CHECK_THAT(sums(longs({1, 2, 3}), longs({0, 1, 3}), doubles({5, 10, 100})), IsEqual(doubles({5, 320}, {2, 1})));
}

TEST_CASE("A step on a large table's layer costs only the rows that were read", "[nn]") {
  const nn::EmbeddingBag bags(20000, 16);
  const nn::Embedding rows(bags.weight);
  bags.to(test_device());
  optim::SGD optimizer(bags.parameters());
  const Tensor ids = longs({1, 5, 9, 5}, {2, 2});
  CHECK(peak_of([&] {
          (sum(bags(ids)) + sum(rows(ids))).backward();
          optimizer.step();
        }) < 200000);
}

TEST_CASE("Each activation module is its function", "[nn]") {
  const Tensor x = (counting({2, 3, 2}) - 5) / 2;
  const std::vector<std::pair<nn::Activation, Tensor>> cases{{nn::Identity(), x},
                                                             {nn::ReLU(), relu(x)},
                                                             {nn::LeakyReLU(0.3), leaky_relu(x, 0.3)},
                                                             {nn::GELU(), gelu(x)},
                                                             {nn::GELUTanh(), gelu_tanh(x)},
                                                             {nn::ELU(2), elu(x, 2)},
                                                             {nn::SiLU(), silu(x)},
                                                             {nn::Sigmoid(), sigmoid(x)},
                                                             {nn::Tanh(), tanh(x)},
                                                             {nn::Softplus(), softplus(x)},
                                                             {nn::Softmax(1), softmax(x, 1)},
                                                             {nn::LogSoftmax(0), log_softmax(x, 0)},
                                                             {nn::Flatten(), x.reshape({2, 6})}};
  for (const auto& [module, expected] : cases) {
    CAPTURE(to_string(module));
    CHECK_THAT(module(x), IsEqual(expected));
  }
}

TEST_CASE("Sequential chains modules and functions, and numbers both", "[nn]") {
  nn::Sequential model{nn::Linear(3, 4), tanh, nn::ReLU(), [](const Tensor& x) { return x * 2; }};
  const nn::Sequential copy = model;
  model.push_back(nn::Sequential{nn::Linear(4, 2, false)});
  set_waves(model);
  const Tensor x = counting({5, 3}) / 10;
  const Tensor last = copy.state_dict().at("4.0.weight");
  CHECK_THAT(copy(x), IsEqual(linear(relu(tanh(model.at<nn::Linear>(0)(x))) * 2, last)));
  CHECK(to_string(model) ==
        "Sequential(\n  (0): Linear(3, 4)\n  (1): function\n  (2): ReLU\n  (3): function\n"
        "  (4): Sequential(\n    (0): Linear(4, 2, bias=false)\n  )\n)");
  model.eval();
  CHECK_FALSE(copy.at(-1).is_training());
  CHECK_THAT(nn::Sequential()(x), IsEqual(x));
  CHECK_ERROR(IndexError, "Sequential*5*5 steps", model.at(5));
  CHECK_ERROR(TypeError, "step 2 is ReLU", model.at<nn::Linear>(2));
  CHECK_ERROR(TypeError, "step 1 is a function", model.at(1));
  CHECK_ERROR(ValueError, "cycle", model.push_back(copy));
  CHECK(model.size() == 5);
}

TEST_CASE("Sequential reuses the memory of temporaries, and only theirs", "[nn]") {
  const nn::Sequential model{nn::Identity(), relu, nn::Sigmoid(), nn::Flatten(), nn::Sequential{nn::Tanh()}};
  Tensor x = counting({2, 3, 4}) - 5;
  const Tensor expected = model(x);
  CHECK_THAT(x, IsEqual(counting({2, 3, 4}) - 5));
  const void* const memory = x.data_ptr();
  const Tensor result = model(std::move(x));
  CHECK(result.data_ptr() == memory);
  CHECK_THAT(result, IsEqual(expected));
}

TEST_CASE("The cells give the values and gradients recorded from PyTorch 2.14", "[nn]") {
  const Tensor xs = cos(counting({2, 2, 3}));
  const Tolerance digits{.relative = 0, .absolute = 1e-11};

  const nn::GRUCell gru(3, 2);
  set_waves(gru);
  const Tensor hidden = gru(xs[1], gru(xs[0]));
  sum(square(hidden)).backward();
  CHECK_THAT(hidden,
             IsClose(doubles({-0.454986100611, 0.807423895398, 0.387084115728, 0.361940077809}, {2, 2}), digits));
  CHECK_THAT(gru.bias_hh.grad(), IsClose(doubles({0.0489585829071, 0.0701097339755, -0.0340012464502, -0.252616571821,
                                                  -0.248298267164, 0.211234583412}),
                                         digits));
  CHECK_THAT(gru(xs[1][1], gru(xs[0][1])), IsClose(hidden[1]));

  const nn::LSTMCell lstm(3, 2);
  set_waves(lstm);
  const auto [h, c] = lstm(xs[1], lstm(xs[0]));
  sum(square(h) + square(c)).backward();
  CHECK_THAT(h, IsClose(doubles({-0.128239216604, 0.214776933997, 0.366045581921, 0.133680880965}, {2, 2}), digits));
  CHECK_THAT(c, IsClose(doubles({-0.184337948054, 0.343495469052, 0.431599546356, 0.407958259343}, {2, 2}), digits));
  CHECK_THAT(lstm.bias_hh.grad(), IsClose(doubles({0.241721762687, 0.443082692305, 0.071468887786, 0.121953873799,
                                                   0.184083589386, 0.272169180445, 0.0511940688166, 0.0512285200478}),
                                          digits));
  CHECK(lstm.state_dict().contains("weight_ih"));
}

TEST_CASE("The cells have second derivatives, take empty batches, and check shapes", "[nn]") {
  const nn::GRUCell gru(3, 2, false);
  const nn::LSTMCell lstm(3, 2, false);
  set_waves(gru);
  set_waves(lstm);
  const Tensor input = cos(counting({1, 3}));
  const Tensor state = sin(counting({1, 2}));
  const auto both = [&](const Tensor& x, const Tensor& h) { return lstm(x, {gru(x, h), h}).h; };
  CHECK_THAT(gradcheck(both, {input, state}, {.order = 2}), Passes());
  CHECK(both(counting({0, 3}), counting({0, 2})).shape() == Shape{0, 2});
  CHECK_ERROR(ValueError, "GRUCell*[1, 2]*[batch, 3]", gru(state));
  CHECK_ERROR(ValueError, "LSTMCell*[4, 3]*[4, 2], not [1, 2]", lstm(counting({4, 3}), {counting({4, 2}), state}));
  CHECK_ERROR(ValueError, "GRUCell*hidden_size -1", nn::GRUCell(1, -1));
}

}  // namespace reel::test
