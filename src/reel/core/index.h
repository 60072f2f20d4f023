// What goes between the brackets of `x[...]` and `x.index({...})`, and what comes out.
#pragma once
#include <reel/core/tensor.h>

#include <span>
#include <variant>

namespace REEL_PUBLIC reel {

/// Python's `start:stop:step`. Bounds are clipped, `None` is an end, and the step may be negative.
struct Slice {
  std::optional<int64_t> start, stop;
  int64_t step = 1;

  Slice() = default;
  explicit Slice(std::optional<int64_t> from, std::optional<int64_t> to = None, std::optional<int64_t> by = None)
      : start(from), stop(to), step(by.value_or(1)) {}
};

/// Python's `...`: all the axes that the other items leave.
inline constexpr struct EllipsisType {
} Ellipsis;

/// One item of an index: an integer, a bool, a slice, `None`, `Ellipsis`, or a tensor of integers or bools.
class Index {
 public:
  using Item = std::variant<int64_t, bool, Slice, std::nullopt_t, EllipsisType, Tensor>;

  template <Integer T>
  Index(T position) : item_(to_position(position)) {}
  template <std::same_as<bool> T>
  Index(T keep) : item_(keep) {}
  Index(const Slice& slice) : item_(slice) {}
  Index(std::nullopt_t none) : item_(none) {}
  Index(EllipsisType ellipsis) : item_(ellipsis) {}
  Index(Tensor tensor) : item_(std::move(tensor)) {}
  /// `x.index({{0, 2}})` would otherwise mean `x.index({0, 2})`. Write `tensor({0, 2})`.
  template <Integer... T>
    requires(sizeof...(T) > 1)
  Index(T... list) = delete;

  const Item& item() const { return item_; }

 private:
  Item item_;
};

/// The items of an index, from braces or a vector. It only refers to them, so never keep one.
class IndexList : public std::span<const Index> {
 public:
  IndexList(std::initializer_list<Index> items) : span(items.begin(), items.size()) {}
  IndexList(const std::vector<Index>& items) : span(items) {}
  explicit IndexList(span items) : span(items) {}
};

/// The result of indexing. It is a tensor like any other, but while it is still a temporary, writing to it writes to
/// the tensor that was indexed, as in NumPy: `x[mask] = 0.0`, `x[ids] += 1.0`, `x[ids].copy_(rows)`.
class Indexed : public Tensor {
 public:
  /// `origin` is null if `values` is a view.
  Indexed(Tensor values, Ref<const Object> origin) : Tensor(std::move(values)), origin_(std::move(origin)) {}
  Indexed(const Indexed&) = default;
  Indexed(Indexed&&) = default;
  ~Indexed() = default;

  Indexed& operator=(const Indexed&) & = default;
  Indexed& operator=(Indexed&&) & = default;
  Indexed& operator=(Tensor value) & { return *this = Indexed(std::move(value), {}); }

  void operator=(const Operand& value) &&;  // NOLINT(misc-unconventional-assign-operator): a write, not a copy.
  void copy_(const Tensor& source) && { std::move(*this) = Operand(source); }
  void fill_(const Scalar& value) && { std::move(*this) = Operand(value); }
  void zero_() && { std::move(*this) = Operand(0); }
  // A position that is named several times is changed once.
  void add_(const Operand& other) && { write_back(Tensor::add_(other)); }
  void sub_(const Operand& other) && { write_back(Tensor::sub_(other)); }
  void mul_(const Operand& other) && { write_back(Tensor::mul_(other)); }
  void div_(const Operand& other) && { write_back(Tensor::div_(other)); }
  void operator+=(const Operand& other) && { write_back(Tensor::add_(other)); }
  void operator-=(const Operand& other) && { write_back(Tensor::sub_(other)); }
  void operator*=(const Operand& other) && { write_back(Tensor::mul_(other)); }
  void operator/=(const Operand& other) && { write_back(Tensor::div_(other)); }

  // Once it has a name, it is just the copy or the view.
  const Tensor& copy_(const Tensor& source) const& { return Tensor::copy_(source); }
  const Tensor& fill_(const Scalar& value) const& { return Tensor::fill_(value); }
  const Tensor& zero_() const& { return Tensor::zero_(); }
  const Tensor& add_(const Operand& other) const& { return Tensor::add_(other); }
  const Tensor& sub_(const Operand& other) const& { return Tensor::sub_(other); }
  const Tensor& mul_(const Operand& other) const& { return Tensor::mul_(other); }
  const Tensor& div_(const Operand& other) const& { return Tensor::div_(other); }
  const Tensor& operator+=(const Operand& other) const& { return Tensor::add_(other); }
  const Tensor& operator-=(const Operand& other) const& { return Tensor::sub_(other); }
  const Tensor& operator*=(const Operand& other) const& { return Tensor::mul_(other); }
  const Tensor& operator/=(const Operand& other) const& { return Tensor::div_(other); }

  // A write to a part of a temporary copy, as in `x[ids][0] = row`, could not reach `x`. What follows makes it throw.
  void index_put_(IndexList items, const Operand& value, bool accumulate = false) &&;
  const Tensor& index_put_(IndexList items, const Operand& value, bool accumulate = false) const& {
    return Tensor::index_put_(items, value, accumulate);
  }

  // clang-format off
#define REEL_PART(prefix, name, parameters, arguments)                          \
  prefix Indexed name parameters && { return part(Tensor::name arguments); }    \
  prefix auto name parameters const& { return Tensor::name arguments; }

  REEL_PART(template <Integer T>, operator[], (T position), (position))
  REEL_PART(, operator[], (const Index& item), (item))
#ifdef __cpp_multidimensional_subscript
  REEL_PART(template <class... Items> requires(sizeof...(Items) > 1), operator[], (const Items&... items), (items...))
#endif
  REEL_PART(, index, (IndexList items), (items))
  REEL_PART(, select, (Axis axis, int64_t position), (axis, position))
  REEL_PART(, slice, (Axis axis, std::optional<int64_t> start, std::optional<int64_t> stop, int64_t step = 1),
            (axis, start, stop, step))
  REEL_PART(, narrow, (Axis axis, int64_t start, int64_t length), (axis, start, length))
  REEL_PART(, reshape, (const Shape& shape), (shape))
  REEL_PART(, flatten, (Axis first = 0, Axis last = -1), (first, last))
  REEL_PART(, squeeze, (), ())
  REEL_PART(, squeeze, (Axis axis), (axis))
  REEL_PART(, unsqueeze, (Axis axis), (axis))
  REEL_PART(, transpose, (Axis first, Axis second), (first, second))
  REEL_PART(, permute, (const Shape& axes), (axes))
  REEL_PART(, contiguous, (), ())
  REEL_PART(, detach, (), ())
#undef REEL_PART
  // clang-format on

 private:
  Indexed part(Tensor values) const;
  Indexed part(Indexed values) const;
  void write_back(const Tensor& values) const;

  Ref<const Object> origin_;
};

#ifdef __cpp_multidimensional_subscript
template <class... Items>
  requires(sizeof...(Items) > 1)
Indexed Tensor::operator[](const Items&... items) const {
  return index({Index(items)...});
}
#endif

}  // namespace reel
