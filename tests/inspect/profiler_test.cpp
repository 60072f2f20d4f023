#include <io/files.h>
#include <support/test.h>

#include <fstream>
#include <nlohmann/json.hpp>
#include <thread>

namespace reel::test {
namespace {

ProfileRow row_of(const Profiler& profiler, const std::string& name) {
  const std::vector<ProfileRow> rows = profiler.rows();
  const auto found = std::ranges::find(rows, name, &ProfileRow::name);
  return found != rows.end() ? *found : ProfileRow{};
}

}  // namespace

TEST_CASE("The profiler counts ops, rules, optimizer steps and sections of its own thread", "[inspect]") {
  const Tensor x = counting({4, 3}), w = counting({2, 3}).requires_grad_();
  optim::Adam optimizer({w});
  Profiler profiler;
  for (int step = 0; step < 3; ++step) {
    const RecordFunction section("step");
    sum(tanh(linear(x, w))).backward();
    optimizer.step();
  }
  std::thread([&] { exp(x); }).join();
  profiler.stop();
  tanh(x);

  for (const char* name : {"step", "linear", "tanh", "linear backward", "tanh backward", "Adam"}) {
    CAPTURE(name);
    CHECK(row_of(profiler, name).calls == 3);
  }
  CHECK(row_of(profiler, "exp").calls == 0);
  double self_seconds = 0;
  for (const ProfileRow& row : profiler.rows()) self_seconds += row.self_seconds;
  CHECK(std::abs(self_seconds / row_of(profiler, "step").seconds - 1) < 1e-9);
  CHECK(profiler.table(100).find("3  linear backward\n") != std::string::npos);
  CHECK(std::ranges::count(profiler.table(2), '\n') == 5);
}

TEST_CASE("A Chrome trace is JSON with nested events, shapes, and names as given", "[inspect]") {
  const std::string name = "a \"quoted\" \\ name\nü";
  const Tensor x = counting({4, 3});
  Profiler profiler;
  {
    const RecordFunction section(name);
    matmul(x, x[0]);
  }
  const files::Folder folder;
  profiler.export_chrome_trace(folder / "trace.json");
  const nlohmann::json events = nlohmann::json::parse(std::ifstream(folder / "trace.json"))["traceEvents"];

  const auto product =
      std::find_if(events.begin(), events.end(), [](auto& event) { return event["name"] == "matmul"; });
  REQUIRE(product != events.end());
  CHECK((*product)["args"]["shapes"].dump() == "[[4,3],[3]]");
  CHECK(events[0]["name"] == name);
  CHECK(events[0]["ts"] <= (*product)["ts"]);
  CHECK(events[0]["dur"] >= (*product)["dur"]);
  CHECK_ERROR(Error, "missing/trace.json", profiler.export_chrome_trace(folder / "missing/trace.json"));
}

TEST_CASE("A profiler outlasts errors, hides none, and may end inside a section", "[inspect]") {
  std::optional<Profiler> profiler(std::in_place);
  const RecordFunction section("step");
  CHECK_ERROR(IndexError, "index_select*7", index_select(counting({3}), longs({7})));
  CHECK(row_of(*profiler, "index_select").calls == 1);
  profiler.emplace();
  exp(counting({3}));
  CHECK(row_of(*profiler, "exp").calls == 1);
}

}  // namespace reel::test
