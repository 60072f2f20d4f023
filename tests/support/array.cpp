#include <support/array.h>
#include <support/test.h>

#include <algorithm>
#include <numeric>

namespace reel::test {

Value Array::operator()(const Ints& at) const {
  const int64_t* coordinate = at.data() + (at.size() - shape.size());
  int64_t position = 0;
  for (const int64_t size : shape) {
    position = position * size + (size == 1 ? 0 : *coordinate);
    ++coordinate;
  }
  return values.at(static_cast<size_t>(position));
}

int64_t count(const Ints& shape) { return std::reduce(shape.begin(), shape.end(), int64_t{1}, std::multiplies{}); }

Ints broadcast(const Ints& a, const Ints& b) {
  if (a.size() < b.size()) return broadcast(b, a);
  Ints shape = a;
  for (size_t i = 1; i <= b.size(); ++i) {
    if (shape[a.size() - i] == 1) shape[a.size() - i] = b[b.size() - i];
  }
  return shape;
}

void for_each_position(const Ints& shape, const std::function<void(const Ints&)>& visit) {
  Ints at(shape.size());
  for (int64_t left = count(shape); left > 0; --left) {
    visit(at);
    for (size_t axis = shape.size(); axis-- > 0 && ++at[axis] == shape[axis];) at[axis] = 0;
  }
}

Array generate(const Ints& shape, const std::function<Value(Ints)>& element) {
  Array result{shape, {}};
  for_each_position(shape, [&](const Ints& at) { result.values.push_back(element(at)); });
  return result;
}

namespace {

// The row-major positions of the elements in each group, with the groups in row-major order too.
std::vector<std::vector<size_t>> group(const Ints& shape, const Ints& kept_shape) {
  std::vector<std::vector<size_t>> groups(static_cast<size_t>(count(kept_shape)));
  size_t position = 0;
  for_each_position(shape, [&](const Ints& at) {
    int64_t which = 0;
    for (size_t axis = 0; axis < at.size(); ++axis) which = which * kept_shape[axis] + at[axis] % kept_shape[axis];
    groups[static_cast<size_t>(which)].push_back(position++);
  });
  return groups;
}

Values gather(const Array& x, const std::vector<size_t>& positions) {
  Values values;
  for (const size_t position : positions) values.push_back(x.values[position]);
  return values;
}

}  // namespace

Array reduce(const Array& x, const Ints& axes, bool keepdims, const std::function<Value(const Values&)>& combine) {
  Array result;
  Ints kept_shape = x.shape;
  for (size_t axis = 0; axis < x.shape.size(); ++axis) {
    const bool is_reduced = std::ranges::any_of(axes, [&](int64_t listed) { return x.resolve(listed) == axis; });
    if (is_reduced) kept_shape[axis] = 1;
    if (keepdims || !is_reduced) result.shape.push_back(kept_shape[axis]);
  }
  for (const auto& positions : group(x.shape, kept_shape)) result.values.push_back(combine(gather(x, positions)));
  return result;
}

Array map_lines(const Array& x, int64_t axis, const std::function<Values(const Values&)>& transform) {
  Array result = x;
  Ints kept_shape = x.shape;
  if (x.rank() > 0) kept_shape[x.resolve(axis)] = 1;
  for (const auto& positions : group(x.shape, kept_shape)) {
    const Values line = transform(gather(x, positions));
    for (size_t i = 0; i < positions.size(); ++i) result.values[positions[i]] = line[i];
  }
  return result;
}

Array to_array(const Tensor& x) {
  const Tensor host = x.detach().to(Device::cpu());
  if (is_inexact(x.dtype())) {
    const auto values = to_vector<std::complex<double>>(host);
    return {x.shape(), {values.begin(), values.end()}};
  }
  const auto values = to_vector<int64_t>(host);
  return {x.shape(), {values.begin(), values.end()}};
}

Tensor to_tensor(const Array& x, DType dtype, Device device) {
  const auto convert = [&](auto element_of) {
    std::vector<decltype(element_of(Value{}))> elements(x.values.size());
    std::ranges::transform(x.values, elements.begin(), element_of);
    return from_vector(elements, x.shape).to(dtype).to(device);
  };
  if (dtype == bool_) return convert([](const Value& value) { return static_cast<uint8_t>(value != Value{}); });
  if (is_inexact(dtype)) return convert([](const Value& value) { return std::complex<double>(value); });
  return convert([](const Value& value) { return static_cast<int64_t>(static_cast<__int128_t>(value.real())); });
}

int64_t Random::integer(int64_t low, int64_t high) {
  return low + static_cast<int64_t>(bits_() % static_cast<uint64_t>(high - low));
}

double Random::uniform(double low, double high) {
  return low + (high - low) * static_cast<double>(bits_() >> 11) * 0x1p-53;
}

Ints Random::permutation(int64_t size) {
  Ints order(static_cast<size_t>(size));
  std::iota(order.begin(), order.end(), 0);
  for (int64_t i = 1; i < size; ++i) std::iter_swap(order.begin() + i, order.begin() + integer(0, i + 1));
  return order;
}

std::vector<double> Random::spread(int64_t size, double low, double high) {
  std::vector<double> values;
  const double width = (high - low) / static_cast<double>(size);
  for (const int64_t part : permutation(size)) {
    values.push_back(low + width * (static_cast<double>(part) + uniform(0.25, 0.75)));
  }
  return values;
}

Tensor Random::distinct(const Ints& shape, DType dtype, double low, double high) {
  const std::vector<double> parts = spread(count(shape) * (is_complex(dtype) ? 2 : 1), low, high);
  return on_device(from_data(parts.data(), count(shape), is_complex(dtype) ? complex128 : float64, shape), dtype);
}

Tensor Random::integers(const Ints& shape, int64_t low, int64_t high, DType dtype) {
  Ints values(static_cast<size_t>(count(shape)));
  for (int64_t& value : values) value = integer(low, high);
  return on_device(from_vector(values, shape), dtype);
}

std::ostream& operator<<(std::ostream& stream, Arrangement arrangement) {
  constexpr std::array kNames{"contiguous", "transposed", "stepped", "reversed", "misaligned"};
  return stream << kNames.at(static_cast<size_t>(arrangement));
}

Tensor arranged(const Tensor& x, Arrangement arrangement) {
  const auto filler = [&](const Ints& shape) {
    return full(shape, x.dtype() == bool_ ? 1 : 101, x.dtype(), x.device());
  };
  Ints shape = x.shape();
  Tensor view;
  switch (arrangement) {
    case Arrangement::contiguous: view = filler(shape); break;
    case Arrangement::transposed: {
      Ints axes(shape.size());
      std::iota(axes.rbegin(), axes.rend(), 0);
      view = filler({shape.rbegin(), shape.rend()}).permute(axes);
      break;
    }
    case Arrangement::stepped:
      for (int64_t& size : shape) size = 2 * size + 1;
      view = filler(shape);
      for (int64_t axis = 0; axis < x.dim(); ++axis) view = view.slice(axis, 1, None, 2);
      break;
    case Arrangement::reversed:
      view = filler(shape);
      for (int64_t axis = 0; axis < x.dim(); ++axis) view = view.slice(axis, None, None, -1);
      break;
    case Arrangement::misaligned: view = filler({x.numel() + 2}).narrow(0, 1, x.numel()).reshape(shape); break;
  }
  view.copy_(x.detach());
  return view.detach();
}

}  // namespace reel::test
