// A gradient that is kept as rows gives what the dense one would, at a cost that does not depend on the table's size.
#include <support/array.h>
#include <support/test.h>

#include <cmath>

namespace reel::test {
namespace {

// Enough rows that the few which the tests read stay rows.
constexpr int64_t kRows = 200;

// Two equal tables. The second is read through a clone, so that its gradient is dense from the start.
struct Tables {
  explicit Tables(const Ints& shape = {kRows, 3}, DType dtype = float64,
                  Arrangement arrangement = Arrangement::contiguous)
      : rows(arranged(Random().distinct(shape, dtype), arrangement).requires_grad_()),
        dense(rows.detach().clone().requires_grad_()) {}

  void backward(const std::function<Tensor(const Tensor& table)>& loss) const {
    loss(rows).backward();
    loss(dense.clone()).backward();
  }

  // Two passes of two lookups each, with repeated and negative positions. Some rows come back in a later `step`.
  void look_up(int64_t step = 0) const {
    for (const int64_t pass : {0, 1}) {
      backward([&](const Tensor& table) {
        return sum(sin(table[longs({7, step, -1, 7}, {2, 2})])) +
               sum(square(index_select(table, longs({kRows - 1, pass + 2 * step, 7}).to(int32))));
      });
    }
  }

  Tensor rows, dense;
};

template <class Optimizer, class Options>
void check_steps(const Options& options, const std::function<void(const Tensor&)>& clip = [](const Tensor&) {}) {
  for (const Tables& tables : {Tables(), Tables({kRows}, float32), Tables({kRows, 2, 9}, float32),
                               Tables({kRows, 3}, float64, Arrangement::transposed)}) {
    CAPTURE(Options::kName, tables.rows.shape(), tables.rows.strides());
    const Tensor before = tables.rows.detach().clone();
    Optimizer optimizer({tables.rows, tables.dense}, options);
    for (int64_t step = 0; step < 4; ++step) {
      // The third step adds to the gradient that the second one used.
      if (step != 2) optimizer.zero_grad();
      tables.look_up(step);
      for (const Tensor& table : {tables.rows, tables.dense}) clip(table);
      optimizer.step();
    }
    CHECK_THAT(tables.rows, IsClose(tables.dense));
    CHECK_THAT(tables.rows, !IsClose(before));
    CHECK_THAT(tables.rows.grad(), IsClose(tables.dense.grad()));
  }
}

}  // namespace

TEST_CASE("Row gradients add up over lookups and backward calls", "[nn][rows]") {
  const Tables tables;
  tables.look_up();
  CHECK(tables.rows.has_grad());
  const Tensor first = tables.rows.grad();
  const Tensor snapshot = first.clone();
  CHECK_THAT(first, IsClose(tables.dense.grad()));
  tables.look_up(1);
  CHECK_THAT(tables.rows.grad(), IsClose(tables.dense.grad()));
  CHECK_THAT(first, IsEqual(snapshot));

  // So many that the sum turns dense on the way.
  zero_grad({tables.rows, tables.dense});
  CHECK_FALSE(tables.rows.has_grad());
  for (int64_t step = 0; step < 6; ++step) tables.look_up(step);
  CHECK_THAT(tables.rows.grad(), IsClose(tables.dense.grad()));
}

TEST_CASE("Tied weights add their row gradients to their dense ones, in any order", "[nn][rows]") {
  const std::vector<std::function<Tensor(const Tensor&)>> uses{
      [](const Tensor& table) { return sum(sin(embedding(table, longs({3, 9, 3})))); },
      [](const Tensor& table) { return sum(tanh(linear(counting({2, 3}) / 4, table))); },
      [](const Tensor& table) { return sum(square(table[3])); }};
  for (const auto& first : uses) {
    for (const auto& second : uses) {
      const Tables tables;
      tables.backward([&](const Tensor& table) {
        const Tensor earlier = first(table);
        return earlier * second(table);
      });
      CHECK_THAT(tables.rows.grad(), IsClose(tables.dense.grad()));
      zero_grad({tables.rows, tables.dense});
      tables.backward(first);
      tables.backward(second);
      optim::SGD({tables.rows, tables.dense}, {.lr = 0.5}).step();
      CHECK_THAT(tables.rows, IsClose(tables.dense));
    }
  }
}

TEST_CASE("Rows keep their values when the seed and the ids change afterwards", "[nn][rows]") {
  const Tensor table = zeros({kRows}, float64, test_device()).requires_grad_();
  const Tensor ids = longs({1, 2});
  const Tensor seed = doubles({3, 4});
  table[ids].backward(seed);
  clip_grad_value_({table}, 3.5);
  CHECK_THAT(seed, IsEqual(doubles({3, 4})));
  ids.zero_();
  seed.zero_();
  CHECK_THAT(table.grad()[Slice(0, 4)], IsEqual(doubles({0, 3, 3.5, 0})));
}

TEST_CASE("grad() returns a dense gradient of rows, and can be differentiated", "[nn][rows]") {
  const Tables tables;
  const auto loss = [](const Tensor& table) { return sum(sin(table[longs({5, -2, 5})])); };
  loss(tables.dense.clone()).backward();
  CHECK_THAT(grad(loss(tables.rows), {tables.rows})[0], IsClose(tables.dense.grad()));
  CHECK_FALSE(tables.rows.has_grad());
  CHECK_THAT(gradcheck(loss, tables.rows, {.order = 2}), Passes());
}

TEST_CASE("The rows of a 16-bit table add up in float32", "[nn][rows]") {
  const Tensor ids = zeros({300}, int64, test_device());
  const auto with_gradient = [&] {
    Tensor table = zeros({4000, 2}, bfloat16, test_device()).requires_grad_();
    for (int pass = 0; pass < 2; ++pass) sum(embedding(table, ids)).backward();
    return table;
  };
  CHECK(to_vector<int>(with_gradient().grad()[Slice(0, 2)]) == std::vector{600, 600, 0, 0});
  const Tensor table = with_gradient();
  optim::SGD({table}, {.lr = 0.5}).step();
  CHECK(to_vector<int>(table[Slice(0, 2)]) == std::vector{-300, -300, 0, 0});
  CHECK_THAT(clip_grad_norm_({table}, 1), IsClose(tensor(600 * std::sqrt(2.0F))));
}

TEST_CASE("Every optimizer takes the same step from rows as from the dense gradient", "[nn][rows]") {
  check_steps<optim::SGD>(SgdOptions{.lr = 0.05});
  check_steps<optim::SGD>(SgdOptions{.lr = 0.05, .momentum = 0.9});
  check_steps<optim::SGD>(SgdOptions{.lr = 0.05, .weight_decay = 0.1});
  check_steps<optim::Adagrad>(AdagradOptions{.lr = 0.1});
  check_steps<optim::Adagrad>(AdagradOptions{.lr = 0.1, .lr_decay = 0.5, .initial_accumulator_value = 0.25});
  check_steps<optim::Adagrad>(AdagradOptions{.lr = 0.1, .weight_decay = 0.1});
  check_steps<optim::Adam>(AdamOptions{.lr = 0.1});
  check_steps<optim::LazyAdam>(LazyAdamOptions{.lr = 0.1});
}

TEST_CASE("Clipping treats rows as it does the dense gradient", "[nn][rows]") {
  check_steps<optim::SGD>(SgdOptions{.lr = 0.5}, [](const Tensor& table) { clip_grad_norm_({table}, 0.5); });
  check_steps<optim::Adagrad>(AdagradOptions{.lr = 0.1}, [](const Tensor& table) { clip_grad_value_({table}, 1); });

  const Tables tables;
  tables.look_up();
  const Tensor norm = sqrt(sum(square(tables.dense.grad())));
  CHECK_THAT(clip_grad_norm_({tables.rows}, kInf), IsClose(norm));
  CHECK_THAT(clip_grad_norm_({tables.rows, tables.dense}, 1), IsClose(norm * std::sqrt(2)));
  CHECK_THAT(tables.rows.grad(), IsClose(tables.dense.grad()));
}

TEST_CASE("Clipping limits the joint norm, or each element", "[nn]") {
  const Tensor a = leaf({0, 0});
  const Tensor b = leaf({0});
  const Tensor unused = leaf({0});
  sum(cat({a, b}) * doubles({3, -4, 12})).backward();
  CHECK(clip_grad_norm_({a, b}, 14).item<double>() == 13);
  CHECK_THAT(a.grad(), IsEqual(doubles({3, -4})));
  CHECK(clip_grad_norm_({a, b, a, unused}, 6.5).item<double>() == 13);
  CHECK_THAT(cat({a.grad(), b.grad()}), IsClose(doubles({1.5, -2, 6}), {.relative = 1e-6}));
  clip_grad_value_({a, b, unused}, 1.75);
  CHECK_THAT(cat({a.grad(), b.grad()}), IsClose(doubles({1.5, -1.75, 1.75}), {.relative = 1e-6}));
  CHECK_FALSE(unused.has_grad());
  CHECK(clip_grad_norm_({unused}, 1).item<double>() == 0);
  CHECK_ERROR(ValueError, "clip_grad_norm_*-1", clip_grad_norm_({a}, -1));
  CHECK_ERROR(ValueError, "clip_grad_value_*nan", clip_grad_value_({a}, kNaN));

  const Tensor z = zeros({1}, complex128, test_device()).requires_grad_();
  z.backward(on_device(tensor({std::complex(3.0, 4.0)})));
  CHECK(clip_grad_norm_({z}, 1).item<double>() == 5);
  CHECK_ERROR(TypeError, "clip_grad_value_*complex128", clip_grad_value_({z}, 1));
}

TEST_CASE("LazyAdam is Adam on the rows that have a gradient, in either form", "[nn][rows]") {
  const LazyAdamOptions options{.lr = 0.1, .beta1 = 0.8, .beta2 = 0.9, .eps = 1e-3};
  const Tables tables({kRows, 2});
  optim::LazyAdam optimizer({tables.rows, tables.dense}, options);
  std::vector<double> expected = to_vector<double>(tables.rows);
  std::vector<double> mean(expected.size());
  std::vector<double> mean_square(expected.size());
  // Row 4 rests for a step, row 6 once has terms that cancel, and row 9 once has one element of zero.
  const std::vector<std::pair<Ints, std::vector<double>>> steps{
      {{4, 6, 4, 9}, {1, 2, 3, -4, 5, 6, 1, 1}}, {{6, 9, 6}, {1, -2, 0, 7, -1, 2}}, {{4, 6, 0}, {-1, 1, 2, 2, 3, 1}}};
  int count = 0;
  for (const auto& step : steps) {
    const Ints& ids = step.first;
    optimizer.zero_grad();
    tables.backward([&](const Tensor& table) { return sum(table[longs(ids)] * doubles(step.second, {-1, 2})); });
    optimizer.step();

    ++count;
    std::vector<double> gradient(expected.size());
    for (size_t i = 0; i < step.second.size(); ++i) gradient[ids[i / 2] * 2 + i % 2] += step.second[i];
    for (size_t i = 0; i < expected.size(); ++i) {
      if (gradient[i] == 0 && gradient[i ^ 1U] == 0) continue;
      mean[i] = options.beta1 * mean[i] + (1 - options.beta1) * gradient[i];
      mean_square[i] = options.beta2 * mean_square[i] + (1 - options.beta2) * gradient[i] * gradient[i];
      expected[i] -= options.lr * mean[i] / (1 - std::pow(options.beta1, count)) /
                     (std::sqrt(mean_square[i] / (1 - std::pow(options.beta2, count))) + options.eps);
    }
    CHECK_THAT(tables.rows, IsClose(doubles(expected, {kRows, 2}), {0, 1e-13}));
    CHECK_THAT(tables.dense, IsClose(doubles(expected, {kRows, 2}), {0, 1e-13}));
  }
}

TEST_CASE("A step on a huge table allocates nothing of the table's size", "[nn][rows]") {
  const int64_t rows = is_simulated() ? 200'000 : 1'000'000;
  const Tensor ids = Random().integers({64}, 0, rows);
  for (const DType dtype : {float32, bfloat16}) {
    const Tensor table = ones({rows, 2}, dtype, test_device()).requires_grad_();
    const auto check = [&](optim::Optimizer&& optimizer) {
      const auto step = [&] {
        optimizer.zero_grad();
        (sum(embedding(table, ids)) + sum(table[ids])).backward();
        sum(index_select(table, ids)).backward();
        clip_grad_norm_({table}, 10);
        optimizer.step();
      };
      step();  // The first makes the optimizer's state.
      const auto before = table[ids[0]][0].item<double>();
      // Less than a byte for each row.
      CHECK(peak_of(step) < rows);
      CHECK(table[ids[0]][0].item<double>() < before);
    };
    CAPTURE(dtype);
    check(optim::SGD({table}, {.lr = 0.1}));
    check(optim::Adagrad({table}, {.lr = 0.1}));
    check(optim::LazyAdam({table}, {.lr = 0.1}));
  }
}

TEST_CASE("A bad id leaves a table and its optimizer as they were", "[nn][rows]") {
  const Tables tables;
  optim::Adagrad optimizer({tables.rows}, {.lr = 0.1});
  optim::Adagrad untroubled({tables.dense}, {.lr = 0.1});
  CHECK_ERROR(IndexError, "index*200", (sum(tables.rows[longs({7, kRows})]).backward(), optimizer.step()));
  optimizer.zero_grad();
  tables.look_up();
  optimizer.step();
  untroubled.step();
  CHECK_THAT(tables.rows, IsClose(tables.dense));
}

TEST_CASE("Leaves that are tied by their memory both get their update", "[nn][rows]") {
  const Tensor table = on_device(zeros({kRows, 1}, float64)).requires_grad_();
  const Tensor twin = table.detach().requires_grad_();
  const Tensor flipped = table.detach().slice(0, None, None, -1).requires_grad_();
  // The first step of Adagrad moves every element that has a gradient by `lr`.
  optim::Adagrad optimizer({table, twin, flipped}, {.lr = 1});
  sum(table[longs({7})] + twin[longs({7, 8})] + sum(flipped)).backward();
  optimizer.step();
  CHECK_THAT(table.detach().slice(0, 6, 10), IsClose(doubles({-1, -3, -2, -1}, {4, 1})));
}

}  // namespace reel::test
