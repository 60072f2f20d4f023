// Registers, checks and times workloads. The same workload source is compiled once against Reel
// and once against LibTorch (through libtorch/reel/reel.h), on identical inputs.
#pragma once
#include <reel/reel.h>

#include <algorithm>
#include <chrono>
#include <cmath>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <functional>
#include <map>
#include <memory>
#include <random>
#include <string>
#include <utility>
#include <vector>

#include "captured.h"

namespace yardstick {

using reel::Tensor;
using Dims = std::vector<int64_t>;
using Step = std::function<Tensor()>;  // one unit of work; returns the tensor to be checked

// Makes the inputs of one workload. Variation 0 keeps the written sizes; any other perturbs them.
class Inputs {
 public:
  Inputs(unsigned variation, bool on_gpu) : varied_(variation != 0), on_gpu_(on_gpu), rng_(variation) {}

  auto device() const { return on_gpu_ ? reel::Device::cuda() : reel::Device::cpu(); }

  int64_t about(int64_t n) {
    if (!varied_) return n;
    return std::max<int64_t>(2, std::llround(n * std::exp2(unit() * 1.6 - 0.8)));
  }
  // A size that grows on a GPU, so that the work fills the chip.
  int64_t large(int64_t n) { return about(n) * (on_gpu_ ? 16 : 1); }

  Tensor normal(const Dims& shape, float scale = 1) {
    std::normal_distribution<float> draw(0, scale);
    return make<float>(shape, [&] { return draw(rng_); });
  }
  Tensor parameter(const Dims& shape, float scale) {
    Tensor t = normal(shape, scale);
    t.requires_grad_();
    return t;
  }
  Tensor uniform_ids(const Dims& shape, int64_t limit) {
    return make<int64_t>(shape, [&] { return static_cast<int64_t>(rng_() % limit); });
  }
  // Zipf-like ids, as words, items and graph nodes have, with the hot ones spread over the range.
  Tensor skewed_ids(const Dims& shape, int64_t limit) {
    return make<int64_t>(
        shape, [&] { return static_cast<int64_t>(std::pow(static_cast<double>(limit), unit())) * 1000003 % limit; });
  }

  // A step that takes each row of `batches` in turn. Only `step` is captured, since the row changes.
  template <class Body, class... Batches>
  Step in_turn(Body step, const Tensor& first, const Batches&... batches) {
    takes_turns_ = true;
    return [=, step = captured(step), count = first.size(0), turn = int64_t{0}]() mutable {
      const int64_t row = turn++ % count;
      return step(first[row], batches[row]...);
    };
  }
  Step finish(const Step& step) const { return takes_turns_ ? step : Step(captured(step)); }

 private:
  double unit() { return static_cast<double>(rng_() >> 11) * 0x1p-53; }

  template <class T, class Draw>
  Tensor make(const Dims& shape, Draw draw) {
    int64_t count = 1;
    for (int64_t n : shape) count *= n;
    std::vector<T> values(count);
    for (T& v : values) v = draw();
    return reel::from_vector(values, shape).to(device());
  }

  bool varied_, on_gpu_, takes_turns_ = false;
  std::mt19937_64 rng_;
};

inline std::map<std::string, Step (*)(Inputs&)>& workloads() {
  static std::map<std::string, Step (*)(Inputs&)> all;
  return all;
}

#define WORKLOAD(name)                                                        \
  static Step workload_##name(Inputs&);                                       \
  static const bool registered_##name = workloads()[#name] = workload_##name; \
  static Step workload_##name(Inputs& in)

// Clears x's gradient, backpropagates `seed` from y and returns the new gradient of x.
inline Tensor gradient(Tensor& x, const Tensor& y, const Tensor& seed) {
  reel::zero_grad({x});
  y.backward(seed);
  return x.grad();
}

template <class Optimizer>
Tensor descend(Optimizer& optimizer, const Tensor& loss) {
  optimizer.zero_grad();
  loss.backward();
  optimizer.step();
  return loss.detach();
}

// A position-weighted sum and the norm that it is judged against.
inline std::pair<double, double> checksum(const Tensor& t) {
  std::mt19937_64 rng(7);
  double sum = 0, squares = 0;
  for (double v : reel::to_vector<double>(t.detach().to(reel::float64))) {
    sum += v * (static_cast<double>(rng() >> 11) * 0x1p-52 - 1);
    squares += v * v;
  }
  return {sum, std::sqrt(squares)};
}

inline double median_seconds(const Step& step) {
  const auto timed = [&](int64_t repeats) {
    reel::synchronize();
    const auto start = std::chrono::steady_clock::now();
    for (int64_t i = 0; i < repeats; ++i) step();
    reel::synchronize();
    return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
  };
  int64_t repeats = 1;
  while (timed(repeats) < 0.01) repeats *= 2;
  std::vector<double> samples;
  for (double spent = 0; samples.size() < 3 || spent < 0.25;) {
    const double seconds = timed(repeats);
    spent += seconds;
    samples.push_back(seconds / static_cast<double>(repeats));
  }
  std::sort(samples.begin(), samples.end());
  return samples[samples.size() / 2];
}

}  // namespace yardstick

// No arguments: list the workloads. NAME VARIATION DEVICE THREADS: print seconds, checksum, norm.
int main(int argc, char** argv) {
  using namespace yardstick;
  if (argc != 5) {
    for (const auto& entry : workloads()) std::puts(entry.first.c_str());
    return 0;
  }
  reel::set_num_threads(std::atoi(argv[4]));
  may_call_malloc = std::string(argv[1]).starts_with("conv");
  Inputs inputs(std::atoi(argv[2]), std::string(argv[3]) == "cuda");
  const Step step = inputs.finish(workloads().at(argv[1])(inputs));
  step();
  step();
  const auto [sum, norm] = checksum(step());  // the third step, so that two updates are checked too
  std::printf("%.9g %.17g %.17g\n", median_seconds(step), sum, norm);
}
