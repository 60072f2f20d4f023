// Runs one workload at one size, and prints the most bytes that it held. Only `measured` is counted.
#include <reel/reel.h>

#include <cstdio>
#include <functional>
#include <map>
#include <string>

using namespace reel;

extern "C" [[gnu::noinline]] void measured(const std::function<void()>& work) {
  work();
  asm volatile("");  // A tail call would leave this frame before the work is done.
}

namespace {

using Items = std::vector<Index>;

constexpr int64_t kRowWidth = 64;
constexpr int64_t kTableWidth = 8;
constexpr int64_t kLookups = 1024;

void measure(const std::function<void()>& work) {
  work();  // Fills the caches, and makes an optimizer's state.
  reset_peak_memory();
  const int64_t before = memory_stats().live_bytes;
  measured(work);
  std::puts(std::to_string(memory_stats().peak_bytes - before).c_str());
}

// Both loops take `at(t)` as the index of row t.
void read_rows(int64_t rows, Items (*at)(int64_t)) {
  const Tensor x = ones({rows, kRowWidth}).requires_grad_();
  measure([&] {
    zero_grad({x});
    const Tensor hidden = tanh(x);
    Tensor loss = zeros({});
    for (int64_t t = 0; t < rows; ++t) loss = loss + sum(hidden.index(at(t)));
    loss.backward();
  });
}

void write_rows(int64_t rows, Items (*at)(int64_t)) {
  const Tensor input = ones({kRowWidth}).requires_grad_();
  measure([&] {
    const Tensor states = zeros({rows, kRowWidth});
    for (int64_t t = 1; t < rows; ++t) states.index(at(t)) = tanh(states.index(at(t - 1)) + input);
    sum(states).backward();
  });
}

template <class Optimizer, bool kClips = false>
void table_step(int64_t rows) {
  const Tensor table = ones({rows, kTableWidth}).requires_grad_();
  const Tensor ids = randint(0, rows, {kLookups});
  Optimizer optimizer({table});
  measure([&] {
    optimizer.zero_grad();
    sum(tanh(embedding(table, ids))).backward();
    if (kClips) clip_grad_norm_({table}, 1);
    optimizer.step();
  });
}

}  // namespace

int main(int argc, char** argv) {
  const auto integer = [](int64_t t) { return Items{t}; };
  const auto list = [](int64_t t) { return Items{tensor({t})}; };
  const auto mixed = [](int64_t t) { return Items{tensor({t}), Slice(None, None, -1)}; };
  const std::map<std::string, std::function<void(int64_t)>> workloads{
      {"read_by_integer", [&](int64_t rows) { read_rows(rows, integer); }},
      {"read_by_tensor", [&](int64_t rows) { read_rows(rows, list); }},
      {"read_by_mix", [&](int64_t rows) { read_rows(rows, mixed); }},
      {"write_by_integer", [&](int64_t rows) { write_rows(rows, integer); }},
      {"write_by_tensor", [&](int64_t rows) { write_rows(rows, list); }},
      {"write_by_mix", [&](int64_t rows) { write_rows(rows, mixed); }},
      {"sgd_step", table_step<optim::SGD>},
      {"clipped_sgd_step", table_step<optim::SGD, true>},
      {"adagrad_step", table_step<optim::Adagrad>},
      {"lazy_adam_step", table_step<optim::LazyAdam>}};
  if (argc != 3 || !workloads.contains(argv[1])) {
    std::fputs("Usage: workloads NAME ROWS\n", stderr);
    return 2;
  }
  set_num_threads(1);
  workloads.at(argv[1])(std::stoll(argv[2]));
}
