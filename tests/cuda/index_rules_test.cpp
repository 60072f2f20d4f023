// Scatters by every rule, on every route.
#include "index_support.h"

namespace reel::test {
namespace {

struct Route {
  Shape shape;
  int axis;
  int64_t count;
  bool per_element = false;

  Shape picked() const { return shape.with(axis, count); }
  Tensor index(Skew skew) const { return positions(per_element ? picked() : Shape{count}, shape[axis], skew); }
};

const Route kWindows{{2, 90, 3}, 1, 100};
const Route kSortedInBlock{{9000, 32}, 0, 40};
const Route kSortedInPacks{{30, 32}, 0, 1030};
const Route kSortedElements{{2, 9000}, 1, 520, true};

std::vector<Route> all_routes() {
  return {kWindows,
          {{20, 37}, 0, 13},          // A thread to a lane.
          {{3, 1500}, 1, 400, true},  // Several windows to a lane.
          kSortedInBlock,
          kSortedInPacks,
          {{50, 33}, 0, 1100},  // Rows that are not whole packs.
          {{500}, 0, 9000},     // Teams of one thread.
          kSortedElements};
}

/// Values whose combination is exact in any order.
Tensor exact_values(const Shape& shape, DType dtype, Reduce reduce) {
  // Bools that seldom decide the result.
  if (dtype == bool_) return (rand(shape) < 0.1) == tensor(reduce == Reduce::sum || reduce == Reduce::max);
  if (is_integer(dtype)) return reduce == Reduce::prod ? random_bits(shape, dtype) * 2 + 1 : random_bits(shape, dtype);
  if (reduce == Reduce::sum) return addends(shape, dtype);
  if (reduce != Reduce::prod) return randn(shape).to(dtype);
  const Tensor signs = (randint(0, 2, shape) * 2 - 1).to(dtype);
  return is_complex(dtype) ? signs * std::complex<double>(0, 1) : signs;
}

void check_reduce(const Route& route, Skew skew, DType dtype, Reduce reduce) {
  CAPTURE(route.shape, route.count, skew, dtype, reduce);
  const auto op = [&](const Tensor& x, const Tensor& index, const Tensor& source) {
    const Tensor result = scatter_reduce(x, index, source, reduce, route.axis);
    return is_complex(dtype) ? result + 0 : result;  // The sign of a zero part depends on the order.
  };
  CHECK(difference_of(op, exact_values(route.shape, dtype, reduce), route.index(skew),
                      exact_values(route.picked(), dtype, reduce)) == "");
}

void assign(const Route& route, const Tensor& x, const Tensor& index, const Tensor& source) {
  route.per_element ? put_along_axis_(x, index, source, route.axis) : index_copy_(x, index, source, route.axis);
}

void check_assign(const Route& route, Skew skew, DType dtype) {
  CAPTURE(route.shape, route.count, skew, dtype);
  const auto op = [&](const Tensor& x, const Tensor& index, const Tensor& source) {
    Tensor result = x.clone();
    assign(route, result, index, source);
    return result;
  };
  CHECK(difference_of(op, random_bits(route.shape, dtype), route.index(skew), random_bits(route.picked(), dtype)) ==
        "");
}

}  // namespace

TEST_CASE("GPU scatters keep their rule across teams, blocks and levels", "[cuda][index]") {
  const Skew skew = GENERATE(Skew::uniform, Skew::heavy_head, Skew::one_row);
  for (const Route& route : all_routes()) {
    check_assign(route, skew, float32);
    check_reduce(route, skew, float32, Reduce::min);
    check_reduce(route, skew, int32, Reduce::prod);
  }
  check_assign({{50, 31}, 0, 9000}, skew, float32);  // Three levels.
}

TEST_CASE("GPU scatters take every rule in every dtype", "[cuda][index]") {
  const DType dtype = GENERATE(from_range(kAllDTypes));
  for (const Route& route : {kWindows, kSortedInPacks, kSortedElements}) {
    check_assign(route, Skew::heavy_head, dtype);
    for (const Reduce reduce : {Reduce::sum, Reduce::prod, Reduce::max, Reduce::min}) {
      const bool compares = reduce == Reduce::max || reduce == Reduce::min;
      if (!compares || !is_complex(dtype)) check_reduce(route, Skew::heavy_head, dtype, reduce);
    }
  }
}

TEST_CASE("GPU scatters let NaN win, and leave the bits of other elements alone", "[cuda][index]") {
  const Route route = GENERATE(kWindows, kSortedInBlock, kSortedInPacks);
  const Reduce reduce = GENERATE(Reduce::sum, Reduce::prod, Reduce::max, Reduce::min);
  CAPTURE(route.shape, reduce);
  const Tensor x = random_bits(route.shape, float16);
  const Tensor source = ones(route.picked(), float16);
  source.select(route.axis, route.count / 3).fill_(kNaN);
  const Tensor result =
      scatter_reduce(on_device(x), zeros({route.count}, int64, test_device()), on_device(source), reduce, route.axis);
  CHECK(all(isnan(result.select(route.axis, 0))).item<bool>());
  CHECK(difference(result.slice(route.axis, 1, None), x.slice(route.axis, 1, None)) == "");
}

TEST_CASE("A GPU scatter in place writes nothing if any index is bad", "[cuda][index]") {
  for (const Route& route : all_routes()) {
    CAPTURE(route.shape, route.count);
    const Tensor x = random_bits(route.shape, int16);
    const Tensor index = route.index(Skew::uniform);
    index.reshape({-1})[-1].fill_(route.shape[route.axis]);
    const Tensor target = on_device(x).clone();
    assign(route, target, on_device(index), ones(route.picked(), int16, test_device()));
    CHECK_THROWS_AS(synchronize(), IndexError);
    CHECK(difference(target, x) == "");
  }
}

}  // namespace reel::test
