#include <reel/core/fail.h>
#include <reel/core/size.h>

#include <ostream>

namespace reel {

void Shape::throw_too_many_axes() { fail<ValueError>("shape", "a tensor can have at most {} axes", kMaxRank); }

std::string to_string(const Shape& shape) {
  std::string text = "[";
  for (const int64_t size : shape) {
    if (text.size() > 1) text += ", ";
    text += sizes::text(size);
  }
  return text + "]";
}

std::ostream& operator<<(std::ostream& stream, const Shape& shape) { return stream << to_string(shape); }

}  // namespace reel
