// Ops that order, count, repeat and pad.
#include <fmt/format.h>
#include <ops/table/row.h>

#include <algorithm>
#include <numeric>

namespace reel::test {
namespace {

bool is_less(const Value& a, const Value& b) { return a.real() < b.real(); }
int64_t whole(const Value& value) { return static_cast<int64_t>(value.real()); }

// A call of one tensor. Its element at `at` is the input's at `source(at)`, or `outside` if that has a -1.
Case moved(const char* label, const Ints& shape, Tensor (*op)(const Tensor&), const Ints& result_shape,
           const std::function<Ints(Ints)>& source, Value outside = 0) {
  return {label,
          {{shape}},
          [=](Tensors x) { return op(x[0]); },
          [=](const Arrays& x) {
            return generate(result_shape, [&](const Ints& at) {
              const Ints from = source(at);
              return std::ranges::count(from, -1) > 0 ? outside : x[0](from);
            });
          }};
}

#define SHAPE(...) \
  Ints { __VA_ARGS__ }
#define MOVED(shape, call, result_shape, source)                                    \
  moved(                                                                            \
      #call, SHAPE shape, [](const Tensor& x) { return call; }, SHAPE result_shape, \
      []([[maybe_unused]] const Ints& i) { return SHAPE source; })

Case pad_case(const Ints& shape, const Ints& widths, PadMode mode) {
  Ints padded = shape;
  for (size_t side = 0; side < widths.size(); ++side) padded[shape.size() - 1 - side / 2] += widths[side];
  const auto source = [=](Ints at) {
    for (size_t side = 0; side < widths.size(); side += 2) {
      const size_t axis = shape.size() - 1 - side / 2;
      const int64_t size = shape[axis];
      const int64_t k = at[axis] -= widths[side];
      if (k >= 0 && k < size) continue;
      if (mode == PadMode::constant) at[axis] = -1;
      if (mode == PadMode::reflect) at[axis] = k < 0 ? -k : 2 * (size - 1) - k;
      if (mode == PadMode::replicate) at[axis] = k < 0 ? 0 : size - 1;
      if (mode == PadMode::circular) at[axis] = (k + size) % size;
    }
    return at;
  };
  Case call = moved("", shape, nullptr, padded, source, 1);
  call.label = fmt::format("mode {}, widths {}", static_cast<int>(mode), to_string(Shape(widths)));
  call.call = [=](Tensors x) { return pad(x[0], widths, mode, mode == PadMode::constant ? 1 : 0); };
  return call;
}

std::vector<Case> pad_cases() {
  std::vector<Case> cases;
  for (const PadMode mode : {PadMode::reflect, PadMode::constant, PadMode::replicate, PadMode::circular}) {
    cases.insert(cases.end(),
                 {pad_case({2, 3}, {2, 1, 1, 1}, mode), pad_case({2, 4, 19}, {0, 18, 3, 0}, mode),
                  pad_case({3, 5}, {-1, -2, 2, 1}, mode), pad_case({0, 3}, {1, 2}, mode), pad_case({}, {}, mode)});
  }
  cases.insert(cases.end(), {pad_case({0}, {2, 1}, PadMode::constant), pad_case({2}, {5, 4}, PadMode::replicate),
                             pad_case({2}, {2, 2}, PadMode::circular), pad_case({2}, {-2, 1}, PadMode::constant)});
  return cases;
}

Case topk_case(const Ints& shape, int64_t k, int64_t axis, bool largest, bool gives_indices) {
  return {fmt::format("{} on axis {}, largest {}", k, axis, largest),
          {{shape}},
          [=](Tensors x) {
            const auto [values, places] = topk(x[0], k, axis, largest);
            return gives_indices ? places : values;
          },
          [=](const Arrays& x) {
            const Array sorted = map_lines(x[0], axis, [&](const Values& line) {
              std::vector<size_t> order(line.size());
              std::iota(order.begin(), order.end(), 0);
              std::ranges::stable_sort(order, [&](size_t a, size_t b) {
                return largest ? is_less(line[b], line[a]) : is_less(line[a], line[b]);
              });
              Values result;
              for (const size_t at : order) result.push_back(gives_indices ? static_cast<Real>(at) : line[at]);
              return result;
            });
            Ints kept = shape;
            if (!kept.empty()) kept[x[0].resolve(axis)] = k;
            return generate(kept, sorted);
          }};
}

std::vector<Case> topk_cases(bool gives_indices) {
  return {topk_case({2, 5}, 2, -1, true, gives_indices), topk_case({2, 9, 3}, 4, 1, false, gives_indices),
          topk_case({4, 2}, 4, 0, true, gives_indices),  topk_case({150}, 1, 0, false, gives_indices),
          topk_case({3, 2}, 0, 0, true, gives_indices),  topk_case({0, 3}, 2, 1, true, gives_indices),
          topk_case({}, 1, 0, true, gives_indices)};
}

// The call sorts its first argument, which the reference only counts in.
Case search_case(const Ints& shape, const Ints& values_shape, bool right) {
  return {right ? "right" : "left",
          {{shape}, {values_shape}},
          [=](Tensors x) { return searchsorted(is_complex(x[0].dtype()) ? x[0] : sort(x[0]).values, x[1], right); },
          [=](const Arrays& x) {
            return generate(values_shape, [&](const Ints& at) {
              Value before = 0;
              Ints from = at.empty() ? Ints{0} : at;
              for (from.back() = 0; from.back() < shape.back(); ++from.back()) {
                if (right ? !is_less(x[1](at), x[0](from)) : is_less(x[0](from), x[1](at))) before += 1;
              }
              return before;
            });
          }};
}

std::vector<Case> unique_cases(Tensor Unique::* part) {
  const auto reference = [=](const Arrays& x) {
    Values distinct = x[0].values;
    std::ranges::sort(distinct, is_less);
    distinct.erase(std::unique(distinct.begin(), distinct.end()), distinct.end());
    if (part == &Unique::inverse) {
      return generate(x[0].shape, [&](const Ints& at) {
        return static_cast<Real>(std::ranges::find(distinct, x[0](at)) - distinct.begin());
      });
    }
    for (Value& value : distinct) {
      if (part == &Unique::counts) value = static_cast<Real>(std::ranges::count(x[0].values, value));
    }
    return Array{{std::ssize(distinct)}, distinct};
  };
  std::vector<Case> cases;
  for (const Ints& shape : {Ints{2, 3}, Ints{70}, Ints{}, Ints{0, 2}}) {
    cases.push_back({"", {{shape}}, [=](Tensors x) { return unique(x[0], {true, true}).*part; }, reference});
  }
  return cases;
}

Case bincount_case(int64_t entries, int64_t bound, int64_t minlength) {
  return {"",
          {indices({entries}, 0, bound), {{entries}}},
          [=](Tensors x) { return bincount(x[0], x[1].clone(), minlength); },
          [=](const Arrays& x) {
            Values bins(static_cast<size_t>(minlength));
            for (int64_t k = 0; k < entries; ++k) {
              const auto id = static_cast<size_t>(whole(x[0]({k})));
              bins.resize(std::max(bins.size(), id + 1));
              bins[id] += x[1]({k});
            }
            return Array{{std::ssize(bins)}, bins};
          }};
}

Case one_hot_case(Ints shape, int64_t classes) {
  const Argument ids = indices(shape, 0, classes);
  shape.push_back(classes);
  return {"",
          {ids},
          [=](Tensors x) { return one_hot(x[0], classes); },
          [=](const Arrays& x) {
            return generate(
                shape, [&](const Ints& at) { return whole(x[0]({at.begin(), at.end() - 1})) == at.back() ? 1 : 0; });
          }};
}

Case repeat_case(const Ints& shape, const Ints& counts_shape, size_t axis) {
  return {fmt::format("axis {}", axis),
          {{shape}, indices(counts_shape, 0, 4)},
          [=](Tensors x) { return repeat_interleave(x[0], x[1], axis); },
          [=](const Arrays& x) {
            Ints sources;
            for (int64_t k = 0; k < shape[axis]; ++k)
              sources.insert(sources.end(), static_cast<size_t>(whole(x[1]({k}))), k);
            Ints repeated = shape;
            repeated[axis] = std::ssize(sources);
            return generate(repeated, [&](Ints at) {
              at[axis] = sources.begin()[at[axis]];
              return x[0](at);
            });
          }};
}

Case nonzero_static_case(const Ints& shape, int64_t size) {
  return {fmt::format("size {}", size),
          {{shape, kSparse}},
          [=](Tensors x) { return nonzero_static(x[0], size, -7); },
          [=](const Arrays& x) {
            Array result{{size, x[0].rank()}, {}};
            for_each_position(shape, [&](const Ints& at) {
              if (x[0](at) != Value{}) result.values.insert(result.values.end(), at.begin(), at.end());
            });
            result.values.resize(static_cast<size_t>(count(result.shape)), -7);
            return result;
          }};
}

Row exact(const char* name, Typing typing, std::vector<Case> cases) {
  return {name, typing, Accuracy::exact, std::move(cases)};
}

std::vector<Row> arrangement_rows() {
  constexpr Typing kToCounts{Gives::as_int64, Gives::as_int64, Gives::as_int64, Gives::as_int64};
  return {
      exact("flip", kAnyDType,
            {MOVED((2, 3), flip(x, 1), (2, 3), (i[0], 2 - i[1])),
             MOVED((3, 2, 19), flip(x, {-1, 0}), (3, 2, 19), (2 - i[0], i[1], 18 - i[2])),
             MOVED((), flip(x, 0), (), ()), MOVED((0, 2), flip(x, {0, 1}), (0, 2), ())}),
      exact("roll", kAnyDType,
            {MOVED((2, 3), roll(x, 1, 1), (2, 3), (i[0], (i[1] + 2) % 3)),
             MOVED((2, 3), roll(x, -8), (2, 3), ((i[0] * 3 + i[1] + 2) / 3 % 2, (i[1] + 2) % 3)),
             MOVED((4, 19), roll(x, {1, -3, 5}, {0, 1, 0}), (4, 19), ((i[0] + 2) % 4, (i[1] + 3) % 19)),
             MOVED((3), roll(x, INT64_MIN, 0), (3), ((i[0] + 2) % 3)), MOVED((), roll(x, 2, 0), (), ()),
             MOVED((0, 2), roll(x, 1, 0), (0, 2), ())}),
      exact("pad", kAnyDType, pad_cases()),
      exact("tril", kAnyDType,
            {MOVED((3, 3), tril(x), (3, 3), (i[0], i[1] <= i[0] ? i[1] : -1)),
             MOVED((2, 4, 19), tril(x, 2), (2, 4, 19), (i[0], i[1], i[2] <= i[1] + 2 ? i[2] : -1)),
             MOVED((4, 1), tril(x, -2), (4, 1), (i[0] >= 2 ? i[0] : -1, 0)),
             MOVED((2, 2), tril(x, INT64_MAX), (2, 2), (i[0], i[1])), MOVED((0, 2), tril(x), (0, 2), ())}),
      exact("triu", kAnyDType,
            {MOVED((2, 3), triu(x), (2, 3), (i[0], i[1] >= i[0] ? i[1] : -1)),
             MOVED((19, 3), triu(x, -5), (19, 3), (i[0], i[1] >= i[0] - 5 ? i[1] : -1)),
             MOVED((2, 0), triu(x), (2, 0), ())}),
      exact("repeat_interleave", kAnyDType,
            {repeat_case({3, 2}, {3}, 0), repeat_case({2, 19}, {19}, 1), repeat_case({4}, {1}, 0),
             repeat_case({0, 2}, {0}, 0), MOVED((2, 3), repeat_interleave(x, 2, 0), (4, 3), (i[0] / 2, i[1])),
             MOVED((2, 3), repeat_interleave(x, 3), (18), (i[0] / 9, i[0] / 3 % 3)),
             MOVED((), repeat_interleave(x, 2, -1), (2), ()), MOVED((2, 3), repeat_interleave(x, 0, 1), (2, 0), ())}),
      exact("topk", kOrdered, topk_cases(false)),
      exact("topk", kToPositions, topk_cases(true)),
      exact("searchsorted", kToPositions,
            {search_case({6}, {2, 3}, false), search_case({3, 19}, {3, 19}, true), search_case({40}, {}, true),
             search_case({0}, {3}, false), search_case({2, 3}, {2, 0}, false)}),
      exact("unique", kOrdered, unique_cases(&Unique::values)),
      exact("unique", kToPositions, unique_cases(&Unique::inverse)),
      exact("unique", kToPositions, unique_cases(&Unique::counts)),
      {"bincount",
       {Gives::as_int64, Gives::as_int64},
       Accuracy::cancelling,
       {bincount_case(6, 3, 0), bincount_case(40, 7, 9), bincount_case(0, 1, 2), bincount_case(0, 1, 0)}},
      exact("one_hot", kToCounts,
            {one_hot_case({4}, 3), one_hot_case({2, 3}, 19), one_hot_case({}, 2), one_hot_case({0}, 2)}),
      exact("nonzero_static", kToCounts,
            {nonzero_static_case({3, 4}, 12), nonzero_static_case({3, 2, 19}, 9), nonzero_static_case({}, 2),
             nonzero_static_case({0, 2}, 3), nonzero_static_case({4}, 0)}),
  };
}

const InTable kFamily(arrangement_rows);

}  // namespace
}  // namespace reel::test
