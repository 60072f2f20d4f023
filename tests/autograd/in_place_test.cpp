// Writes in place: their values, their errors and their gradients.
#include <reel/core/size.h>
#include <support/array.h>
#include <support/test.h>

namespace reel::test {
namespace {

// Checks a program that writes into `y`, which starts as a copy of a [3, 2] input, with a second input `v` of [2].
void check_writes(const std::function<void(const Tensor& y, const Tensor& v)>& program) {
  for (const Arrangement arrangement : {Arrangement::contiguous, Arrangement::transposed, Arrangement::reversed}) {
    CAPTURE(arrangement);
    const auto run = [&](const Tensor& x, const Tensor& v) {
      const Tensor y = arranged(x, arrangement).copy_(x);
      program(y, v);
      return sin(y);
    };
    const GradcheckOptions options{.order = 2, .full_jacobian_limit = 0, .directions = 2};
    CHECK_THAT(gradcheck(run, {Random(1).distinct({3, 2}), Random(2).distinct({2}, float64, 1, 2)}, options), Passes());
  }
}

Tensor random_view(const Tensor& x, Random& random) {
  if (x.dim() == 0) return x.unsqueeze(0);
  const int64_t axis = random.integer(0, x.dim());
  const int64_t position = random.integer(0, x.size(axis));
  switch (random.integer(0, 6)) {
    case 0: return x.select(axis, position);
    case 1: return x.slice(axis, position, None, random.integer(1, 3));
    case 2: return x.slice(axis, position, None, -1);
    case 3: return x.transpose(axis, 0);
    case 4: return x.narrow(axis, position, 1).expand(x.shape());
    default: return x.flatten();
  }
}

// Takes views, computes and writes at random. Only clones are saved, so no write upsets a version check.
Tensor random_program(uint64_t seed, const Tensor& x) {
  Random random(seed);
  const Arrangement arrangement = kArrangements.at(seed % kArrangements.size());
  std::vector<Tensor> pool{arranged(x, arrangement).copy_(x), arranged(ones_like(x), arrangement)};
  const auto pick = [&] { return pool[random.integer(0, std::ssize(pool))]; };
  for (int step = 0; step < 16; ++step) {
    const Tensor target = pick();
    Tensor source = pick();
    if (!sizes::fits(source.shape(), target.shape())) source = source.flatten()[-1];
    const int64_t action = random.integer(target.impl().layout.repeats() ? 4 : 0, 10);
    switch (action) {
      case 0: target.copy_(source); break;
      case 1: target -= source; break;
      case 2: target *= sin(source.clone()); break;
      case 3: target.fill_(0.5); break;
      case 4: pool.push_back(tanh(target + source) + target); break;
      case 5: pool.push_back(index_select(target.flatten(), longs({-1, 0, -1}))); break;
      default: pool.push_back(random_view(target, random));
    }
  }
  for (Tensor& part : pool) part = part.flatten();
  return sin(cat(pool));
}

#define CHECK_WRITES(...)                                                                 \
  {                                                                                       \
    INFO(#__VA_ARGS__);                                                                   \
    check_writes([](const Tensor& y, [[maybe_unused]] const Tensor& v) { __VA_ARGS__; }); \
  }

}  // namespace

TEST_CASE("Writes in place broadcast and cast, into any layout", "[autograd][in_place]") {
  for (const Arrangement arrangement : kArrangements) {
    for (const DType dtype : {bfloat16, float32, complex128}) {
      CAPTURE(arrangement, dtype);
      const Tensor x = arranged(counting({2, 3}, dtype), arrangement);
      x += longs({10, 20, 30});
      x *= doubles({1, 2}, {2, 1});
      x -= 2;
      x /= 2;
      CHECK_THAT(x, IsEqual(doubles({4, 9.5, 15, 12, 23, 34}, {2, 3}).to(dtype)));
      CHECK_THAT(x.copy_(tensor({1, 2, 3})), IsEqual(doubles({1, 2, 3, 1, 2, 3}, {2, 3}).to(dtype)));
      CHECK_THAT(x.fill_(7), IsEqual(full({2, 3}, 7, dtype)));
    }
  }
}

TEST_CASE("A source that overlaps its destination acts as if copied first", "[autograd][in_place]") {
  const Tensor a = counting({3, 2}) + 1;
  a.slice(0, 1, None).select(1, 0) += a.slice(0, None, -1).select(1, 0);
  CHECK_THAT(a.select(1, 0), IsEqual(doubles({1, 4, 8})));

  using View = Tensor (*)(const Tensor&);
  const View whole = [](const Tensor& x) { return x; };
  const std::vector<std::pair<View, View>> pairs{{whole, whole},
                                                 {whole, [](const Tensor& x) { return x.transpose(0, 1); }},
                                                 {whole, [](const Tensor& x) { return x[1]; }},
                                                 {whole, [](const Tensor& x) { return x[0][1]; }},
                                                 {whole, [](const Tensor& x) { return x.slice(1, None, None, -1); }},
                                                 {[](const Tensor& x) { return x.flatten().slice(0, 1, None); },
                                                  [](const Tensor& x) { return x.flatten().slice(0, 0, -1); }}};
  for (const auto& [destination, source] : pairs) {
    const Tensor original = counting({40, 40});
    const Tensor added = original.clone();
    const Tensor copied = original.clone();
    CHECK_THAT(destination(added).add_(source(added)), IsEqual(destination(original) + source(original)));
    CHECK_THAT(destination(copied).copy_(source(copied)), IsEqual(destination(original) * 0 + source(original)));
  }
}

TEST_CASE("A write that is refused changes nothing", "[autograd][in_place]") {
  const Tensor x = counting({2, 1}, int32);
  CHECK_ERROR(ValueError, "add_*[2, 3]", x += counting({2, 3}, int32));
  CHECK_ERROR(ValueError, "copy_*[3]", x.copy_(counting({3})));
  CHECK_ERROR(TypeError, "mul_*int32", x *= 0.5);
  CHECK_ERROR(TypeError, "div_*int32", x /= 2);
  CHECK_ERROR(ValueError, "sub_*int32", x -= int64_t{1} << 40);
  CHECK_ERROR(Error, "fill_*expand", x.expand({2, 3}).fill_(1));
  CHECK_ERROR(Error, "add_*expand", x.expand({2, 3}) += 1);
  CHECK_ERROR(Error, "copy_*expand", x.expand({2, 3}).copy_(counting({3})));
  CHECK_THAT(x, IsEqual(counting({2, 1}, int32)));
}

TEST_CASE("A tracked leaf can only be written while nothing is recorded", "[autograd][in_place]") {
  const Tensor x = leaf({1, 2});
  CHECK_ERROR(Error, "add_*leaf*NoGrad", x += 1);
  CHECK_ERROR(Error, "fill_*leaf", x[0].fill_(0));
  CHECK_ERROR(Error, "leaf", x.reshape({2, 1})[1] = doubles({0}));
  CHECK_THAT(x, IsEqual(doubles({1, 2})));
  {
    const NoGrad guard;
    x[0] -= 3;
  }
  CHECK(x.is_leaf());
  sum(x * x).backward();
  CHECK_THAT(x.grad(), IsEqual(doubles({-4, 4})));
}

TEST_CASE("Writes in place have gradients", "[autograd][in_place]") {
  CHECK_WRITES(y += v);
  CHECK_WRITES(y -= v);
  CHECK_WRITES(y *= v);
  CHECK_WRITES(y /= v);
  CHECK_WRITES(y *= y);
  CHECK_WRITES(y.copy_(v));
  CHECK_WRITES(y.fill_(2); y += v);
}

TEST_CASE("A write through a view reaches the gradient of its base", "[autograd][in_place]") {
  CHECK_WRITES(y[1] = v);
  CHECK_WRITES(y[1] = 0.0);
  CHECK_WRITES(y[0] *= v; y[0] += y[2]);
  CHECK_WRITES(y[2][1] = v[0] * v[1]);
  CHECK_WRITES(y.select(1, 0).slice(0, None, None, -2) *= v);
  CHECK_WRITES(y.transpose(0, 1)[1] /= v[0]);
  CHECK_WRITES(y.unsqueeze(0).narrow(1, 1, 2) = v);
  CHECK_WRITES(y.slice(0, 1, None) += y.slice(0, 0, -1));
  CHECK_WRITES(y.slice(0, 1, None) *= y.slice(0, 0, -1));
  CHECK_WRITES(y.slice(0, None, None, -1) = y);
  CHECK_WRITES(y[0] = v; y[0] = y[1] + v; y[1] = y[0] + y[2]);
  CHECK_WRITES(for (const Tensor& row : unbind(y)) row *= v);
}

TEST_CASE("A view made before a write sees its gradient", "[autograd][in_place]") {
  CHECK_WRITES(const Tensor row = y[1]; y *= v; y[0] = row);
  CHECK_WRITES(const Tensor column = y.select(1, 0); y[1] = v; y.select(1, 1) += column);
  CHECK_WRITES(const Tensor wide = y[0].expand({3, 2}); y[0] *= v; y += wide);

  // Neither the base nor the view was tracked when the view was made.
  const Tensor v = leaf({1, 2});
  const Tensor buffer = zeros({2, 2}, float64, test_device());
  const Tensor column = buffer.select(1, 1);
  buffer[0] = v;
  CHECK(column.requires_grad());
  sum(column * doubles({5, 7})).backward();
  CHECK_THAT(v.grad(), IsEqual(doubles({0, 5})));
}

TEST_CASE("Random programs of views and writes have right gradients, and leak nothing", "[autograd][in_place]") {
  const Tensor x = Random().distinct({3, 2, 2});
  for (uint64_t seed = 0; seed < (is_simulated() ? 20 : 500); ++seed) {
    CAPTURE(seed);
    const int64_t before = live_bytes();
    const auto program = [&](const Tensor& input) { return random_program(seed, input); };
    CHECK_THAT(gradcheck(program, x, {.order = 2, .full_jacobian_limit = 0, .directions = 1}), Passes());
    CHECK_THAT(program(x.detach().requires_grad_()), IsEqual(program(x)));
    CHECK(live_bytes() == before);
  }
}

TEST_CASE("A retained gradient is that of the tensor's latest value", "[autograd][in_place]") {
  const Tensor x = leaf({1, 2});
  const Tensor y = x.clone();
  const Tensor first = y[0];
  y.retain_grad();
  first.retain_grad();
  y *= 3;
  (sum(y * y) + first).backward();
  CHECK_THAT(y.grad(), IsEqual(doubles({7, 12})));
  CHECK_THAT(first.grad(), IsEqual(tensor(1.0)));
  CHECK_THAT(x.grad(), IsEqual(doubles({21, 36})));
}

TEST_CASE("A view can be a leaf of its own, and a view of a leaf outlives its updates", "[autograd][in_place]") {
  const Tensor storage = counting({2, 2});
  const Tensor weight = storage[1].requires_grad_();
  const Tensor last = weight[1];
  optim::SGD optimizer({weight}, {.lr = 0.25});
  for (int step = 0; step < 2; ++step) {
    optimizer.zero_grad();
    (last * last).backward();
    optimizer.step();
  }
  CHECK_THAT(storage, IsEqual(doubles({0, 1, 2, 0.75}, {2, 2})));
  CHECK_FALSE(storage.requires_grad());
}

TEST_CASE("What is read before a write keeps its gradient, and what is overwritten gets none", "[autograd][in_place]") {
  const Tensor first = leaf({3});
  const Tensor second = leaf({4});
  const Tensor y = zeros({2}, float64, test_device());
  y[1] = first[0];
  const Tensor early = y[1] * 100;
  y[1] = second[0];
  (sum(y * doubles({2, 5})) + early).backward();
  CHECK_THAT(first.grad(), IsEqual(doubles({100})));
  CHECK_THAT(second.grad(), IsEqual(doubles({5})));
}

TEST_CASE("A write through a view of an empty batch is tracked, as that of any other is", "[autograd]") {
  const Tensor w = leaf({1, 2});
  const Tensor batch = zeros({0, 3}, float64, test_device());
  const Tensor earlier = batch.transpose(0, 1);
  batch.narrow(1, 1, 2) += w;
  batch.select(1, 0) = w[0];
  REQUIRE(batch.requires_grad());
  REQUIRE(earlier.requires_grad());
  (sum(batch) + sum(earlier)).backward();
  CHECK(w.has_grad());
  CHECK_THAT(w.grad(), IsEqual(doubles({0, 0})));
}

}  // namespace reel::test
