#include <reel/ops/creation.h>
#include <reel/ops/cut.h>
#include <reel/ops/index_plan.h>
#include <reel/ops/marks.h>

namespace reel {
namespace {

bool is_mask(const Tensor& tensor) { return tensor.dtype() == bool_; }

// How many axes of the indexed tensor an item other than the ellipsis takes.
int axes_taken(const Op& op, const Index::Item& item) {
  const Tensor* const tensor = std::get_if<Tensor>(&item);
  if (tensor == nullptr) return std::holds_alternative<int64_t>(item) || std::holds_alternative<Slice>(item) ? 1 : 0;
  if (!tensor->defined()) Tensor::throw_empty(op.name());
  if (is_mask(*tensor)) return tensor->shape().rank();
  if (tensor->dtype() != int32 && tensor->dtype() != int64) {
    op.fail<TypeError>("an index must be int32, int64 or bool, not {}", name_of(tensor->dtype()));
  }
  return 1;
}

// How many axes the ellipsis stands for, written or implied at the end.
int axes_left(const Op& op, const Tensor& x, IndexList items) {
  int64_t taken = 0;
  int64_t ellipses = 0;
  for (const Index& index : items) {
    taken += axes_taken(op, index.item());
    ellipses += std::holds_alternative<EllipsisType>(index.item()) ? 1 : 0;
  }
  if (taken > x.dim()) op.fail<TooManyIndices>("too many indices: {} for the shape {}", taken, to_string(x.shape()));
  if (ellipses > 1) op.fail<IndexError>("an index can have only one Ellipsis");
  return static_cast<int>(x.dim() - taken);
}

// A view, as what each of its axes takes from the indexed tensor. It can be cut from any layout of that.
class Cut {
 public:
  explicit Cut(const Shape& shape) : starts_(shape) {
    for (int axis = 0; axis < shape.rank(); ++axis) starts_[axis] = 0;
  }

  int rank() const { return sizes_.rank(); }

  void fix(int axis, int64_t position) { starts_[axis] = position; }
  void take(int axis, Run run) {
    if (run.length > 0) starts_[axis] = run.first;
    push(axis, run.length, run.length > 1 ? run.step : 1);
  }
  void add_new() { push(kNew, 1, 0); }

  // Brings the axes in the bit set `chosen` together, in order, after the first `place` of the others.
  void gather_axes(unsigned chosen, int place) {
    const Cut old = *this;
    sizes_ = sources_ = steps_ = {};
    const auto copy = [&](int axis) { push(old.sources_[axis], old.sizes_[axis], old.steps_[axis]); };
    int axis = 0;
    for (; rank() < place; ++axis) {
      if ((chosen >> axis & 1U) == 0) copy(axis);
    }
    for (unsigned rest = chosen; rest != 0; rest &= rest - 1) copy(std::countr_zero(rest));
    for (; axis < old.rank(); ++axis) {
      if ((chosen >> axis & 1U) == 0) copy(axis);
    }
  }

  bool changes_nothing(const Shape& shape) const {
    for (int axis = 0; axis < rank(); ++axis) {
      if (sources_[axis] != axis || steps_[axis] != 1) return false;
    }
    return sizes_ == shape;
  }

  Layout operator()(const Layout& whole) const {
    Layout part{sizes_, steps_, whole.offset};
    for (int axis = 0; axis < whole.rank(); ++axis) part.offset += starts_[axis] * whole.strides[axis];
    for (int axis = 0; axis < rank(); ++axis) {
      if (sources_[axis] != kNew) part.strides[axis] *= whole.strides[sources_[axis]];
    }
    return part;
  }

 private:
  static constexpr int64_t kNew = -1;

  void push(int64_t source, int64_t size, int64_t step) {
    sizes_.push_back(size);
    sources_.push_back(source);
    steps_.push_back(step);
  }

  Shape starts_;                   // By axis of the indexed tensor.
  Shape sizes_, sources_, steps_;  // By axis of the view.
};

// Where the index arrays' own axes go in the result: in their place if nothing but integers stands between them, and
// otherwise first.
class ArrayPlace {
 public:
  // `others` axes that no tensor indexes come before this item.
  void note_array(int others) { place_ = is_separated_ ? 0 : place_.value_or(others); }
  void note_integer_tensor(int others) { fallback_ = std::min(fallback_, others); }
  void note_separator() { is_separated_ = place_.has_value(); }

  int place() const { return place_.value_or(fallback_); }

 private:
  std::optional<int> place_;
  int fallback_ = kMaxRank;  // A 0-D tensor leaves no axis, so any place is right. Its own needs no permutation.
  bool is_separated_ = false;
};

void check_mask(const Op& op, const Tensor& mask, const Shape& shape, int first) {
  for (int axis = 0; axis < mask.dim(); ++axis) {
    if (sizes::match(mask.shape()[axis], shape[first + axis])) continue;
    op.fail<IndexError>("a mask of shape {} does not match axis {} of size {}", to_string(mask.shape()), first + axis,
                        sizes::text(shape[first + axis]));
  }
}

}  // namespace

IndexPlan::IndexPlan(const char* name, const Tensor& x, IndexList items) : picking_{name, 0} {
  Op op(name, x);
  const Shape& shape = x.shape();
  const int left = axes_left(op, x, items);
  Cut cut(shape);
  ArrayPlace place;
  unsigned indexed = 0;
  int axis = 0;
  const auto take_whole = [&](int count) {
    for (; count > 0; --count, ++axis) cut.take(axis, {0, shape[axis], 1});
  };
  const auto take_array = [&](const Tensor& tensor) {
    const int first = cut.rank();
    const int others = first - std::popcount(indexed);
    const int taken = is_mask(tensor) ? tensor.shape().rank() : 1;
    if (is_mask(tensor)) check_mask(op, tensor, shape, axis);
    if (is_mask(tensor) || tensor.dim() > 0) {
      place.note_array(others);
    } else {
      place.note_integer_tensor(others);
    }
    arrays_.push_back({tensor.device() == x.device() ? tensor : tensor.to(x.device()), axis, std::max(taken, 1)});
    if (taken == 0) cut.add_new();  // A bool is a mask over a new axis.
    take_whole(taken);
    indexed |= (1U << cut.rank()) - (1U << first);
  };

  for (const Index& index : items) {
    const Index::Item& item = index.item();
    if (const auto* const position = std::get_if<int64_t>(&item)) {
      cut.fix(axis, resolve_position(op, *position, axis, shape[axis]));
      ++axis;
    } else if (const auto* const tensor = std::get_if<Tensor>(&item)) {
      take_array(*tensor);
    } else if (const auto* const keep = std::get_if<bool>(&item)) {
      take_array(full({}, *keep, x.device()));
    } else {
      place.note_separator();
      if (const auto* const slice = std::get_if<Slice>(&item)) {
        cut.take(axis, resolve_slice(op, *slice, shape[axis]));
        ++axis;
      } else if (std::holds_alternative<EllipsisType>(item)) {
        take_whole(left);
      } else {
        cut.add_new();
      }
    }
  }
  take_whole(shape.rank() - axis);

  if (has_arrays()) {
    picking_.axis = place.place();
    picking_.span = std::popcount(indexed);
    picking_.named_axis = arrays_[0].axis_of_x;
    if (indexed != ((1U << picking_.span) - 1) << picking_.axis) cut.gather_axes(indexed, picking_.axis);
  }
  // Picking from `x` itself lets the gradient go straight into that of `x`.
  view_ = has_arrays() && cut.changes_nothing(shape) ? x : partial_view(op, x, cut);
}

Tensor IndexPlan::only_mask() const {
  return arrays_.size() == 1 && is_mask(arrays_[0].tensor) ? arrays_[0].tensor : Tensor{};
}

Tensor IndexPlan::positions() const {
  // The kernel that uses a lone array checks it too.
  if (arrays_.size() == 1 && !is_mask(arrays_[0].tensor)) return arrays_[0].tensor;
  Tensor combined;
  int axis = picking_.axis;
  for (const Array& array : arrays_) {
    Op op(picking_.op, array.tensor);
    const int64_t size = sizes::product(op.name(), view_.shape(), axis, axis + array.span);
    axis += array.span;
    const bool is_valid = is_mask(array.tensor);
    Tensor own = is_valid ? op.finish(Marks(op, array.tensor).positions()) : array.tensor;
    if (!is_valid) check_indices(op, own, {op.name(), size, array.axis_of_x, true});
    if (!combined.defined()) {
      combined = is_valid ? std::move(own) : append_index(0, own, size);
      continue;
    }
    if (Shape shape = combined.shape(); !sizes::broadcast(shape, own.shape())) {
      op.fail<IndexError>("index arrays of shapes {} and {} do not broadcast (a mask counts as its positions)",
                          to_string(combined.shape()), to_string(own.shape()));
    }
    combined = append_index(std::move(combined), own, size);
  }
  return combined;
}

}  // namespace reel
