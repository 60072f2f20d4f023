#include <reel/ops/deferred.h>

namespace reel::detail {

void visit_argument(Shape& shape, ArgumentVisitor& visitor) {
  visitor.bracket('[');
  for (int axis = 0; axis < shape.rank(); ++axis) visitor.integer(shape[axis]);
  visitor.bracket(']');
}

void visit_argument(Axes& axes, ArgumentVisitor& visitor) {
  Shape list = axes.list();
  visit_argument(list, visitor);
}

void visit_argument(Scalar& scalar, ArgumentVisitor& visitor) {
  if (scalar.dtype() == bool_) return visitor.word(scalar.integer() != 0 ? "true" : "false");
  if (scalar.dtype() != int64) return visitor.number(scalar.complex());
  int64_t value = scalar.integer();
  visitor.integer(value);
  scalar = value;
}

void visit_argument(Index& item, ArgumentVisitor& visitor) {
  std::visit(
      [&]<class T>(T part) {
        if constexpr (std::is_same_v<T, Slice>) {
          visitor.word("Slice");
          visitor.bracket('{');
          visit_argument(part.start, visitor);
          visit_argument(part.stop, visitor);
          visit_argument(part.step, visitor);
          visitor.bracket('}');
        } else if constexpr (std::is_empty_v<T>) {
          visitor.word(std::is_same_v<T, EllipsisType> ? "Ellipsis" : "None");
        } else {
          visit_argument(part, visitor);
        }
        item = Index(std::move(part));
      },
      Index::Item(item.item()));
}

}  // namespace reel::detail
