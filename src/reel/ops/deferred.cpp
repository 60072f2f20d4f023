#include <reel/ops/convolution.h>
#include <reel/ops/deferred.h>
#include <reel/ops/rearrange.h>
#include <reel/ops/scatter.h>

namespace reel {

void visit_argument(Shape& shape, ArgumentVisitor& visitor) {
  visitor.bracket('[');
  for (int axis = 0; axis < shape.rank(); ++axis) visitor.integer(shape[axis]);
  visitor.bracket(']');
}

void visit_argument(Axes& axes, ArgumentVisitor& visitor) {
  Shape list = axes.list();
  visit_argument(list, visitor);
}

void visit_argument(PerAxis& setting, ArgumentVisitor& visitor) {
  Shape list{setting[0], setting[1]};
  list.resize(setting.count());
  visit_argument(list, visitor);
}

void visit_argument(Padding& padding, ArgumentVisitor& visitor) {
  PerAxis amounts = padding.amounts();
  padding.is_same() ? visitor.word("same") : visit_argument(amounts, visitor);
}

void visit_argument(PadMode& mode, ArgumentVisitor& visitor) {
  visitor.word(std::array{"constant", "reflect", "replicate", "circular"}.at(static_cast<size_t>(mode)));
}

void visit_argument(Reduce& reduce, ArgumentVisitor& visitor) {
  visitor.word(std::array{"sum", "mean", "max", "min", "prod"}.at(static_cast<size_t>(reduce)));
}

void visit_argument(LossReduction& reduction, ArgumentVisitor& visitor) {
  visitor.word(std::array{"none", "mean", "sum", "batchmean"}.at(static_cast<size_t>(reduction)));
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
        } else if constexpr (std::is_same_v<T, EllipsisType>) {
          visitor.word("Ellipsis");
        } else {
          visit_argument(part, visitor);
        }
        item = Index(std::move(part));
      },
      Index::Item(item.item()));
}

}  // namespace reel
