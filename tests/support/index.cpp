#include <support/index.h>
#include <support/test.h>

#include <algorithm>

namespace reel::test {
namespace {

using Doubles = std::vector<double>;

Ints positions_of(const Slice& slice, int64_t size) {
  const bool is_forward = slice.step > 0;
  const auto from_front = [&](int64_t bound) { return bound < 0 ? bound + size : bound; };
  const int64_t start = slice.start ? from_front(*slice.start) : is_forward ? 0 : size - 1;
  const int64_t stop = slice.stop ? from_front(*slice.stop) : is_forward ? size : -1;
  Ints positions;
  if (is_forward) {
    for (int64_t at = std::max<int64_t>(start, 0); at < std::min(stop, size); at += slice.step) positions.push_back(at);
  } else {
    for (int64_t at = std::min(start, size - 1); at > stop && at >= 0; at += slice.step) positions.push_back(at);
  }
  return positions;
}

int64_t axes_taken(const Index& index) {
  if (const auto* const tensor = std::get_if<Tensor>(&index.item())) {
    return tensor->dtype() == bool_ ? tensor->dim() : 1;
  }
  return std::holds_alternative<int64_t>(index.item()) || std::holds_alternative<Slice>(index.item()) ? 1 : 0;
}

// An element's position is the sum of a constant, of one term for each plain axis, and of one from each array.
class Terms {
 public:
  explicit Terms(Ints shape) : left_(std::move(shape)) {}

  void add(int64_t position) {
    const int64_t size = left_.front();
    constant_ += (position + size) % size * take(1);
  }

  void add(const Slice& slice) {
    Ints terms = positions_of(slice, left_.front());
    const int64_t stride = take(1);
    for (int64_t& term : terms) term *= stride;
    add_plain(terms);
  }

  void add(std::nullopt_t /*none*/) { add_plain({0}); }
  void add(bool keep) { add(tensor(keep)); }

  void add(const Tensor& index) {
    is_view_ = false;
    if (index.dtype() != bool_ && index.dim() == 0) return add(index.item<int64_t>());
    Array terms = to_array(index);
    if (index.dtype() == bool_) {
      const Values flags = std::exchange(terms.values, {});
      const int64_t stride = take(index.dim());
      for (size_t at = 0; at < flags.size(); ++at) {
        if (flags[at] != Value{}) terms.values.emplace_back(static_cast<int64_t>(at) * stride);
      }
      terms.shape = {std::ssize(terms.values)};
    } else {
      const int64_t size = left_.front();
      const int64_t stride = take(1);
      for (Value& term : terms.values) term = (static_cast<int64_t>(term.real()) + size) % size * stride;
    }
    if (arrays_.empty()) place_ = std::ssize(plain_);
    if (has_gap_) place_ = 0;
    arrays_.push_back(terms);
  }

  void add_ellipsis(int64_t axes) {
    has_gap_ = !arrays_.empty();
    for (; axes > 0; --axes) add(Slice());
  }

  Picked sum() {
    add_ellipsis(std::ssize(left_));
    Ints joint;
    for (const Array& array : arrays_) joint = broadcast(joint, array.shape);
    Picked picked{{}, {}, is_view_};
    for (const Ints& terms : plain_) picked.shape.push_back(std::ssize(terms));
    picked.shape.insert(picked.shape.begin() + place_, joint.begin(), joint.end());
    for_each_position(picked.shape, [&](Ints at) {
      const auto first = at.begin() + place_;
      const auto last = first + std::ssize(joint);
      int64_t position = constant_;
      for (const Array& array : arrays_) position += static_cast<int64_t>(array(Ints(first, last)).real());
      at.erase(first, last);
      for (size_t axis = 0; axis < at.size(); ++axis) position += plain_[axis][at[axis]];
      picked.positions.push_back(position);
    });
    return picked;
  }

 private:
  // Uses up axes, and returns the stride of the last.
  int64_t take(int64_t axes) {
    left_.erase(left_.begin(), left_.begin() + axes);
    return count(left_);
  }

  void add_plain(const Ints& terms) {
    has_gap_ = !arrays_.empty();
    plain_.push_back(terms);
  }

  Ints left_;
  int64_t constant_ = 0;
  std::vector<Ints> plain_;
  std::vector<Array> arrays_;
  int64_t place_ = 0;  // Of the arrays' axes among the plain ones.
  bool has_gap_ = false;
  bool is_view_ = true;
};

Doubles multiples(int64_t size, double factor) {
  Doubles values;
  for (int64_t i = 1; i <= size; ++i) values.push_back(factor * static_cast<double>(i));
  return values;
}

void check_read(const Ints& shape, const Items& items, const Picked& expected, Arrangement arrangement) {
  const Tensor x = arranged(counting(shape), arrangement).requires_grad_();
  const Tensor y = x.index(items);
  REQUIRE(y.shape() == Shape(expected.shape));
  CHECK(to_vector<int64_t>(y) == expected.positions);
  CHECK(y.shares_memory(x) == expected.is_view);
  CHECK(to_vector<int64_t>(x.detach().index(items)) == expected.positions);

  const Doubles seed = multiples(y.numel(), 1);
  Doubles gradient(x.numel());
  for (size_t i = 0; i < seed.size(); ++i) gradient[expected.positions[i]] += seed[i];
  y.backward(doubles(seed, expected.shape));
  CHECK(to_vector<double>(x.grad()) == gradient);
}

void check_write(const Ints& shape, const Items& items, const Picked& picked, Arrangement arrangement,
                 bool accumulate) {
  CAPTURE(accumulate);
  const Doubles old = multiples(count(shape), 0.5);
  const Doubles values = multiples(count(picked.shape), -100);
  const Doubles seed = multiples(count(shape), 1);
  Doubles written = old;
  Doubles filled = old;
  Doubles old_gradient = seed;
  Doubles value_gradient(values.size());
  std::vector<bool> is_taken(old.size());
  for (size_t i = values.size(); i-- > 0;) {
    const int64_t at = picked.positions[i];
    if (is_taken[at]) continue;
    is_taken[at] = !accumulate;
    written[at] = values[i] + (accumulate ? written[at] : 0);
    filled[at] = -1 + (accumulate ? filled[at] : 0);
    old_gradient[at] = accumulate ? seed[at] : 0;
    value_gradient[i] = seed[at];
  }

  const Tensor x = leaf(old, shape);
  const Tensor v = leaf(values, picked.shape);
  const Tensor y = arranged(x, arrangement).copy_(x);
  y.index_put_(items, v, accumulate);
  CHECK(to_vector<double>(y) == written);
  y.backward(doubles(seed, shape));
  CHECK(to_vector<double>(x.grad()) == old_gradient);
  CHECK(to_vector<double>(v.grad()) == value_gradient);

  CHECK(to_vector<double>(arranged(x, arrangement).index_put_(items, arranged(v, arrangement), accumulate)) == written);
  CHECK(to_vector<double>(arranged(x, arrangement).index_put_(items, -1, accumulate)) == filled);
}

}  // namespace

Picked naive_index(const Ints& shape, const Items& items) {
  int64_t left = std::ssize(shape);
  for (const Index& index : items) left -= axes_taken(index);
  Terms terms(shape);
  const auto add = [&]<class Item>(const Item& item) {
    if constexpr (std::same_as<Item, EllipsisType>) {
      terms.add_ellipsis(left);
    } else {
      terms.add(item);
    }
  };
  for (const Index& index : items) std::visit(add, index.item());
  return terms.sum();
}

Items random_index(const Ints& shape, Random& random) {
  // Every array and mask broadcasts to [2, length].
  const int64_t length = random.integer(0, 12) == 0 ? 0 : random.integer(1, 5);
  const std::vector<Ints> array_shapes{{length}, {length}, {2, length}, {2, 1}, {1}, {}};
  const auto in_any_layout = [&](const Tensor& x) { return arranged(x, kArrangements.at(random.integer(0, 5))); };
  Items items;
  bool has_ellipsis = false;
  for (auto axis = shape.begin(); axis != shape.end();) {
    const int64_t size = *axis;
    const auto bound = [&] {
      return random.integer(0, 3) > 0 ? None : std::optional(random.integer(-size - 1, size + 2));
    };
    const int64_t kind = random.integer(0, 12);
    const Ints spanned(axis, axis + random.integer(1, shape.end() - axis + 1));
    if (kind == 0 && !has_ellipsis) {
      has_ellipsis = true;
      items.emplace_back(Ellipsis);
      axis += std::ssize(spanned) - 1;
    } else if (kind == 1 && !has_ellipsis) {
      break;
    } else if (kind == 2 && items.size() < 4) {
      items.push_back(random.integer(0, 2) == 0 ? Index(None) : Index(length > 0));
      continue;
    } else if (kind == 3 && size > 0) {
      items.emplace_back(random.integer(-size, size));
    } else if (kind >= 4 && kind < 7 && size > 0) {
      const Ints& array_shape = array_shapes[random.integer(0, std::ssize(array_shapes))];
      items.emplace_back(in_any_layout(random.integers(array_shape, -size, size, kind == 4 ? int32 : int64)));
    } else if (kind == 7 && count(spanned) >= length) {
      items.emplace_back(in_any_layout(longs(random.permutation(count(spanned)), spanned) < length));
    } else {
      const std::optional<int64_t> start = bound();
      const std::optional<int64_t> stop = bound();
      items.emplace_back(Slice(start, stop, std::array{1, 1, 1, -1, 2, -3}.at(random.integer(0, 6))));
    }
    if (!std::holds_alternative<EllipsisType>(items.back().item())) axis += axes_taken(items.back());
  }
  return items;
}

std::string describe(const Items& items) {
  const auto bound = [](std::optional<int64_t> value) { return value ? std::to_string(*value) : ""; };
  const auto text_of = [&]<class Item>(const Item& item) -> std::string {
    if constexpr (std::same_as<Item, Slice>) {
      return bound(item.start) + ":" + bound(item.stop) + ":" + bound(item.step);
    } else if constexpr (std::same_as<Item, Tensor>) {
      return to_string(item);
    } else if constexpr (std::same_as<Item, int64_t>) {
      return bound(item);
    } else if constexpr (std::same_as<Item, bool>) {
      return item ? "true" : "false";
    } else {
      return std::same_as<Item, EllipsisType> ? "..." : "None";
    }
  };
  std::string text;
  for (const Index& index : items) text += (text.empty() ? "" : "; ") + std::visit(text_of, index.item());
  return "[" + text + "]";
}

void check_index(const Ints& shape, const Items& items, const Picked& expected, Arrangement arrangement) {
  CAPTURE(arrangement);
  check_read(shape, items, expected, arrangement);
  for (const bool accumulate : {false, true}) check_write(shape, items, expected, arrangement, accumulate);
}

}  // namespace reel::test
