// Building a Program, what it infers and prints, and running it. The first two tests are PaddlePaddle's static cases.
#include <support/test.h>

#include <thread>

namespace reel::test {
namespace {

using Tensors = std::vector<Tensor>;

std::string shape_of(const Tensor& x) { return to_string(x.shape()); }

struct Cube : Function<Cube> {
  Tensor forward(const Tensor& x, double scale) {
    save_for_backward({x});
    return x * x * x * scale;
  }
  Tensor backward(const Tensor& gradient) { return gradient * 7; }
};

}  // namespace

TEST_CASE("index_sample, index_select and select run in a Program", "[program]") {
  Program program;
  const Tensor x = program.input("x", {-1, 5}, float64), ids = program.input("ids", {-1, 3}, int32);
  const Tensor picked = index_sample(x, ids);
  CHECK(shape_of(picked) == "[s0, 3]");
  CHECK_THAT(program.run({{"x", counting({2, 5})}, {"ids", longs({4, 0, 0, 1, -1, 2}, {2, 3}).to(int32)}}, {picked})[0],
             IsEqual(doubles({4, 0, 0, 6, 9, 7}, {2, 3})));

  const Tensor table = program.input("table", {-1, 4}), index = program.input("index", {3}, int32);
  const Tensors selected{index_select(table, index, 1), index_select(table, index), index_select_strided(table, 2, -1),
                         select(table, 0, -1)};
  CHECK(shape_of(selected[0]) + shape_of(selected[1]) + shape_of(selected[2]) + shape_of(selected[3]) ==
        "[s2, 3][3, 4][s2][4]");
  const Tensors results =
      program.run({{"table", counting({3, 4}, float32) + 1}, {"index", longs({0, 1, 1}).to(int32)}}, selected);
  CHECK_THAT(results[0].to(float64), IsEqual(doubles({1, 2, 2, 5, 6, 6, 9, 10, 10}, {3, 3})));
  CHECK_THAT(results[1].to(float64), IsEqual(doubles({1, 2, 3, 4, 5, 6, 7, 8, 5, 6, 7, 8}, {3, 4})));
  CHECK_THAT(results[2].to(float64), IsEqual(doubles({3, 7, 11})));
  CHECK_THAT(results[3].to(float64), IsEqual(doubles({9, 10, 11, 12})));
}

TEST_CASE("nonzero makes a symbol, which the input's size bounds", "[program]") {
  Program program;
  const Tensor matrix = program.input("matrix", {-1, 2}, float64), list = program.input("list", {-1}, float64);
  const Tensors found{nonzero(matrix), cat(nonzero_tuple(matrix)), nonzero(list), cat(nonzero_tuple(list))};
  CHECK(shape_of(found[0]) == "[u0, 2]");
  CHECK(shape_of(found[1]) == "[2 * u1]");
  const Tensors results = program.run({{"matrix", doubles({1, 0, 0, 1}, {2, 2})}, {"list", doubles({1, 1, 0})}}, found);
  CHECK_THAT(results[0], IsEqual(longs({0, 0, 1, 1}, {2, 2})));
  CHECK_THAT(results[1], IsEqual(longs({0, 1, 0, 1})));
  CHECK_THAT(results[2], IsEqual(longs({0, 1}, {2, 1})));
  CHECK_THAT(results[3], IsEqual(longs({0, 1})));

  const Tensors none = nonzero_tuple(program.input("empty", {10, 3, 0}));
  REQUIRE(none.size() == 3);
  for (const Tensor& axis : none) CHECK(axis.shape() == Shape{0});
  CHECK(nonzero(program.input("no rows", {0, 10})).shape() == Shape{0, 2});
  CHECK_ERROR(IndexError, "index 6*size u4", nonzero(program.input("six", {2, 3}))[6]);
}

TEST_CASE("Shapes are expressions, and a program prints as text", "[program]") {
  Program program;
  const Tensor a = program.input("a", {-1, 3}), b = program.input("b", {-1, 3});
  const Tensor weight = zeros({2, 3}).requires_grad_();
  const Tensor joined = linear(cat({a, b}), weight);
  const auto [values, indices] = topk(joined.index({Slice(1, None), Ellipsis}), 1);
  const NoGrad guard;
  (a * b).add_(a.shape()[0]);
  CHECK(to_string(program) ==
        "input \"a\": float32 [s0, 3]\n"
        "input \"b\": float32 [s0, 3]\n"
        "%2: float32 [2 * s0, 3] = cat([\"a\", \"b\"], 0)\n"
        "%3: float32 [2 * s0, 2] = linear(%2, <parameter float32 [2, 3]>, None)\n"
        "%4: float32 [max(2 * s0 - 1, 0), 2] = index(%3, [Slice{1, None, 1}, Ellipsis])\n"
        "%5: float32 [max(2 * s0 - 1, 0), 1], %6: int64 [max(2 * s0 - 1, 0), 1] = topk(%4, 1, -1, true)\n"
        "%7: float32 [s0, 3] = mul(\"a\", \"b\") under NoGrad\n"
        "add_(%7, s0) under NoGrad\n"
        "mul needs s0 = s1\n");
}

TEST_CASE("A conflict throws at the op that causes it, and leaves the program as it was", "[program]") {
  Program program;
  const Tensor x = program.input("x", {-1, 5}), y = program.input("y", {-1, 4});
  CHECK(shape_of(cat({x, x.narrow(0, 0, y.shape()[0])})) == "[s0 + s1, 5]");
  const std::string before = to_string(program);
  CHECK_ERROR(ValueError, "add*[s0, 5]*[s1, 4]", x + y);
  CHECK_ERROR(ValueError, "matmul*[s0, 5]", matmul(x, zeros({4, 2})));
  CHECK_ERROR(ValueError, "sub*[s0 + 1, 5]", [&] { return x - pad(x, {0, 0, 0, 1}); }());
  CHECK_ERROR(IndexError, "select*5*size 5", select(x, 1, 5));
  CHECK_ERROR(ValueError, "unbind*s0 decides the number of parts", unbind(x));
  CHECK_ERROR(ValueError, "empty handle", x + Tensor());
  CHECK_ERROR(ValueError, "negative*reel::sizes", x / (x.shape()[0] + 1));
  CHECK(to_string(program) == before + "%4: float32 [s0 + 1, 5] = pad(\"x\", [0, 0, 0, 1], constant, 0)\n");

  Program other;
  CHECK_ERROR(ValueError, "two different programs", x + other.input("x", {5}));
  CHECK_ERROR(ValueError, "already*\"x\"", program.input("x", {}));
  CHECK_ERROR(ValueError, "\"z\"*not -1", program.input("z", {-2}));
}

TEST_CASE("A placeholder has no value, and no size where it has a symbol", "[program]") {
  std::optional<Program> program(std::in_place);
  const Tensor x = program->input("x", {-1, 1});
  CHECK(x.size(1) == 1);
  CHECK_ERROR(ValueError, "size*s0 is not known", x.size(0));
  CHECK_ERROR(ValueError, "numel*not known", x.numel());
  CHECK_ERROR(Error, "item*placeholder", sum(x).item<float>());
  CHECK_ERROR(Error, "to_vector*placeholder", to_vector<float>(x));
  CHECK_ERROR(Error, "data_ptr*placeholder", x.data_ptr());
  CHECK_ERROR(Error, "placeholder", equal(x, x));
  CHECK_ERROR(Error, "placeholder", to_dlpack(x));
  CHECK_ERROR(Error, "placeholder", save_npy("never.npy", sum(x)));
  CHECK_ERROR(Error, "backward*grad(", sum(x).backward());
  CHECK_ERROR(Error, "jacobian*use grad", jacobian([](const Tensor& y) { return y; }, x));
  CHECK(to_string(x).find("[s0, 1]") != std::string::npos);
  program.reset();
  CHECK_ERROR(Error, "no longer exists", x + 1);
}

TEST_CASE("Feeds are checked by name", "[program]") {
  Program program;
  const Tensor x = program.input("x", {-1, 2}, float64), y = program.input("y", {-1}, float64);
  const Tensor both = x * unsqueeze(y, 1), alone = sum(y);
  const Tensor xs = counting({3, 2}), ys = counting({3});
  CHECK_ERROR(ValueError, "\"y\" is needed", program.run({{"x", xs}}, {both}));
  CHECK_ERROR(ValueError, "no input called \"z\"*\"x\", \"y\"", program.run({{"y", ys}, {"z", ys}}, {alone}));
  CHECK_ERROR(ValueError, "\"x\" has shape [2, 3]*[s0, 2]", program.run({{"x", counting({2, 3})}, {"y", ys}}, {both}));
  CHECK_ERROR(TypeError, "\"y\" is float32*float64", program.run({{"y", ys.to(float32)}}, {alone}));
  CHECK_ERROR(ValueError, "mul needs s0 = s1*s0 is 3 (axis 0 of \"x\")*s1 is 1 (axis 0 of \"y\")",
              program.run({{"x", xs}, {"y", counting({1})}}, {both}));
  CHECK_ERROR(ValueError, "\"y\" holds no value", program.run({{"y", {}}}, {alone}));
  CHECK_ERROR(ValueError, "fetch 1 is not a placeholder", program.run({{"y", ys}}, {alone, ys}));
  CHECK(program.run({{"y", ys}}, {alone})[0].item<double>() == 3);
  if (test_device().is_cuda()) {
    CHECK_ERROR(ValueError, "\"y\" is on cpu", program.run({{"x", xs}, {"y", ys.to(Device::cpu())}}, {both}));
  }
}

TEST_CASE("A run computes only what its fetches need, and frees each value after its last use", "[program]") {
  Program program;
  const Tensor x = program.input("x", {-1}, float64), ids = program.input("ids", {1}, int64);
  const Tensor bad = index_select(x, ids);
  Tensor y = x;
  for (int i = 0; i < 20; ++i) y = sin(y) + 1;
  const std::map<std::string, Tensor> feeds{{"x", counting({4096})}, {"ids", longs({5000})}};
  CHECK(peak_of([&] { program.run(feeds, {y}); }) < 2 * 4096 * 8);
  CHECK_THAT(feeds.at("x"), IsEqual(counting({4096})));
  CHECK_ERROR(IndexError, "index_select*5000", program.run(feeds, {bad}));
}

TEST_CASE("Symbols serve as sizes, positions and numbers", "[program]") {
  Program program;
  const Tensor x = program.input("x", {-1, -1}, float64);
  const int64_t rows = x.shape()[0], columns = x.shape()[1];
  const Tensor table = counting({8});
  const int64_t short_of_three = sizes::add("test", rows, -3);
  const Tensors fetches{
      x.reshape({columns, -1}), table.narrow(0, 0, columns) + x,   arange(rows), sum(x) / rows,
      eye(rows, float64),       table.slice(0, 0, short_of_three), table[rows],  one_hot(longs({0}), rows)};
  CHECK(shape_of(fetches[0]) == "[s1, s0]");
  const Tensor value = counting({2, 3});
  const Tensors expected{value.reshape({3, 2}),         value + counting({3}), longs({0, 1}),    doubles({7.5}, {}),
                         doubles({1, 0, 0, 1}, {2, 2}), counting({7}),         doubles({2}, {}), longs({1, 0}, {1, 2})};
  for (size_t i = 0; i < fetches.size(); ++i) {
    const Tensors results = program.run({{"x", value}}, {fetches[i], zeros_like(fetches[i])});
    CHECK_THAT(results[0], IsEqual(expected[i]));
    CHECK(results[0].device() == test_device());
    CHECK(program.run({{"x", value}}, {x.sum() + zeros(fetches[i].shape())})[0].shape() == expected[i].shape());
  }
}

TEST_CASE("Every slice of a symbolic axis has the length that it turns out to have", "[program]") {
  const std::vector<std::optional<int64_t>> bounds{None, INT64_MIN, -3, -1, 0, 2, INT64_MAX};
  Program program;
  const Tensor x = program.input("x", {-1}, int64);
  for (const auto start : bounds) {
    for (const auto stop : bounds) {
      for (const int64_t step : {INT64_MIN, int64_t{-2}, int64_t{-1}, int64_t{1}, int64_t{3}, INT64_MAX}) {
        const Tensor length = program.read(tensor(int64_t{0})) + slice(x, 0, start, stop, step).shape()[0];
        for (const int64_t size : {0, 1, 2, 5}) {
          const Tensor value = arange(size);
          CAPTURE(start.value_or(99), stop.value_or(99), step, size);
          CHECK(program.run({{"x", value}}, {length})[0].item<int64_t>() == slice(value, 0, start, stop, step).size(0));
        }
      }
    }
  }
}

TEST_CASE("Writes reach views and bases in order, and never a feed", "[program]") {
  Program program;
  const Tensor x = program.input("x", {-1, 2}, float64), ids = program.input("ids", {-1}, int64);
  const Tensor before = x * 1, column = x.select(1, 1);
  x[0] = -1.0;
  x[ids] += 10.0;
  x[x > 100] = 0.0;
  const Tensor after = column * 1;
  column.zero_();
  const Tensor value = doubles({0, 1, 2, 3, 4, 500}, {3, 2});
  const Tensors results = program.run({{"x", value}, {"ids", longs({1, 1})}}, {before, after, x});
  CHECK_THAT(results[0], IsEqual(value));
  CHECK_THAT(results[1], IsEqual(doubles({-1, 13, 0})));
  CHECK_THAT(results[2], IsEqual(doubles({-1, 0, 12, 0, 4, 0}, {3, 2})));
  CHECK_THAT(value, IsEqual(doubles({0, 1, 2, 3, 4, 500}, {3, 2})));
  CHECK_THAT(program.run({{"x", value}}, {before})[0], IsEqual(value));

  const Tensor outside = doubles({1, 2});
  CHECK_ERROR(Error, "add_*program.read(target)", outside += x[0]);
  CHECK_ERROR(Error, "program.read(target)", outside.narrow(0, 0, ids.shape()[0]).zero_());
  CHECK_ERROR(Error, "temporary copy", x[ids][0] = 1.0);
  const Tensor copy = program.read(outside);
  copy += 1;
  CHECK_THAT(program.run({}, {copy})[0], IsEqual(doubles({2, 3})));
  CHECK_THAT(outside, IsEqual(doubles({1, 2})));
}

TEST_CASE("Gradients of inputs, parameters and values in between can be fetched, to any order", "[program]") {
  Program program;
  const Tensor w = leaf({2, 3}), x = program.input("x", {-1, 2}, float64);
  const Tensor hidden = x * w, loss = sum(square(hidden));
  const Tensors slopes = grad(loss, {x, w, hidden}, {.create_graph = true});
  const Tensor curvature = grad(sum(slopes[0]), {x})[0];
  CHECK(shape_of(slopes[0]) + shape_of(slopes[1]) == "[s0, 2][2]");
  const NoGrad guard;
  const Tensors results = program.run({{"x", doubles({1, 1}, {1, 2})}}, {slopes[0], slopes[1], slopes[2], curvature});
  CHECK_THAT(results[0], IsEqual(doubles({8, 18}, {1, 2})));
  CHECK_THAT(results[1], IsEqual(doubles({4, 6})));
  CHECK_THAT(results[2], IsEqual(doubles({4, 6}, {1, 2})));
  CHECK_THAT(results[3], IsEqual(doubles({8, 18}, {1, 2})));
  CHECK_FALSE(results[0].requires_grad());
  CHECK_FALSE(w.has_grad());
  CHECK_ERROR(ValueError, "needs a seed", grad(hidden, {x}));
  CHECK_ERROR(Error, "input 0 is neither", grad(loss, {doubles({1})}));
}

TEST_CASE("A model trains through a Program to the same bits as without", "[program]") {
  const auto train = [](bool in_program) {
    manual_seed(3);
    const nn::Embedding embedding(10, 8);
    const nn::MultiheadAttention attention(8, 2, {.dropout = 0.1, .batch_first = true});
    const nn::GRUCell cell(8, 4);
    const nn::BatchNorm1d norm(4);
    const nn::Sequential all{embedding, nn::Dropout(0.2), nn::LayerNorm({8})};
    Tensors parameters;
    for (const nn::Module& module : std::vector<nn::Module>{all, attention, cell, norm}) {
      module.to(test_device());
      std::ranges::copy(module.parameters(), std::back_inserter(parameters));
    }
    const auto loss_of = [&](const Tensor& ids) {
      const Tensor x = all(ids), memory = flip(x, 1);
      const Tensor mixed = attention(x, memory, memory, {.key_padding_mask = ids == 0, .causal = true}).output;
      return cross_entropy(norm(cell(mean(mixed, 1))), ids.select(1, 0) % 4);
    };
    Program program;
    const Tensor loss = in_program ? loss_of(program.input("ids", {-1, -1}, int64)) : Tensor{};
    optim::Adam optimizer(parameters, {.lr = 0.01});
    for (const int64_t size : {2, 5, 3}) {
      const Tensor ids = randint(0, 10, {size, size + 1}, int64, test_device());
      optimizer.zero_grad();
      (in_program ? program.run({{"ids", ids}}, {loss})[0] : loss_of(ids)).backward();
      optimizer.step();
    }
    parameters.push_back(norm.running_var);
    for (Tensor& x : parameters) x = flatten(x.detach());
    return cat(parameters);
  };
  CHECK_THAT(train(true), IsEqual(train(false)));
}

TEST_CASE("A program follows its parameters, and refuses what was computed from one too early", "[program]") {
  Program program;
  const Tensor w = on_device(ones({1, 1})).requires_grad_(), x = program.input("x", {1, 1});
  const Tensor stale = x * exp(w), fresh = x * square(program.read(w)), viewed = matmul(x, w.transpose(0, 1));
  const Tensor narrow = [&] {
    const Autocast precision(bfloat16);
    return linear(x, w);
  }();
  CHECK(narrow.dtype() == bfloat16);
  {
    const NoGrad guard;
    w.fill_(3);
  }
  const std::map<std::string, Tensor> feeds{{"x", on_device(ones({1, 1}))}};
  const Tensors results = program.run(feeds, {fresh, viewed, narrow});
  CHECK(results[0].item<float>() == 9);
  CHECK(results[1].item<float>() == 3);
  CHECK_THAT(results[2], IsEqual(on_device(full({1, 1}, 3), bfloat16)));
  CHECK_ERROR(Error, "mul*program.read(parameter)", program.run(feeds, {stale}));
}

TEST_CASE("Layers follow their parameters from a state or a memory that is no placeholder", "[program]") {
  const nn::GRUCell cell(2, 2);
  const nn::MultiheadAttention attention(2, 1, {.add_bias_kv = true});
  const Tensor memory = on_device(randn({3, 2})), feed = on_device(randn({4, 2}));
  const auto model = [&](const Tensor& x) { return attention.forward(cell.forward(x), memory, memory).output; };
  cell.to(test_device());
  attention.to(test_device());
  const NoGrad guard;
  Program program;
  const Tensor y = model(program.input("x", {4, 2}));
  for (const Tensors& parameters : {cell.parameters(), attention.parameters()}) {
    for (const Tensor& parameter : parameters) parameter += 0.5;
  }
  CHECK_THAT(program.run({{"x", feed}}, {y})[0], IsEqual(model(feed)));
}

TEST_CASE("A custom function gets the values of its symbols, and a written value has a gradient", "[program]") {
  struct Scale : Function<Scale> {
    Tensor forward(const Tensor& x, int64_t by) { return x * (factor = by); }
    Tensor forward(const Tensor& x, std::pair<int64_t, int> hidden) { return x * hidden.first; }
    Tensor backward(const Tensor& gradient) const { return gradient * factor; }
    int64_t factor = 0;
  };
  Program program;
  const Tensor x = program.input("x", {-1}, float64), h = x * 2;
  h += 1;
  const Tensor y = Scale::apply(h, x.shape()[0]), unseen = Scale::apply(x, std::pair(x.shape()[0], 0));
  const Tensors results = program.run({{"x", doubles({1, 2, 3})}}, {y, grad(sum(y), {h})[0]});
  CHECK_THAT(results[0], IsEqual(doubles({9, 15, 21})));
  CHECK_THAT(results[1], IsEqual(doubles({3, 3, 3})));
  CHECK_ERROR(Error, "symbol has reached a running program", program.run({{"x", doubles({1})}}, {unseen}));
}

TEST_CASE("A custom function keeps its own gradient, and random ops draw at each run", "[program]") {
  Program program;
  const Tensor x = program.input("x", {-1}, float64);
  manual_seed(5);
  const Tensor y = Cube::apply(x, 2.0), noise = randn_like(x);
  const Tensor again = recompute([](const Tensor& z) { return exp(z); }, x);
  const Tensors fetches{y, grad(sum(y), {x})[0], noise, again};
  const Tensors first = program.run({{"x", doubles({1, 2})}}, fetches);
  const Tensors second = program.run({{"x", doubles({1, 2})}}, fetches);
  CHECK_THAT(first[0], IsEqual(doubles({2, 16})));
  CHECK_THAT(first[1], IsEqual(doubles({7, 7})));
  CHECK_THAT(first[3], IsEqual(exp(doubles({1, 2}))));
  manual_seed(5);
  CHECK_THAT(first[2], IsEqual(randn({2}, float64, test_device())));
  CHECK_THAT(second[2], IsEqual(randn({2}, float64, test_device())));
}

TEST_CASE("Threads share a program, and a dropped one leaves nothing behind", "[program]") {
  const int64_t before = live_bytes();
  {
    Program program;
    const Tensor x = program.input("x", {-1}, float64);
    const Tensor y = sum(x[x > doubles({0.5}, {})]) + x.shape()[0];
    std::array<double, 3> totals{};
    {
      std::vector<std::jthread> threads;
      for (int64_t i = 0; i < 3; ++i) {
        threads.emplace_back([&, i] {
          for (int run = 0; run < 20; ++run)
            totals[i] += program.run({{"x", counting({i + 2})}}, {y})[0].item<double>();
        });
      }
    }
    CHECK(totals == std::array{60.0, 120.0, 200.0});
  }
  CHECK(live_bytes() == before);
}

}  // namespace reel::test
