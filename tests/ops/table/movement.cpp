// Ops that only move elements: views, copies, joins and gathers.
#include <fmt/format.h>
#include <ops/table/row.h>

namespace reel::test {
namespace {

// A call of one tensor, whose result's element at `at` is the input's at the coordinates that `source` makes of it.
Case moved(const char* label, const Ints& shape, Tensor (*op)(const Tensor&), const Ints& result_shape,
           Ints (*source)(const Ints&)) {
  return {label,
          {{shape}},
          [=](Tensors x) { return op(x[0]); },
          [=](const Arrays& x) {
            if (source == nullptr) return Array{result_shape, x[0].values};
            return generate(result_shape, [&](const Ints& at) { return x[0](source(at)); });
          }};
}

#define SHAPE(...) \
  Ints { __VA_ARGS__ }
#define CALL(call) [](const Tensor& x) { return call; }
#define MOVED(shape, call, result_shape, source) \
  moved(#call, SHAPE shape, CALL(call), SHAPE result_shape, []([[maybe_unused]] const Ints& i) { return SHAPE source; })
#define RESHAPED(shape, call, result_shape) moved(#call, SHAPE shape, CALL(call), SHAPE result_shape, nullptr)

Row movement(const char* name, std::vector<Case> cases) { return {name, kAnyDType, Accuracy::exact, std::move(cases)}; }

int64_t position(const Value& index, int64_t size) { return (static_cast<int64_t>(index.real()) + size) % size; }

Case index_select_case(const Ints& shape, const Ints& index_shape, int64_t axis) {
  const size_t front = Array{shape, {}}.resolve(axis);
  const int64_t size = shape[front];
  return {fmt::format("axis {}", axis),
          {{shape}, indices(index_shape, -size, size)},
          [=](Tensors x) { return index_select(x[0], x[1], axis); },
          [=](const Arrays& x) {
            Ints result_shape = shape;
            result_shape[front] = count(index_shape);
            return generate(result_shape, [&](Ints at) {
              at[front] = position(x[1].values[static_cast<size_t>(at[front])], size);
              return x[0](at);
            });
          }};
}

Case index_sample_case(int64_t batch, int64_t size, int64_t picks) {
  return {"",
          {{{batch, size}}, indices({batch, picks}, -size, size)},
          [](Tensors x) { return index_sample(x[0], x[1]); },
          [=](const Arrays& x) {
            return generate({batch, picks}, [&](const Ints& at) { return x[0]({at[0], position(x[1](at), size)}); });
          }};
}

Array joined(const Arrays& parts, int64_t axis) {
  const size_t front = parts[0].resolve(axis);
  Ints shape = parts[0].shape;
  shape[front] = 0;
  for (const Array& part : parts) shape[front] += part.shape[front];
  return generate(shape, [&](Ints at) {
    auto part = parts.begin();
    for (; at[front] >= part->shape[front]; ++part) at[front] -= part->shape[front];
    return (*part)(at);
  });
}

Case cat_case(const std::vector<Ints>& shapes, int64_t axis) {
  std::vector<Argument> arguments;
  for (const Ints& shape : shapes) arguments.push_back({shape});
  return {fmt::format("axis {}", axis), arguments, [=](const Tensors& x) { return cat(x, axis); },
          [=](const Arrays& x) { return joined(x, axis); }};
}

Case stack_case(const Ints& shape, size_t parts, int64_t axis) {
  return {fmt::format("axis {}", axis), std::vector<Argument>(parts, {shape}),
          [=](const Tensors& x) { return stack(x, axis); },
          [=](Arrays x) {
            for (Array& part : x) part.shape.insert(part.shape.begin() + (axis < 0 ? axis + part.rank() + 1 : axis), 1);
            return joined(x, axis);
          }};
}

Case nonzero_case(const Ints& shape) {
  return {"",
          {{shape, kSparse}},
          [](Tensors x) { return nonzero(x[0]); },
          [](const Arrays& x) {
            Array result{{0, x[0].rank()}, {}};
            for_each_position(x[0].shape, [&](const Ints& at) {
              if (x[0](at) == Value{}) return;
              ++result.shape[0];
              result.values.insert(result.values.end(), at.begin(), at.end());
            });
            return result;
          }};
}

std::vector<Row> movement_rows() {
  return {
      movement("clone", {RESHAPED((2, 3), x.clone(), (2, 3)), RESHAPED((), x.clone(), ()),
                         RESHAPED((35, 37), x.clone(), (35, 37))}),
      movement("contiguous", {RESHAPED((2, 3), x.contiguous(), (2, 3)), RESHAPED((0, 2), x.contiguous(), (0, 2)),
                              RESHAPED((3, 18, 17), x.contiguous(), (3, 18, 17))}),
      movement("reshape", {RESHAPED((2, 3, 2), reshape(x, {4, -1}), (4, 3)), RESHAPED((), x.reshape({1, 1}), (1, 1)),
                           RESHAPED((4, 2), x.reshape({2, 2, 1, 2}), (2, 2, 1, 2)), RESHAPED((1), x.reshape({}), ()),
                           RESHAPED((2, 0), x.reshape({0, 5}), (0, 5))}),
      movement("flatten", {RESHAPED((2, 3, 2), flatten(x, 1), (2, 6)), RESHAPED((2, 3, 2), x.flatten(0, -2), (6, 2)),
                           RESHAPED((), x.flatten(), (1)), RESHAPED((2, 0, 3), x.flatten(1), (2, 0))}),
      movement("squeeze", {RESHAPED((1, 3, 1, 2), squeeze(x), (3, 2)), RESHAPED((1, 3, 1), x.squeeze(-1), (1, 3)),
                           RESHAPED((1, 3), x.squeeze(1), (1, 3)), RESHAPED((1, 0), x.squeeze(), (0))}),
      movement("unsqueeze", {RESHAPED((2, 3), unsqueeze(x, 1), (2, 1, 3)), RESHAPED((2), x.unsqueeze(-1), (2, 1)),
                             RESHAPED((), x.unsqueeze(0), (1))}),
      movement("transpose",
               {MOVED((2, 3), transpose(x, 0, 1), (3, 2), (i[1], i[0])),
                MOVED((2, 3, 1), x.transpose(-1, 0), (1, 3, 2), (i[2], i[1], i[0])),
                RESHAPED((2, 3), x.transpose(1, -1), (2, 3)), RESHAPED((0, 3), x.transpose(0, 1), (3, 0))}),
      movement("permute", {MOVED((2, 3, 2), permute(x, {1, 2, 0}), (3, 2, 2), (i[2], i[0], i[1])),
                           MOVED((2, 3), x.permute({-1, -2}), (3, 2), (i[1], i[0])), RESHAPED((), x.permute({}), ())}),
      movement("expand", {MOVED((3, 1), expand(x, {2, -1, 2}), (2, 3, 2), (i[1], 0)), MOVED((), x.expand({3}), (3), ()),
                          MOVED((2, 1), x.expand({2, 0}), (2, 0), ())}),
      movement("select", {MOVED((2, 3, 2), select(x, 1, 2), (2, 2), (i[0], 2, i[1])),
                          MOVED((2, 3), x.select(-1, -3), (2), (i[0], 0)), MOVED((4), x[-1], (), (3)),
                          MOVED((2, 3, 2), x[1][2], (2), (1, 2, i[0])), MOVED((2, 0), x[1], (0), ())}),
      movement("index_select_strided", {MOVED((2, 3), index_select_strided(x, 2, 1), (2), (i[0], 2)),
                                        MOVED((3, 2), index_select_strided(x, -2), (2), (1, i[0]))}),
      movement("slice", {MOVED((2, 5), slice(x, 1, 1, None, 2), (2, 2), (i[0], 1 + 2 * i[1])),
                         MOVED((4, 2), x.slice(0, None, None, -1), (4, 2), (3 - i[0], i[1])),
                         MOVED((9), x.slice(-1, -2, 0, -3), (3), (7 - 3 * i[0])),
                         RESHAPED((4), x.slice(0, -100, 100), (4)), MOVED((4), x.slice(0, 3, 1), (0), ())}),
      movement("narrow", {MOVED((2, 4), narrow(x, 1, 1, 2), (2, 2), (i[0], i[1] + 1)),
                          MOVED((5), x.narrow(0, -2, 2), (2), (i[0] + 3)), MOVED((3), x.narrow(0, 3, 0), (0), ())}),
      movement("split",
               {MOVED((2, 5), split(x, 2, 1)[1], (2, 2), (i[0], i[1] + 2)), MOVED((5), split(x, 2).back(), (1), (4)),
                MOVED((6), split(x, {1, 0, 3, 2})[2], (3), (i[0] + 1))}),
      movement("unbind", {MOVED((2, 3), unbind(x, 1)[2], (2), (i[0], 2)), MOVED((3), unbind(x)[1], (), (1))}),
      movement("cat", {cat_case({{2, 2}, {1, 2}}, 0), cat_case({{2, 1}, {2, 0}, {2, 3}}, -1), cat_case({{3}}, 0),
                       cat_case({{0, 2}, {0, 1}}, 1), cat_case({{3, 5, 7}, {3, 18, 7}}, 1)}),
      movement("stack", {stack_case({2, 2}, 2, 0), stack_case({3}, 3, -1), stack_case({}, 2, 0),
                         stack_case({2, 0}, 2, 1), stack_case({5, 19}, 3, 1)}),
      movement("index_select",
               {index_select_case({3, 2}, {5}, 0), index_select_case({2, 3}, {4, 1}, -1),
                index_select_case({2, 3, 2}, {4}, 1), index_select_case({4}, {}, 0), index_select_case({3, 2}, {0}, 0),
                index_select_case({3, 0}, {2}, 0), index_select_case({0, 3}, {2}, 1),
                index_select_case({9, 35}, {21}, 0), index_select_case({5, 40}, {67}, 1)}),
      movement("index_sample", {index_sample_case(2, 3, 5), index_sample_case(3, 4, 1), index_sample_case(0, 3, 2),
                                index_sample_case(2, 3, 0), index_sample_case(5, 40, 67)}),
      {"nonzero",
       {Gives::as_int64, Gives::as_int64, Gives::as_int64, Gives::as_int64},
       Accuracy::exact,
       {nonzero_case({3, 4}), nonzero_case({}), nonzero_case({2, 0}), nonzero_case({131}), nonzero_case({3, 2, 5, 7})}},
  };
}

const InTable kFamily(movement_rows);

}  // namespace
}  // namespace reel::test
