// The scatters: what the op table cannot show.
#include <support/array.h>
#include <support/test.h>

namespace reel::test {
namespace {

constexpr std::array kReductions{Reduce::sum, Reduce::mean, Reduce::max, Reduce::min, Reduce::prod};

// The gradients of the old value and of the terms, when all the terms go to one slot.
std::vector<Tensor> slot_gradients(double old, const std::vector<double>& terms, Reduce reduce, bool include_self) {
  const Tensor x = leaf({old});
  const Tensor source = leaf(terms);
  sum(scatter_reduce(x, zeros_like(source).to(int64), source, reduce, 0, include_self)).backward();
  return {x.grad(), source.grad()};
}

}  // namespace

TEST_CASE("Scatters sum 16-bit floats in float32", "[ops][scatter]") {
  const DType dtype = GENERATE(bfloat16, float16);
  const int64_t count = dtype == bfloat16 ? 600 : 3000;
  const Tensor x = zeros({2, 3}, dtype, test_device());
  const Tensor source = ones({count, 3}, dtype, test_device());
  const Tensor index = ones({count}, int64, test_device());
  const Tensor expected = (longs({0, count}, {2, 1}) + x).to(dtype);
  CHECK_THAT(index_add(x, index, source), IsEqual(expected));
  CHECK_THAT(index_add_(x.clone(), index, source), IsEqual(expected));
  CHECK_THAT(scatter_add(x, ones({count, 3}, int32, test_device()), source), IsEqual(expected));
  CHECK_THAT(scatter_reduce(x, index, source, Reduce::sum, 0, false), IsEqual(expected));
  CHECK_THAT(bincount(index, source.select(1, 0)), IsEqual(expected.select(1, 0)));
  CHECK_THAT(scatter_reduce(x, index, source * 1000, Reduce::mean, 0, false)[1], IsEqual(source[0] * 1000));
  CHECK_THAT(segment_softmax(source, index, 2), IsEqual((source.to(float32) / count).to(dtype)));
}

TEST_CASE("The gradient of a scattered product needs no division by zero", "[ops][scatter]") {
  CHECK_THAT(slot_gradients(1, {0, 3, 4}, Reduce::prod, true)[1], IsEqual(doubles({12, 0, 0})));
  CHECK_THAT(slot_gradients(1, {0, 3, 0}, Reduce::prod, true)[1], IsEqual(doubles({0, 0, 0})));
  CHECK_THAT(slot_gradients(0, {2, 3}, Reduce::prod, true)[0], IsEqual(doubles({6})));
  CHECK_THAT(slot_gradients(0, {2, 3}, Reduce::prod, true)[1], IsEqual(doubles({0, 0})));
  CHECK_THAT(slot_gradients(0, {2, 3}, Reduce::prod, false)[0], IsEqual(doubles({0})));
  CHECK_THAT(slot_gradients(0, {2, 3}, Reduce::prod, false)[1], IsEqual(doubles({3, 2})));

  const auto multiply = [](const Tensor& x, const Tensor& source) {
    return scatter_reduce(x, longs({0, 0, 0, 1, 1, 1, 2, 2}), source, Reduce::prod);
  };
  CHECK_THAT(gradcheck(multiply, {doubles({2, 3, 0}), doubles({0, 3, 4, 0, 0, 5, 0, 2})}, {.order = 2}), Passes());

  const Tensor tiny = on_device(doubles({0x1p-100, 0x1p-100}), float32).requires_grad_();
  sum(scatter_reduce(ones({1}, test_device()), longs({0, 0}), tiny, Reduce::prod)).backward();
  CHECK_THAT(tiny.grad(), IsEqual(tiny.detach()));
}

TEST_CASE("Ties in a scattered extreme share the gradient, and an excluded value takes none", "[ops][scatter]") {
  for (const auto& [reduce, sign] : {std::pair(Reduce::max, 1.0), std::pair(Reduce::min, -1.0)}) {
    CHECK_THAT(slot_gradients(0, {2 * sign, 2 * sign, sign}, reduce, true)[1], IsEqual(doubles({0.5, 0.5, 0})));
    CHECK_THAT(slot_gradients(0, {0, -sign}, reduce, true)[0], IsEqual(doubles({0.5})));
    CHECK_THAT(slot_gradients(0, {0, -sign}, reduce, false)[0], IsEqual(doubles({0})));
    CHECK_THAT(slot_gradients(0, {0, -sign}, reduce, false)[1], IsEqual(doubles({1, 0})));
    CHECK_THAT(slot_gradients(0, {-sign * kInf}, reduce, false)[1], IsEqual(doubles({1})));
    CHECK_THAT(slot_gradients(0, {kNaN, sign}, reduce, true)[1], IsEqual(doubles({1, 0})));
    CHECK_THAT(scatter_reduce(doubles({kNaN, 0}), longs({0, 1, 1}), doubles({1, kNaN, 2}), reduce),
               IsEqual(doubles({kNaN, kNaN})));
  }
}

TEST_CASE("Without include_self, only the elements that are named lose their old values", "[ops][scatter]") {
  const auto reduced = [](Reduce reduce, const Tensor& x, const Tensor& source) {
    return scatter_reduce(x, longs({0, 0, 2}), source, reduce, 0, false);
  };
  CHECK_THAT(reduced(Reduce::sum, doubles({7, 7, 7}), doubles({1, 2, 4})), IsEqual(doubles({3, 7, 4})));
  for (const Reduce reduce : kReductions) {
    CHECK_THAT(reduced(reduce, doubles({kNaN, kInf, kInf}), doubles({0, 0, 4})), IsEqual(doubles({0, kInf, 4})));
  }
  const Tensor extremes = longs({INT64_MIN, INT64_MIN, INT64_MAX});
  CHECK_THAT(reduced(Reduce::max, longs({1, 2, 3}), extremes), IsEqual(longs({INT64_MIN, 2, INT64_MAX})));
  CHECK_THAT(reduced(Reduce::min, longs({1, 2, 3}), extremes), IsEqual(longs({INT64_MIN, 2, INT64_MAX})));
}

TEST_CASE("The scattered mean of integers is rounded down, and does not wrap", "[ops][scatter]") {
  const auto bytes = [](const std::vector<int64_t>& values) { return longs(values).to(int8); };
  CHECK_THAT(scatter_reduce(bytes({120, -1, 5}), longs({0, 0, 1}), bytes({120, 125, -2}), Reduce::mean),
             IsEqual(bytes({121, -2, 5})));
}

TEST_CASE("segment_softmax is steady for large and infinite scores", "[ops][scatter]") {
  CHECK_THAT(segment_softmax(doubles({1000, -1000, 1000, -kInf, -1000}), longs({2, 0, 2, 2, 0}), 4),
             IsEqual(doubles({0.5, 0.5, 0.5, 0, 0.5})));
  CHECK_ERROR(IndexError, "segment_softmax*-1*size 2", segment_softmax(doubles({1, 2}), longs({0, -1}), 2));
  CHECK_ERROR(ValueError, "segment_softmax*[1]*[2]", segment_softmax(doubles({1, 2}), longs({0}), 2));
}

TEST_CASE("Scatters refuse what does not fit, in forward", "[ops][scatter]") {
  const Tensor x = counting({3, 2});
  CHECK_ERROR(ValueError, "scatter_add*[2]*[3]", scatter_add(leaf({0, 0}), longs({0, 1}), leaf({1, 2, 3})));
  CHECK_ERROR(ValueError, "scatter_add*[2, 2]*[3, 2]", scatter_add(x, longs({0, 1, 0, 1}, {2, 2}), x));
  CHECK_ERROR(ValueError, "scatter_reduce*[3, 1]*[3, 2]",
              scatter_reduce(x, longs({0, 1, 0}), counting({3, 1}), Reduce::max));
  CHECK_ERROR(ValueError, "index_add*[3, 2]*[2, 2]", index_add(x, longs({0, 1}), x));
  CHECK_ERROR(ValueError, "index_copy*[1, 1]", index_copy(x, longs({0}, {1, 1}), x));
  CHECK_ERROR(TypeError, "index_add*float64*int64", index_add(x.to(int64), longs({0, 1, 2}), x));
  CHECK_ERROR(TypeError, "index_fill*float64", index_fill(x, doubles({0}), 1));
  CHECK_ERROR(ValueError, "index_fill*0-D*[2]", index_fill(x, longs({0}), x[0]));
  CHECK_ERROR(ValueError, "index_fill*300", index_fill(x.to(int8), longs({0}), 300));
  CHECK_ERROR(TypeError, "masked_fill*bool", masked_fill(x, x, 1));
  CHECK_ERROR(ValueError, "masked_fill*[3, 2]*[2]", masked_fill(x[0], x > 1, 1));
  CHECK_ERROR(ValueError, "masked_select*[3, 2]*[3]", masked_select(x, counting({3}) > 1));
  CHECK_ERROR(ValueError, "take_along_axis*[3]*[3, 2]", take_along_axis(x, longs({0, 1, 0})));
  CHECK_ERROR(ValueError, "put_along_axis*[2, 1]*[3, 2]", put_along_axis(x, longs({0, 1}, {2, 1}), 1));
  CHECK_ERROR(ValueError, "gather_nd*[3]*[3, 2]", gather_nd(x, longs({0, 1, 0})));
  CHECK_ERROR(Error, "index_fill_*leaf", index_fill_(leaf({1, 2}), longs({0}), 1));
  CHECK_ERROR(ValueError, "masked_fill_*expanded", masked_fill_(x[0].expand({3, 2}), x > 1, 1));
}

TEST_CASE("A bad index names itself and changes nothing", "[ops][scatter]") {
  const Tensor x = counting({2, 3});
  const Tensor index = longs({1, 3});
  const Tensor source = counting({2, 2}) + 10;
  CHECK_ERROR(IndexError, "index_add_*3*axis 1*size 3", index_add_(x, index, source, 1));
  CHECK_ERROR(IndexError, "index_copy_*3*axis 1*size 3", index_copy_(x, index, source, -1));
  CHECK_ERROR(IndexError, "index_fill_*-4*axis 1*size 3", index_fill_(x, longs({0, -4}), 9, 1));
  CHECK_ERROR(IndexError, "put_along_axis_*3*axis 1*size 3", put_along_axis_(x, index.unsqueeze(1), 9));
  CHECK_ERROR(IndexError, "take_along_axis*3*axis 1*size 3", take_along_axis(x, index.unsqueeze(1)));
  CHECK_ERROR(IndexError, "take_along_axis*3*axis 2*size 3",
              take_along_axis(counting({0, 2, 3}), index.reshape({1, 2, 1})));
  CHECK_ERROR(IndexError, "gather_nd*3*axis 1*size 3", gather_nd(x, index));
  CHECK_ERROR(IndexError, "index_add*3*axis 1*size 3", index_add(counting({0, 3}), index, counting({0, 2}), 1));
  for (const Reduce reduce : kReductions) {
    for (const bool include_self : {true, false}) {
      CHECK_ERROR(IndexError, "scatter_reduce*3*axis 1*size 3",
                  scatter_reduce(x, index, source, reduce, 1, include_self));
    }
  }
  CHECK_THAT(x, IsEqual(counting({2, 3})));
}

TEST_CASE("Scatters in place reach a view's base, and read an overlapping source first", "[ops][scatter]") {
  const Tensor x = doubles({1, 2, 3, 4});
  CHECK(index_add_(x, longs({1, 2, 3}), x.slice(0, 0, 3)).is_same(x));
  CHECK_THAT(x, IsEqual(doubles({1, 3, 5, 7})));
  masked_fill_(x, x < 5, x[1]);
  CHECK_THAT(x, IsEqual(doubles({3, 3, 5, 7})));
  const Tensor order = longs({2, 0, 1});
  CHECK_THAT(index_copy_(order, order, order), IsEqual(longs({0, 1, 2})));

  const auto write = [](const Tensor& table, const Tensor& row) {
    Tensor y = table * 1;
    index_add_(y[0], longs({2, 2, 0}), row);
    index_copy_(y.transpose(0, 1), longs({1}), row.slice(0, 0, 2).unsqueeze(0));
    masked_fill_(y[1], longs({1, 0, 0}) == 1, row[2]);
    return square(y);
  };
  CHECK_THAT(gradcheck(write, {Random().distinct({2, 3}), Random().distinct({3})}, {.order = 2}), Passes());
}

TEST_CASE("A number fills any dtype without changing it", "[ops][scatter]") {
  for (const DType dtype : kAllDTypes) {
    const Tensor x = zeros({3}, dtype, test_device());
    const Tensor expected = longs({0, 1, 0}).to(dtype);
    CHECK_THAT(index_fill(x, longs({1}), 1.0), IsEqual(expected));
    CHECK_THAT(put_along_axis(x, longs({-2}), 1), IsEqual(expected));
    CHECK_THAT(masked_fill(x, expected != 0, 1.0), IsEqual(expected));
    CHECK_THAT(masked_fill_(x, expected != 0, 1), IsEqual(expected));
  }
}

TEST_CASE("No op whose shape is known waits for the GPU, forward or backward", "[ops][scatter][cuda]") {
  const Tensor x = Random().distinct({3, 4}).requires_grad_();
  const Tensor ids = longs({2, 0, 2});
  const Tensor offsets = longs({0, 1});
  const Tensor large = Random().distinct({40, 2}).requires_grad_();
  // Whatever waits now throws this error.
  index_select(x, longs({77}));
  std::vector<Tensor> results{take_along_axis(x, ids.unsqueeze(1)),
                              put_along_axis(x, ids.unsqueeze(1), 1),
                              gather_nd(x, ids.unsqueeze(1).expand({3, 2})),
                              index_copy_(x * 1, ids, x),
                              index_fill(x, ids, 1),
                              masked_fill_(x * 1, x > 0, 1),
                              masked_fill_(x.detach() * 1, x > 0, x[0][0].detach()),
                              segment_softmax(x, ids, 3),
                              embedding(x, ids, 0),
                              embedding_bag(large, ids, offsets, {Reduce::sum, x.select(1, 0), false, 0}),
                              topk(x, 2).values,
                              searchsorted(ids, x),
                              one_hot(ids, 3),
                              repeat_interleave(x, ids, 0, 4),
                              roll(x, 1),
                              pad(x, {1, 1}, PadMode::reflect),
                              tril(x),
                              nonzero_static(x, 5),
                              multinomial(abs(x), 2),
                              multinomial(abs(x), 2, true),
                              scatter_reduce(ids, ids, ids, Reduce::mean)};
  for (const Reduce reduce : kReductions) results.push_back(scatter_reduce(x, ids, x, reduce, 0, false));
  for (const Reduce mode : {Reduce::mean, Reduce::max}) results.push_back(embedding_bag(x, ids, offsets, {mode}));
  for (const Tensor& result : results) {
    if (result.requires_grad()) sum(result).backward();
  }
  CHECK_ERROR(IndexError, "index_select*77", synchronize());
}

TEST_CASE("A bad index leaves an input that was moved in as it was", "[ops][scatter][cpu]") {
  // Long enough that the kernel would write many terms before it came to the last.
  const Tensor ids = cat({zeros({5000}, int64), tensor({int64_t{9}})});
  const Tensor terms = ones({ids.numel()});
  const std::vector<std::function<Tensor(Tensor&)>> writes{
      [&](Tensor& x) { return index_add(std::move(x), ids, terms); },
      [&](Tensor& x) { return index_copy(std::move(x), ids, terms); },
      [&](Tensor& x) { return index_fill(std::move(x), ids, 1); },
      [&](Tensor& x) { return put_along_axis(std::move(x), ids, terms); },
      [&](Tensor& x) { return scatter_add(std::move(x), ids, terms); }};
  for (size_t i = 0; i < writes.size(); ++i) {
    CAPTURE(i);
    Tensor x = zeros({4});
    CHECK_ERROR(IndexError, "index 9", writes[i](x));
    CHECK_THAT(x, IsEqual(zeros({4})));
  }
}

}  // namespace reel::test
