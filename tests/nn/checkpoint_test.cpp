#include <fcntl.h>
#include <fmt/ranges.h>
#include <io/files.h>
#include <nn/training.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <filesystem>

namespace reel::test {
namespace {

// The file that the hidden cases below write.
constexpr const char* kPathVariable = "REEL_TEST_CHECKPOINT";
// Where a child process says that it is about to save.
constexpr int kProgressDescriptor = 9;

// A training run with every kind of part. Each of its six parameters has an optimizer of another method.
struct Run {
  explicit Run(uint64_t seed, double dropout = 0.25, Device where = test_device())
      : device(where), model(make_model(seed, dropout, where)) {}

  static nn::Sequential make_model(uint64_t seed, double dropout, Device device) {
    manual_seed(seed);
    const nn::Sequential model{nn::Linear(3, 4), tanh, nn::BatchNorm1d(4), nn::Dropout(dropout), nn::Linear(4, 2)};
    model.to(device, float64);
    return model;
  }

  void train_until(int64_t last, const std::function<void()>& after_step = {}) {
    while (step < last) {
      for (const auto& [x, y] : loader) {
        model.zero_grad();
        const Tensor loss = mean(square(model(x + randn_like(x) / 8) - y));
        scaler.scale(loss).backward();
        for (optim::Optimizer* optimizer :
             std::array<optim::Optimizer*, 6>{&adamw, &sgd, &adam, &adagrad, &rmsprop, &lazy_adam})
          scaler.step(*optimizer);
        scaler.update();
        schedule.step();
        average = average * 0.5 + loss.detach();
        best = std::min(best, loss.item<double>());
        ++step;
        if (after_step) after_step();
        if (step == last) return;
      }
    }
  }

  // Everything that a checkpoint of it holds.
  std::map<std::string, std::vector<uint8_t>> contents() const {
    const files::Folder folder;
    const std::string path = folder / "run.safetensors";
    save_checkpoint(path, parts);
    std::map<std::string, std::vector<uint8_t>> bytes;
    for (const auto& [key, value] : load_safetensors(path)) bytes[key] = bytes_of(value);
    return bytes;
  }

  // Numbers that every part has had a hand in.
  Tensor outcome() const {
    std::vector<Tensor> values{average, tensor({best, scaler.get_scale()}, device)};
    for (const auto& [key, value] : model.state_dict()) values.push_back(sum(value).to(float64).unsqueeze(0));
    return cat(values).to(Device::cpu());
  }

  Device device;
  nn::Sequential model;
  std::vector<Tensor> p = model.parameters();
  optim::AdamW adamw{{{{p[0]}, {.lr = 0.05, .amsgrad = true}}, {std::vector<Tensor>(), {.weight_decay = 0}}}};
  optim::SGD sgd{{p[1]}, {.lr = 0.1, .momentum = 0.9, .dampening = 0.5}};
  optim::Adam adam{{p[2]}, {.lr = 0.02, .weight_decay = 0.1}};
  optim::Adagrad adagrad{{p[3]}, {.lr_decay = 0.1}};
  optim::RMSprop rmsprop{{p[4]}, {.momentum = 0.5, .centered = true}};
  optim::LazyAdam lazy_adam{{p[5]}, {.lr = 0.03}};
  optim::SequentialLR schedule{adamw, {optim::LinearLR(adamw), optim::CosineAnnealingLR(adamw, 50)}, {5}};
  GradScaler scaler{{.growth_interval = 4}};
  Tensor data = sin(square(arange(110, float64, device))).reshape({22, 5});
  DataLoader<2> loader{{data.narrow(1, 0, 3), data.narrow(1, 3, 2)}, {.batch_size = 5, .shuffle = true}};
  Tensor average = zeros({1}, float64, device);
  double best = kInf;
  int step = 0;
  CheckpointParts parts{{"model", model},
                        {"adamw", adamw},
                        {"sgd", sgd},
                        {"adam", adam},
                        {"adagrad", adagrad},
                        {"rmsprop", rmsprop},
                        {"lazy_adam", lazy_adam},
                        {"schedule", schedule},
                        {"scaler", scaler},
                        {"loader", loader},
                        {"average", std::ref(average)},
                        {"best", best},
                        {"step", step}};
};

TEST_CASE("A run goes on from a checkpoint to the same bits, from any step", "[nn]") {
  Run whole(1);
  whole.train_until(7);
  const auto expected = whole.contents();
  const files::Folder folder;
  const std::string path = folder / "run.safetensors";
  for (const int64_t stop : {0, 3, 5}) {
    CAPTURE(stop);
    Run first(1);
    first.train_until(stop);
    save_checkpoint(path, first.parts);
    Run second(2);
    second.train_until(stop == 3 ? 0 : 2);
    load_checkpoint(path, second.parts);
    second.train_until(7);
    CHECK(second.contents() == expected);
  }
}

TEST_CASE("A checkpoint moves between devices", "[nn][cuda]") {
  const files::Folder folder;
  const std::string path = folder / "run.safetensors";
  Run whole(1, 0.25, Device::cpu());
  whole.train_until(6, [&] {
    if (whole.step == 2) save_checkpoint(path, whole.parts);
  });
  for (const auto& [device, last] : {std::pair(test_device(), 4), {Device::cpu(), 6}}) {
    Run run(2, 0.25, device);
    load_checkpoint(path, run.parts);
    run.train_until(last);
    save_checkpoint(path, run.parts);
    if (last == 6) CHECK_THAT(run.outcome(), IsClose(whole.outcome(), {.relative = 1e-9, .absolute = 1e-9}));
  }
}

// The child of the next case. It saves after each of a few steps, and waits to be killed.
TEST_CASE("Train and save until killed", "[.child]") {
  const char* const path = std::getenv(kPathVariable);
  REQUIRE(path != nullptr);
  Run run(1);
  if (std::filesystem::exists(path)) load_checkpoint(path, run.parts);
  run.train_until(run.step + 3, [&] {
    REQUIRE(write(kProgressDescriptor, "", 1) == 1);
    save_checkpoint(path, run.parts);
  });
  sleep(60);
}

// Kills a child `delay` after the start of its second save.
void run_and_kill(const std::string& path, useconds_t delay) {
  std::array<int, 2> ends{};
  REQUIRE(pipe2(ends.data(), O_CLOEXEC) == 0);
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, ends[1], kProgressDescriptor);
  posix_spawn_file_actions_addopen(&actions, STDOUT_FILENO, "/dev/null", O_WRONLY, 0);
  std::string program = std::filesystem::read_symlink("/proc/self/exe");
  std::string filter = "[child]";
  const std::array<char*, 3> arguments{program.data(), filter.data(), nullptr};
  setenv(kPathVariable, path.c_str(), 1);
  pid_t child = 0;
  const int error = posix_spawn(&child, program.c_str(), &actions, nullptr, arguments.data(), environ);
  unsetenv(kPathVariable);
  posix_spawn_file_actions_destroy(&actions);
  close(ends[1]);
  REQUIRE(error == 0);

  char byte = 0;
  int saves = 0;
  while (saves < 2 && read(ends[0], &byte, 1) == 1) ++saves;
  usleep(delay);
  kill(child, SIGKILL);
  int status = 0;
  waitpid(child, &status, 0);
  close(ends[0]);
  REQUIRE((saves == 2 && WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL));
}

TEST_CASE("A run that is killed at any moment resumes to the same bits as one never stopped", "[nn]") {
  const int kills = is_simulated() ? 4 : 16;
  Run whole(1);
  whole.train_until(3 * kills + 1);
  const auto expected = whole.contents();

  const files::Folder folder;
  const std::string path = folder / "run.safetensors";
  for (int round = 0; round < kills; ++round) run_and_kill(path, 10 * round * round);
  Run resumed(2);
  load_checkpoint(path, resumed.parts);
  CHECK(resumed.step >= kills);
  resumed.train_until(whole.step);
  CHECK(resumed.contents() == expected);
}

// For each new version of the format: makes a file to keep, and prints what a run that never stopped comes to.
TEST_CASE("Write a checkpoint to keep", "[.keep]") {
  const char* const path = std::getenv(kPathVariable);
  REQUIRE(path != nullptr);
  Run run(1, 0);
  run.train_until(13, [&] {
    if (run.step == 7) save_checkpoint(path, run.parts);
  });
  fmt::print("{}\n", to_vector<double>(run.outcome()));
}

TEST_CASE("A stored checkpoint of version 1 loads, and trains on to known values", "[nn]") {
  const std::string bytes{
#include <checkpoint_v1.inc>
  };
  const files::Folder folder;
  const std::string path = folder.with(bytes);
  Run run(2, 0);
  load_checkpoint(path, run.parts);
  CHECK(run.step == 7);
  run.train_until(13);
  const Tensor expected = tensor({1.0519166534594107, 0.3270289971993708, 524288.0, -1.2627095021674841,
                                  3.377869512883005, -0.0253725766068472, 13.0, -0.6346342506742982, 1.3429934156086514,
                                  3.2914097879854145, 0.2327775450777459, -0.2691885517587449});
  CHECK_THAT(run.outcome(), IsClose(expected, {.relative = 1e-9, .absolute = 1e-9}));
}

TEST_CASE("A load that fails lists every fault and changes nothing", "[nn]") {
  const files::Folder folder;
  const std::string path = folder / "run.safetensors";
  Run source(1);
  source.train_until(2);
  save_checkpoint(path, source.parts);
  Metadata metadata;
  const StateDict good = load_safetensors(path, {.metadata = &metadata});
  CHECK(metadata == Metadata{{"reel.checkpoint_version", "1"}});

  Run run(2);
  run.train_until(1);
  const auto before = run.contents();
  StateDict state = good;
  state.erase("model.0.bias");
  state.erase("adam.state.0.exp_avg");
  state["extra"] = state["model.9.weight"] = ones({1});
  state["average"] = ones({2});
  state["step"] = tensor(0.5);
  save_safetensors(path, state, metadata);
  CHECK_ERROR(ValueError,
              "load_checkpoint*run.safetensors*average has shape [2]*step is float64*missing keys: model.0.bias, "
              "adam.state.0.exp_avg*unexpected keys: extra, model.9.weight",
              load_checkpoint(path, run.parts));

  state = good;
  state["step"] = tensor(int64_t{1} << 40);
  save_safetensors(path, state, metadata);
  CHECK_ERROR(ValueError, "step is 1099511627776*cannot hold", load_checkpoint(path, run.parts));
  save_safetensors(path, good, {{"reel.checkpoint_version", "2"}});
  CHECK_ERROR(ValueError, "version is 2*up to 1*newer", load_checkpoint(path, run.parts));
  save_safetensors(path, good, {{"reel.checkpoint_version", "1.5"}});
  CHECK_ERROR(ValueError, "version is \"1.5\"", load_checkpoint(path, run.parts));
  save_safetensors(path, source.model.state_dict());
  CHECK_ERROR(ValueError, "not a checkpoint*load_safetensors", load_checkpoint(path, run.parts));
  std::filesystem::resize_file(path, 100);
  CHECK_ERROR(Error, "run.safetensors", load_checkpoint(path, run.parts));
  CHECK(run.contents() == before);
}

TEST_CASE("A partial load takes the listed parts, and leaves the generator alone", "[nn]") {
  const files::Folder folder;
  const std::string path = folder / "run.safetensors";
  Run source(1);
  source.train_until(2);
  save_checkpoint(path, source.parts);
  Run run(2);
  const Tensor generator = get_rng_state();
  CHECK_ERROR(ValueError, "unexpected*adamw*partial", load_checkpoint(path, {{"model", run.model}}));
  CHECK_ERROR(ValueError, "missing*net.0.weight", load_checkpoint(path, {{"net", run.model}}, {.partial = true}));
  load_checkpoint(path, {{"model", run.model}, {"adam", run.adam}}, {.partial = true});
  CHECK(snapshot(run.model) == snapshot(source.model));
  CHECK(snapshot(run.adam) == snapshot(source.adam));
  CHECK_THAT(get_rng_state(), IsEqual(generator));
}

TEST_CASE("A partial load does not read the other parts", "[nn][cpu]") {
  const files::Folder folder;
  const std::string path = folder / "run.safetensors";
  save_checkpoint(path, {{"step", 3}, {"steps", zeros({1 << 18})}});
  int step = 0;
  CHECK(peak_of([&] { load_checkpoint(path, {{"step", step}}, {.partial = true}); }) < 1 << 16);
  CHECK(step == 3);
}

TEST_CASE("A tensor part outlives a temporary list, and refuses to go stale", "[nn]") {
  const files::Folder folder;
  const std::string path = folder / "run.safetensors";
  const nn::Linear layer(2, 3);
  Tensor h = ones({2});
  const CheckpointParts parts{{"w", layer.parameters()[0]}, {"h", h}};
  save_checkpoint(path, parts);
  h = h * 2;
  CHECK_ERROR(ValueError, "\"h\"*another tensor*std::ref", save_checkpoint(path, parts));
  CHECK_THAT(load_safetensors(path).at("w"), IsEqual(layer.weight));
}

TEST_CASE("Parts are variables or constants, under distinct names", "[nn]") {
  const files::Folder folder;
  const std::string path = folder / "run.safetensors";
  const int16_t constant = -3;
  const nn::Linear frozen(1, 1);
  save_checkpoint(path,
                  {{"größe", constant}, {"seed", ~uint64_t{0}}, {"done", true}, {"loss", 0.1F}, {"w", ones({2})}});
  int64_t size = 0;
  uint64_t seed = 0;
  bool done = false;
  float loss = 0;
  const Tensor w = leaf({0, 0});
  load_checkpoint(path, {{"größe", size}, {"seed", seed}, {"done", done}, {"loss", loss}, {"w", w}});
  CHECK(std::tuple(size, seed, done, loss) == std::tuple(-3, ~uint64_t{0}, true, 0.1F));
  CHECK_THAT(w, IsEqual(doubles({1, 1})));
  CHECK(w.is_leaf());

  const auto load = [&](const CheckpointPart& part) { load_checkpoint(path, {part}, {.partial = true}); };
  unsigned count = 0;
  const Tensor repeated = zeros({1}).expand({2});
  const Tensor nothing;
  CHECK_ERROR(ValueError, "größe is -3*cannot hold", load({"größe", count}));
  CHECK_ERROR(ValueError, "größe*constant", load({"größe", constant}));
  CHECK_ERROR(ValueError, "model*constant", load({"model", frozen}));
  CHECK_ERROR(ValueError, "\"w\"*expanded", load({"w", repeated}));
  CHECK_ERROR(ValueError, "\"w\"*empty handle", load({"w", nothing}));
  CHECK_ERROR(Error, "w*empty handle", save_checkpoint(path, {{"w", nothing}}));
  for (const char* name : {"", "a.b", "reel"})
    CHECK_ERROR(ValueError, "cannot name", save_checkpoint(path, {{name, 1}}));
  CHECK_ERROR(ValueError, "two parts*\"a\"", save_checkpoint(path, {{"a", 1}, {"a", 2}}));
}

}  // namespace
}  // namespace reel::test
