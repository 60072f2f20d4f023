// Seeded random indices and programs, against references that run on the host.
#include <support/index.h>
#include <support/test.h>

#include <cmath>
#include <memory>
#include <valarray>

namespace reel::test {
namespace {

Ints random_shape(Random& random, int64_t largest) {
  Ints shape(random.integer(1, 5));
  for (int64_t& size : shape) size = random.integer(0, 30) == 0 ? 0 : random.integer(1, largest + 1);
  return shape;
}

// A number, and its derivative with respect to each input of the program.
struct Dual {
  double value;
  std::valarray<double> slopes;
};

Dual operator+(const Dual& a, const Dual& b) { return {a.value + b.value, a.slopes + b.slopes}; }
Dual operator*(const Dual& a, const Dual& b) { return {a.value * b.value, a.slopes * b.value + b.slopes * a.value}; }
Dual sine(const Dual& x) { return {std::sin(x.value), x.slopes * std::cos(x.value)}; }

// A tensor beside its model, which has no strides and no tape: a list of cells, which a view shares with its base.
// Whatever is read is copied out before anything is written.
struct Twin {
  Tensor tensor;
  std::vector<std::shared_ptr<Dual>> cells{};

  std::vector<Dual> broadcast_to(const Ints& shape) const {
    Array numbering{tensor.shape(), {}};
    for (size_t i = 0; i < cells.size(); ++i) numbering.values.emplace_back(i);
    std::vector<Dual> copies;
    for_each_position(shape, [&](const Ints& at) { copies.push_back(*cells[std::lround(numbering(at).real())]); });
    return copies;
  }

  Twin index(const Items& items) const {
    const Picked picked = naive_index(tensor.shape(), items);
    Twin result{tensor.index(items)};
    for (const int64_t at : picked.positions) {
      result.cells.push_back(picked.is_view ? cells[at] : std::make_shared<Dual>(*cells[at]));
    }
    return result;
  }
};

class RandomProgram {
 public:
  RandomProgram(uint64_t seed, const Tensor& x) : random_(seed) {
    const Arrangement arrangement = kArrangements.at(seed % kArrangements.size());
    pool_ = {{arranged(x, arrangement).copy_(x)}, {arranged(ones_like(x), arrangement)}};
    const std::vector<double> values = to_vector<double>(x);
    for (size_t i = 0; i < values.size(); ++i) {
      pool_[0].cells.push_back(std::make_shared<Dual>(Dual{values[i], std::valarray<double>(values.size())}));
      pool_[1].cells.push_back(std::make_shared<Dual>(Dual{1, std::valarray<double>(values.size())}));
      pool_[0].cells[i]->slopes[i] = 1;
    }
  }

  void step() {
    const Twin target = pick();
    const Items items = random_index(target.tensor.shape(), random_);
    if (random_.integer(0, 5) >= 2) return write(target, items);
    const Twin part = random_.integer(0, 2) == 0 ? target.index(items) : view_of(target);
    if (!part.cells.empty() && part.tensor.dim() <= 4) pool_.push_back(part);
  }

  // Every element of every tensor.
  Twin result() const {
    Twin all;
    std::vector<Tensor> parts;
    for (const Twin& twin : pool_) {
      parts.push_back(twin.tensor.flatten());
      all.cells.insert(all.cells.end(), twin.cells.begin(), twin.cells.end());
    }
    all.tensor = cat(parts);
    return all;
  }

 private:
  Twin pick() { return pool_[random_.integer(0, std::ssize(pool_))]; }

  Twin view_of(const Twin& twin) {
    const std::array<Items, 4> views{{{Slice(None, None, -1)}, {-1}, {Ellipsis, Slice(None, None, 2)}, {Ellipsis, 0}}};
    return twin.tensor.dim() == 0 ? twin : twin.index(views.at(random_.integer(0, 4)));
  }

  // Often a view that overlaps the target.
  Twin source_for(const Ints& shape) {
    Twin source = pick();
    const auto fits = [&] {
      const Ints own = source.tensor.shape();
      return own.size() <= shape.size() && std::equal(own.rbegin(), own.rend(), shape.rbegin(),
                                                      [](int64_t a, int64_t b) { return a == 1 || a == b; });
    };
    if (random_.integer(0, 3) == 0) {
      Items coordinates;
      for (const int64_t size : source.tensor.shape()) coordinates.emplace_back(random_.integers(shape, 0, size));
      return source.index(coordinates);
    }
    while (!fits()) source = view_of(source);
    return source;
  }

  void write(const Twin& target, const Items& items) {
    const Picked picked = naive_index(target.tensor.shape(), items);
    const Twin source = source_for(picked.shape);
    const std::vector<Dual> values = source.broadcast_to(picked.shape);
    const std::vector<Dual> old = target.broadcast_to(target.tensor.shape());
    const auto model = [&](const std::function<Dual(const Dual& before, const Dual& now, const Dual& value)>& rule) {
      for (size_t i = 0; i < values.size(); ++i) {
        Dual& cell = *target.cells[picked.positions[i]];
        cell = rule(old[picked.positions[i]], cell, values[i]);
      }
    };
    switch (random_.integer(0, 4)) {
      case 0:
        target.tensor.index(items) = source.tensor;
        return model([](const Dual&, const Dual&, const Dual& value) { return value; });
      case 1:
        target.tensor.index(items) += source.tensor;
        return model([](const Dual& before, const Dual&, const Dual& value) { return before + value; });
      case 2:
        // Only a clone is saved, so that no later write upsets a version check.
        target.tensor.index(items) *= sin(source.tensor.clone());
        return model([](const Dual& before, const Dual&, const Dual& value) { return before * sine(value); });
      default:
        target.tensor.index_put_(items, source.tensor, true);
        return model([](const Dual&, const Dual& now, const Dual& value) { return now + value; });
    }
  }

  Random random_;
  std::vector<Twin> pool_;
};

}  // namespace

TEST_CASE("Random indices agree with the naive reference", "[indexing]") {
  for (uint64_t seed = 0; seed < (is_simulated() ? 60 : 1500); ++seed) {
    Random random(seed);
    const Ints shape = random_shape(random, seed % 20 == 0 ? 12 : 5);
    const Items items = random_index(shape, random);
    CAPTURE(seed, shape, describe(items));
    check_index(shape, items, naive_index(shape, items), kArrangements.at(random.integer(0, 5)));
  }
}

TEST_CASE("Random indices read and write every dtype", "[indexing]") {
  for (uint64_t seed = 0; seed < (is_simulated() ? 48 : 600); ++seed) {
    Random random(seed);
    const DType dtype = kAllDTypes.at(seed % kAllDTypes.size());
    const Ints shape = random_shape(random, 4);
    const Items items = random_index(shape, random);
    CAPTURE(seed, dtype, shape, describe(items));
    const Picked picked = naive_index(shape, items);
    const Tensor x = random.integers(shape, 0, 3, dtype);
    const Tensor v = random.integers(picked.shape, 0, 2, dtype);
    const Array old = to_array(x);
    const Array values = to_array(v);
    Array read{picked.shape, {}};
    Array assigned = old;
    Array added = old;
    Array filled = old;
    for (size_t i = 0; i < picked.positions.size(); ++i) {
      const int64_t at = picked.positions[i];
      read.values.push_back(old.values[at]);
      assigned.values[at] = values.values[i];
      added.values[at] += values.values[i];
      filled.values[at] = 5;
    }
    CHECK_THAT(x.index(items), IsEqual(to_tensor(read, dtype)));
    CHECK_THAT(x.clone().index_put_(items, v), IsEqual(to_tensor(assigned, dtype)));
    CHECK_THAT(x.clone().index_put_(items, v, true), IsEqual(to_tensor(added, dtype)));
    CHECK_THAT(x.clone().index_put_(items, 5), IsEqual(to_tensor(filled, dtype)));
  }
}

TEST_CASE("Random indices have second derivatives", "[indexing]") {
  for (uint64_t seed = 0; seed < (is_simulated() ? 8 : 200); ++seed) {
    Random random(seed);
    const Ints shape = random_shape(random, 4);
    const Items items = random_index(shape, random);
    CAPTURE(seed, shape, describe(items));
    const auto function = [&](const Tensor& x, const Tensor& v) {
      const Tensor y = (x * x).index_put_(items, sin(v) * x.index(items), seed % 2 == 0);
      return sin(y) * sum(square(y.index(items)));
    };
    const DType dtype = seed % 5 == 0 ? complex128 : float64;
    const Tensor x = random.distinct(shape, dtype, -1, 1);
    const Tensor v = random.distinct(naive_index(shape, items).shape, dtype, -1, 1);
    CHECK_THAT(gradcheck(function, {x, v}, {.order = 2, .full_jacobian_limit = 0, .directions = 1}), Passes());
  }
}

TEST_CASE("Random programs of views and writes agree with an interpreter that only copies", "[indexing]") {
  for (uint64_t seed = 0; seed < (is_simulated() ? 20 : 400); ++seed) {
    CAPTURE(seed);
    Random random(seed);
    const Tensor x = random.distinct({3, 2, 3}).requires_grad_();
    RandomProgram program(seed, x);
    for (int step = 0; step < 14; ++step) program.step();

    const Twin result = program.result();
    const std::vector<double> weights = random.spread(std::ssize(result.cells), -1, 1);
    std::vector<double> values;
    std::valarray<double> slopes(x.numel());
    for (size_t i = 0; i < weights.size(); ++i) {
      values.push_back(result.cells[i]->value);
      slopes += weights[i] * result.cells[i]->slopes;
    }
    result.tensor.backward(doubles(weights));
    CHECK_THAT(result.tensor, IsClose(doubles(values), {1e-10, 1e-10}));
    CHECK_THAT(x.grad(), IsClose(doubles({begin(slopes), end(slopes)}, x.shape()), {1e-10, 1e-10}));
  }
}

}  // namespace reel::test
