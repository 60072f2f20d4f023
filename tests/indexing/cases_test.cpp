// Runs cases.jsonl. In each line `x` holds 0, 1, 2, ... in `shape`. An item of `index` is "none", "ellipsis", {"int"},
// {"bool"}, {"slice": [start, stop, step]}, or {"ints"} or {"mask"} with a `shape`. The answer is an `error`, or the
// fields of a `Picked`. The first 65 lines are the cases of PaddlePaddle's tests of indexing.
#include <support/index.h>
#include <support/test.h>

#include <nlohmann/json.hpp>
#include <sstream>

namespace reel::test {
namespace {

using Json = nlohmann::json;

constexpr const char* kCases =
#include <indexing_cases.inc>
    ;

Items items_of(const Json& index, DType width) {
  const auto bound = [](const Json& value) { return value.is_null() ? None : std::optional(value.get<int64_t>()); };
  Items items;
  for (const Json& item : index) {
    if (item.is_string()) {
      items.push_back(item == "none" ? Index(None) : Index(Ellipsis));
    } else if (item.contains("int")) {
      items.emplace_back(item["int"].get<int64_t>());
    } else if (item.contains("bool")) {
      items.emplace_back(item["bool"].get<bool>());
    } else if (item.contains("slice")) {
      items.emplace_back(Slice(bound(item["slice"][0]), bound(item["slice"][1]), bound(item["slice"][2])));
    } else {
      const bool is_mask = item.contains("mask");
      const Tensor values = from_vector(item.at(is_mask ? "mask" : "ints").get<Ints>(), item["shape"].get<Ints>());
      items.emplace_back(on_device(values, is_mask ? bool_ : width));
    }
  }
  return items;
}

template <class Expected>
void check_refused(const Ints& shape, const Items& items) {
  const Tensor x = counting(shape);
  CHECK_ERROR(Expected, "index: ", x.index(items));
  CHECK_ERROR(Expected, "index_put_: ", x.index_put_(items, -1));
  CHECK_ERROR(Expected, "index_put_: ", x.index_put_(items, -1, true));
  CHECK_THAT(x, IsEqual(counting(shape)));
}

void check_case(const Json& line, size_t variant) {
  const Ints shape = line["shape"].get<Ints>();
  const Items items = items_of(line["index"], variant % 2 == 0 ? int64 : int32);
  if (line.contains("error")) {
    return (line["error"] == "TooManyIndices" ? check_refused<TooManyIndices> : check_refused<IndexError>)(shape,
                                                                                                           items);
  }
  const Picked expected{line["result_shape"].get<Ints>(), line["positions"].get<Ints>(), line["view"].get<bool>()};
  check_index(shape, items, expected, kArrangements.at(variant % kArrangements.size()));

  // The property tests rest on this reference.
  const Picked naive = naive_index(shape, items);
  CHECK((naive.shape == expected.shape && naive.positions == expected.positions && naive.is_view == expected.is_view));
}

}  // namespace

TEST_CASE("Every listed index reads, writes and differentiates as listed, or is refused", "[indexing]") {
  std::istringstream lines(kCases);
  size_t number = 0;
  for (std::string text; std::getline(lines, text);) {
    ++number;
    const Json line = Json::parse(text);
    INFO("line " << number << ": " << line["shape"] << line["index"]);
    for (size_t turn = 0; turn < (is_simulated() ? 1 : kArrangements.size()); ++turn) check_case(line, number + turn);
  }
  CHECK(number == 665);
}

}  // namespace reel::test
