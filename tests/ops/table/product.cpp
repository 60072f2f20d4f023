// Matrix products.
#include <ops/table/row.h>

namespace reel::test {
namespace {

Array matrix_product(Array a, Array b) {
  const bool a_is_vector = a.rank() == 1;
  const bool b_is_vector = b.rank() == 1;
  if (a_is_vector) a.shape.insert(a.shape.begin(), 1);
  if (b_is_vector) b.shape.push_back(1);
  Ints shape = broadcast({a.shape.begin(), a.shape.end() - 2}, {b.shape.begin(), b.shape.end() - 2});
  shape.insert(shape.end(), {a.shape.end()[-2], b.shape.back()});

  Array result = generate(shape, [&](Ints left) {
    Ints right = left;
    Value sum = 0;
    for (int64_t k = 0; k < a.shape.back(); ++k) {
      left.back() = right.end()[-2] = k;
      sum += a(left) * b(right);
    }
    return sum;
  });
  if (a_is_vector) result.shape.erase(result.shape.end() - 2);
  if (b_is_vector) result.shape.pop_back();
  return result;
}

Case matmul_case(const Ints& a, const Ints& b) {
  return {"",
          {{a}, {b}},
          [](Tensors x) { return matmul(x[0], x[1]); },
          [](const Arrays& x) { return matrix_product(x[0], x[1]); }};
}

Case linear_case(const Ints& shape, int64_t outputs, bool has_bias) {
  std::vector<Argument> arguments{{shape}, {{outputs, shape.back()}}};
  if (has_bias) arguments.push_back({{outputs}});
  return {"", arguments, [=](Tensors x) { return has_bias ? linear(x[0], x[1], x[2]) : linear(x[0], x[1]); },
          [=](const Arrays& x) {
            const Array flipped = generate({shape.back(), outputs}, [&](Ints at) { return x[1]({at[1], at[0]}); });
            const Array y = matrix_product(x[0], flipped);
            return has_bias ? generate(y.shape, [&](const Ints& at) { return y(at) + x[2](at); }) : y;
          }};
}

std::vector<Row> product_rows() {
  return {
      {"matmul",
       kNumbers,
       Accuracy::cancelling,
       {matmul_case({2, 3}, {3, 2}), matmul_case({3}, {3}), matmul_case({3}, {3, 2}), matmul_case({2, 3}, {3}),
        matmul_case({3}, {2, 3, 2}), matmul_case({2, 2, 3}, {3}), matmul_case({2, 2, 3}, {3, 2}),
        matmul_case({2, 3}, {2, 3, 1}), matmul_case({2, 1, 2, 2}, {3, 2, 1}), matmul_case({2, 0}, {0, 3}),
        matmul_case({0, 3}, {3, 2}), matmul_case({0, 2, 3}, {3, 2}), matmul_case({13, 19}, {19, 35}),
        matmul_case({3, 5, 17}, {3, 17, 9})}},
      {"linear",
       kNumbers,
       Accuracy::cancelling,
       {linear_case({2, 3}, 2, true), linear_case({2, 3}, 4, false), linear_case({3}, 2, true),
        linear_case({2, 2, 3}, 2, true), linear_case({0, 3}, 2, true), linear_case({2, 0}, 3, true),
        linear_case({9, 21}, 18, true)}},
  };
}

const InTable kFamily(product_rows);

}  // namespace
}  // namespace reel::test
