// Ops that read or write by index, beyond the plain gathers.
#include <fmt/format.h>
#include <ops/table/row.h>

#include <algorithm>
#include <numeric>

namespace reel::test {
namespace {

using Combiner = std::function<Value(const Values&)>;
using Write = std::function<Tensor(const Tensor& x, const Tensor& index, const Tensor& source, int64_t axis)>;

int64_t position(const Value& index, int64_t size) { return (static_cast<int64_t>(index.real()) + size) % size; }
bool is_less(const Value& a, const Value& b) { return a.real() < b.real(); }

Value total(const Values& values) { return std::accumulate(values.begin(), values.end(), Value{}); }
Value average(const Values& values) { return total(values) / static_cast<Real>(values.size()); }
Value product(const Values& values) {
  return std::accumulate(values.begin(), values.end(), Value{1}, std::multiplies{});
}
Value largest(const Values& values) { return *std::ranges::max_element(values, is_less); }
Value smallest(const Values& values) { return *std::ranges::min_element(values, is_less); }
Value last(const Values& values) { return values.back(); }

enum class Listing : uint8_t { rows, elements };

// A write of `picks` positions along `axis`. Each element that is named becomes `combine` of its values, in order.
Case write_case(const Write& write, const Combiner& combine, bool include_self, const Ints& shape, int64_t picks,
                int64_t axis, Listing listing, Range range = {-1.9, 2.3}) {
  const size_t front = shape.empty() ? 0 : Array{shape, {}}.resolve(axis);
  const int64_t size = shape.empty() ? 1 : shape[front];
  Ints source = shape;
  if (!shape.empty()) source[front] = picks;
  const bool by_rows = listing == Listing::rows && !shape.empty();
  return {fmt::format("axis {}{}", axis, include_self ? "" : ", without self"),
          {{shape}, indices(by_rows ? Ints{picks} : source, -size, size), {source, range}},
          [=](Tensors x) { return write(x[0], x[1], x[2], axis); },
          [=](const Arrays& x) {
            return generate(shape, [&](const Ints& at) {
              Values values{x[0](at)};
              Ints from = at;
              for (int64_t k = 0; k < picks; ++k) {
                if (!shape.empty()) from[front] = k;
                if (shape.empty() || position(x[1](by_rows ? Ints{k} : from), size) == at[front])
                  values.push_back(x[2](from));
              }
              if (values.size() > 1 && !include_self) values.erase(values.begin());
              return combine(values);
            });
          }};
}

std::vector<Case> write_cases(const Write& write, const Combiner& combine, std::initializer_list<Listing> listings,
                              bool include_self = true) {
  std::vector<Case> cases;
  for (const Listing listing : listings) {
    const auto add = [&](const Ints& shape, int64_t picks, int64_t axis) {
      cases.push_back(write_case(write, combine, include_self, shape, picks, axis, listing));
    };
    add({3, 2}, 4, 0);
    add({2, 4, 3}, 5, -2);
    add({3, 19}, 21, -1);
    add({}, 1, 0);
    add({3, 2}, 0, 0);
    add({3, 0}, 2, 0);
  }
  return cases;
}

std::vector<Case> reduce_cases(Reduce reduce, const Combiner& combine) {
  std::vector<Case> cases;
  for (const bool include_self : {true, false}) {
    const Write write = [=](const Tensor& x, const Tensor& index, const Tensor& source, int64_t axis) {
      // The reference knows no dtypes, so a mean of integers has a test of its own.
      const Tensor out = scatter_reduce(x, index, source, reduce, axis, include_self);
      if (reduce != Reduce::mean || is_inexact(x.dtype())) return out;
      return scatter_reduce(x.to(float32), index, source, reduce, axis, include_self);
    };
    for (Case& call : write_cases(write, combine, {Listing::rows, Listing::elements}, include_self))
      cases.push_back(call);
    if (reduce == Reduce::prod)
      cases.push_back(write_case(write, combine, include_self, {4, 3}, 9, 0, Listing::elements, kSparse));
  }
  return cases;
}

// A write in place goes to a copy, since the table's arguments must stay as they are.
Tensor copied(const Tensor& x) { return x.defined() ? x.clone() : x; }

#define WRITE(call) \
  [](const Tensor& x, const Tensor& index, const Tensor& source, int64_t axis) -> Tensor { return call; }

std::vector<Case> fill_cases(const Write& write) {
  std::vector<Case> cases = write_cases(write, last, {Listing::rows});
  for (Case& call : cases) call.arguments[2].shape = {};
  return cases;
}

std::vector<Case> put_cases(const Write& write) {
  std::vector<Case> cases = write_cases(write, last, {Listing::elements});
  for (const Ints& index_shape : {Ints{1, 4, 1}, Ints{2, 4, 1}}) {
    cases.push_back(write_case(write, last, true, {2, 3, 2}, 4, 1, Listing::elements));
    cases.back().arguments[1].shape = index_shape;
    cases.back().arguments[2].shape = {4, 1};
  }
  return cases;
}

Case take_case(const Ints& shape, const Ints& index_shape, int64_t axis, const Ints& result_shape) {
  const size_t front = shape.empty() ? 0 : Array{shape, {}}.resolve(axis);
  const int64_t size = shape.empty() ? 1 : shape[front];
  return {fmt::format("axis {}", axis),
          {{shape}, indices(index_shape, -size, size)},
          [=](Tensors x) { return take_along_axis(x[0], x[1], axis); },
          [=](const Arrays& x) {
            return generate(result_shape, [&](Ints at) {
              if (!at.empty()) at[front] = position(x[1](at), size);
              return x[0](at);
            });
          }};
}

// Every indexed axis has at least two positions.
Case gather_nd_case(const Ints& shape, const Ints& index_shape, const Ints& result_shape) {
  return {"",
          {{shape}, indices(index_shape, -2, 2)},
          [](Tensors x) { return gather_nd(x[0], x[1]); },
          [=](const Arrays& x) {
            return generate(result_shape, [&](const Ints& at) {
              const auto rest = at.begin() + x[1].rank() - 1;
              Ints entry(at.begin(), rest);
              Ints from;
              for (entry.push_back(0); entry.back() < index_shape.back(); ++entry.back()) {
                from.push_back(position(x[1](entry), shape[from.size()]));
              }
              from.insert(from.end(), rest, at.end());
              return x[0](from);
            });
          }};
}

Case masked_select_case(const Ints& shape, const Ints& mask_shape) {
  return {"",
          {{shape}, mask(mask_shape)},
          [](Tensors x) { return masked_select(x[0], x[1]); },
          [=](const Arrays& x) {
            Values kept;
            for_each_position(broadcast(shape, mask_shape), [&](const Ints& at) {
              if (x[1](at) != Value{}) kept.push_back(x[0](at));
            });
            return Array{{std::ssize(kept)}, kept};
          }};
}

std::vector<Case> masked_fill_cases(Tensor (*fill)(Tensors)) {
  const auto filled = [](const Arrays& x) {
    return generate(x[0].shape, [&](const Ints& at) { return x[x[1](at) != Value{} ? 2 : 0](at); });
  };
  std::vector<Case> cases;
  for (const auto& [shape, mask_shape] :
       std::vector<std::pair<Ints, Ints>>{{{2, 3}, {2, 3}}, {{2, 3, 19}, {3, 1}}, {{}, {}}, {{4}, {}}, {{0, 2}, {2}}}) {
    cases.push_back({"", {{shape}, mask(mask_shape), {{}}}, fill, filled});
  }
  return cases;
}

Case segment_softmax_case(const Ints& shape, int64_t segments, int64_t axis) {
  return {fmt::format("axis {}", axis),
          {{shape}, indices({shape.empty() ? 1 : shape[Array{shape, {}}.resolve(axis)]}, 0, segments)},
          [=](Tensors x) { return segment_softmax(x[0], x[1], segments, axis); },
          [=](const Arrays& x) {
            return map_lines(x[0], axis, [&](const Values& line) {
              Values shares(line.size());
              for (size_t i = 0; i < line.size(); ++i) {
                for (size_t j = 0; j < line.size(); ++j) {
                  if (x[1].values[i] == x[1].values[j]) shares[i] += std::exp(line[j] - line[i]);
                }
                shares[i] = Real{1} / shares[i];
              }
              return shares;
            });
          }};
}

Case embedding_case(int64_t rows, int64_t width, Ints shape) {
  const Argument ids = indices(shape, 0, rows);
  shape.push_back(width);
  return {"",
          {{{rows, width}}, ids},
          [](Tensors x) { return embedding(x[0], x[1]); },
          [=](const Arrays& x) {
            return generate(shape, [&](const Ints& at) {
              return x[0]({position(x[1]({at.begin(), at.end() - 1}), rows), at.back()});
            });
          }};
}

// The `bounds` are the offsets, and then the number of ids.
Case bag_case(int64_t rows, int64_t width, const Ints& bounds, Reduce mode, bool is_weighted = false,
              std::optional<int64_t> padding = {}) {
  std::vector<Argument> arguments{{{rows, width}}, indices({bounds.back()}, 0, rows)};
  if (is_weighted) arguments.push_back({{bounds.back()}});
  return {fmt::format("mode {}, padding {}", static_cast<int>(mode), padding.value_or(-1)), arguments,
          [=](Tensors x) {
            const Tensor offsets = from_vector(bounds, {-1}, x[0].device());
            return embedding_bag(x[0], x[1], offsets, {mode, is_weighted ? x[2] : Tensor{}, true, padding});
          },
          [=](const Arrays& x) {
            return generate({std::ssize(bounds) - 1, width}, [&](const Ints& at) {
              Values bag;
              for (int64_t k = bounds.begin()[at[0]]; k < bounds.begin()[at[0] + 1]; ++k) {
                const int64_t id = position(x[1]({k}), rows);
                if (id != padding) bag.push_back(x[0]({id, at[1]}) * (is_weighted ? x[2]({k}) : 1));
              }
              return bag.empty()            ? 0
                     : mode == Reduce::sum  ? total(bag)
                     : mode == Reduce::mean ? average(bag)
                                            : largest(bag);
            });
          }};
}

std::vector<Case> bag_cases() {
  std::vector<Case> cases{bag_case(4, 2, {0, 3, 3, 5}, Reduce::sum, true),
                          bag_case(3, 19, {0, 9, 12}, Reduce::sum, true, 1),
                          bag_case(24, 2, {0, 2, 6}, Reduce::sum, true)};
  for (const Reduce mode : {Reduce::sum, Reduce::mean, Reduce::max}) {
    cases.insert(cases.end(),
                 {bag_case(5, 19, {0, 0, 7, 8, 20, 20}, mode), bag_case(2, 3, {0, 1, 2, 3, 9}, mode, false, 0),
                  bag_case(3, 2, {0, 0}, mode), bag_case(3, 2, {0}, mode), bag_case(3, 0, {0, 2}, mode)});
  }
  return cases;
}

std::vector<Row> scatter_rows() {
  constexpr Accuracy kExact = Accuracy::exact;
  constexpr Accuracy kSummed = Accuracy::cancelling;
  return {
      {"take_along_axis",
       kAnyDType,
       kExact,
       {take_case({2, 3}, {2, 4}, -1, {2, 4}), take_case({3, 1, 2}, {2, 4, 1}, 0, {2, 4, 2}),
        take_case({2, 3, 2}, {1, 4, 1}, 1, {2, 4, 2}), take_case({1, 3}, {4, 1}, 1, {4, 1}), take_case({}, {}, 0, {}),
        take_case({0, 3}, {1, 2}, 1, {0, 2}), take_case({2, 3}, {2, 0}, 1, {2, 0}), take_case({5}, {1}, 0, {1})}},
      {"put_along_axis", kAnyDType, kExact, put_cases(WRITE(put_along_axis(x, index, source, axis)))},
      {"put_along_axis_", kAnyDType, kExact, put_cases(WRITE(put_along_axis_(copied(x), index, source, axis)))},
      {"gather_nd",
       kAnyDType,
       kExact,
       {gather_nd_case({3, 2, 2}, {4, 2}, {4, 2}), gather_nd_case({3, 4}, {2, 3, 1}, {2, 3, 4}),
        gather_nd_case({2, 3, 4}, {3}, {}), gather_nd_case({3}, {2, 0}, {2, 3}), gather_nd_case({}, {0}, {}),
        gather_nd_case({2, 3}, {0, 2}, {0})}},
      {"masked_select",
       kAnyDType,
       kExact,
       {masked_select_case({3, 4}, {3, 4}), masked_select_case({3, 1}, {2, 1, 19}), masked_select_case({}, {}),
        masked_select_case({5}, {}), masked_select_case({2, 0}, {1})}},
      {"masked_fill", kAnyDType, kExact,
       masked_fill_cases([](Tensors x) { return masked_fill(std::move(x[0]), x[1], x[2]); })},
      {"masked_fill_", kAnyDType, kExact,
       masked_fill_cases([](Tensors x) -> Tensor { return masked_fill_(copied(x[0]), x[1], x[2]); })},
      {"index_add", kAnyDType, kSummed, write_cases(WRITE(index_add(x, index, source, axis)), total, {Listing::rows})},
      {"index_add_", kAnyDType, kSummed,
       write_cases(WRITE(index_add_(copied(x), index, source, axis)), total, {Listing::rows})},
      {"index_copy", kAnyDType, kExact, write_cases(WRITE(index_copy(x, index, source, axis)), last, {Listing::rows})},
      {"index_copy_", kAnyDType, kExact,
       write_cases(WRITE(index_copy_(copied(x), index, source, axis)), last, {Listing::rows})},
      {"index_fill", kAnyDType, kExact, fill_cases(WRITE(index_fill(x, index, source, axis)))},
      {"index_fill_", kAnyDType, kExact, fill_cases(WRITE(index_fill_(copied(x), index, source, axis)))},
      {"scatter_add", kAnyDType, kSummed,
       write_cases(WRITE(scatter_add(x, index, source, axis)), total, {Listing::elements, Listing::rows})},
      {"scatter_reduce", kAnyDType, kSummed, reduce_cases(Reduce::sum, total)},
      {"scatter_reduce", kToInexact.without_bools(), kSummed, reduce_cases(Reduce::mean, average)},
      {"scatter_reduce", kAnyDType, kSummed, reduce_cases(Reduce::prod, product)},
      {"scatter_reduce", kOrdered, kExact, reduce_cases(Reduce::max, largest)},
      {"scatter_reduce", kOrdered, kExact, reduce_cases(Reduce::min, smallest)},
      {"segment_softmax",
       kToFloat,
       kSummed,
       {segment_softmax_case({6}, 3, 0), segment_softmax_case({9, 19}, 4, 0), segment_softmax_case({2, 7, 3}, 20, -2),
        segment_softmax_case({}, 2, 0), segment_softmax_case({0, 2}, 2, 0)}},
      {"embedding",
       kAnyDType,
       kExact,
       {embedding_case(3, 2, {5}), embedding_case(40, 19, {2, 3}), embedding_case(3, 2, {}),
        embedding_case(3, 2, {2, 0}), embedding_case(3, 0, {2})}},
      {"embedding_bag", {Gives::type_error, Gives::type_error, Gives::same, Gives::type_error}, kSummed, bag_cases()},
  };
}

const InTable kFamily(scatter_rows);

}  // namespace
}  // namespace reel::test
