// General indices. tests/indexing/ has their forms; these rows hold a few to what every op is held to.
#include <ops/table/row.h>
#include <support/index.h>

namespace reel::test {
namespace {

// An index, as made from the tensors that follow the data among the arguments.
struct Form {
  const char* label;
  Ints shape, value_shape;
  std::vector<Argument> arrays;
  Items (*items)(const Tensor* arrays);

  Picked picked(const Array* given) const {
    Tensors tensors;
    for (const Argument& array : arrays) {
      tensors.push_back(to_tensor(*given++, array.kind == Argument::Kind::mask ? bool_ : int64));
    }
    return naive_index(shape, items(tensors.data()));
  }

  std::vector<Argument> after(std::vector<Argument> data) const {
    data.insert(data.end(), arrays.begin(), arrays.end());
    return data;
  }
};

#define FORM(shape, value_shape, arrays, ...)                                    \
  Form {                                                                         \
    #__VA_ARGS__, Ints{UNWRAP shape}, Ints{UNWRAP value_shape}, {UNWRAP arrays}, \
        []([[maybe_unused]] const Tensor* i) { return Items{__VA_ARGS__}; }      \
  }
#define UNWRAP(...) __VA_ARGS__

std::vector<Form> forms() {
  return {FORM((3, 2), (4, 2), (indices({4}, -3, 3)), i[0]),
          FORM((3, 4), (2), (), -1, None, Slice(None, None, -2)),
          FORM((3, 2, 4), (2, 3, 1), (indices({2, 1}, -3, 3), indices({3}, -4, 4)), i[0], Slice(), i[1]),
          FORM((4, 5), (), (mask({4, 5})), i[0]),
          FORM((2, 5, 3), (2, 1), (mask({5})), Ellipsis, i[0], 1),
          FORM((3, 2), (0, 2), (indices({0}, 0, 3)), i[0])};
}

Case read_case(const Form& form) {
  return {form.label, form.after({{form.shape}}),
          [=](Tensors x) -> Tensor { return x[0].index(form.items(x.data() + 1)); },
          [=](const Arrays& x) {
            const Picked picked = form.picked(x.data() + 1);
            Array result{picked.shape, {}};
            for (const int64_t at : picked.positions) result.values.push_back(x[0].values[at]);
            return result;
          }};
}

Case write_case(const Form& form, bool accumulate) {
  return {form.label, form.after({{form.shape}, {form.value_shape}}),
          [=](Tensors x) { return x[0].clone().index_put_(form.items(x.data() + 2), x[1], accumulate); },
          [=](const Arrays& x) {
            const Picked picked = form.picked(x.data() + 2);
            Array result = x[0];
            auto position = picked.positions.begin();
            for_each_position(picked.shape, [&](const Ints& at) {
              Value& element = result.values[*position++];
              element = accumulate ? element + x[1](at) : x[1](at);
            });
            return result;
          }};
}

std::vector<Row> index_rows() {
  std::vector<Row> rows{{"index", kAnyDType, Accuracy::exact, {}},
                        {"index_put_", kAnyDType, Accuracy::exact, {}},
                        {"index_put_", kAnyDType, Accuracy::cancelling, {}}};
  for (const Form& form : forms()) {
    rows[0].cases.push_back(read_case(form));
    rows[1].cases.push_back(write_case(form, false));
    rows[2].cases.push_back(write_case(form, true));
  }
  for (Row& row : rows) row.takes_cpu_operands = true;
  return rows;
}

const InTable kFamily(index_rows);

}  // namespace
}  // namespace reel::test
