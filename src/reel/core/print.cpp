// Tensors as text, laid out as NumPy lays out arrays.
#include <fmt/format.h>
#include <reel/core/backends.h>
#include <reel/core/constant.h>
#include <reel/core/tensor.h>

#include <algorithm>
#include <charconv>
#include <ostream>

namespace reel {
namespace {

// NumPy's defaults.
constexpr int64_t kSummaryThreshold = 1000;
constexpr int64_t kEdgeItems = 3;
constexpr size_t kLineWidth = 75;
constexpr int kMaxDigits = 8;

constexpr int64_t kGap = -1;

// The positions to show along an axis, with kGap for those left out.
std::vector<int64_t> shown_positions(const Tensor& x, int axis) {
  const int64_t size = x.shape()[axis];
  const bool has_gap = x.numel() > kSummaryThreshold && size > 2 * kEdgeItems;
  std::vector<int64_t> positions;
  for (int64_t position = 0; position < size; ++position) {
    if (has_gap && position == kEdgeItems) {
      positions.push_back(kGap);
      position = size - kEdgeItems;
    }
    positions.push_back(position);
  }
  return positions;
}

void read_shown(const Tensor& x, int axis, int64_t offset, std::vector<Scalar>& values) {
  if (axis == x.dim()) {
    Constant element{};
    const int64_t bytes = size_of(x.dtype());
    download(x.device(), &element, x.impl().data + offset * bytes, bytes);
    values.push_back(to_scalar(&element, x.dtype()));
    return;
  }
  for (const int64_t position : shown_positions(x, axis)) {
    if (position != kGap) read_shown(x, axis + 1, offset + position * x.strides()[axis], values);
  }
}

void align_right(std::vector<std::string>& texts) {
  const size_t width = std::ranges::max(texts, {}, &std::string::size).size();
  for (std::string& text : texts) text.insert(0, width - text.size(), ' ');
}

// The fewest digits after the point, up to kMaxDigits, that read back as `value` in `dtype`.
int digits_needed(double value, DType dtype, bool scientific) {
  for (int digits = 0; digits < kMaxDigits; ++digits) {
    const auto print = [&](int count) {
      return scientific ? fmt::format("{:.{}e}", value, count) : fmt::format("{:.{}f}", value, count);
    };
    const auto read = [](const std::string& text) {
      double number = 0;
      std::from_chars(text.data(), text.data() + text.size(), number);
      return number;
    };
    const double shortened = read(print(digits));
    const Constant stored = to_constant(shortened, dtype);
    if (to_scalar(&stored, dtype).real() == value || shortened == read(print(kMaxDigits))) return digits;
  }
  return kMaxDigits;
}

// One notation for all, aligned at the point.
std::vector<std::string> format_floats(const std::vector<double>& values, DType dtype, bool imaginary) {
  double largest = 0;
  double smallest = std::numeric_limits<double>::infinity();
  for (const double value : values) {
    if (!std::isfinite(value) || value == 0) continue;
    largest = std::max(largest, std::abs(value));
    smallest = std::min(smallest, std::abs(value));
  }
  const bool scientific = largest >= 1e8 || smallest < 1e-4 || largest / smallest > 1e3;

  std::vector<int> digits;
  digits.reserve(values.size());
  for (const double value : values)
    digits.push_back(std::isfinite(value) ? digits_needed(value, dtype, scientific) : 0);
  const int most = std::ranges::max(digits);

  std::vector<std::string> texts;
  for (size_t i = 0; i < values.size(); ++i) {
    const double value = values[i];
    const bool is_positional = std::isfinite(value) && !scientific;
    std::string text = std::isnan(value) ? "nan"
                       : is_positional   ? fmt::format("{:#.{}f}", value, digits[i])
                                         : fmt::format("{:#.{}e}", value, most);
    if (imaginary) text = fmt::format("{}{}j", text[0] == '-' ? "" : "+", text);
    texts.push_back(text + std::string(is_positional ? most - digits[i] : 0, ' '));
  }
  align_right(texts);
  return texts;
}

std::vector<std::string> format_elements(const std::vector<Scalar>& values, DType dtype) {
  std::vector<std::string> texts;
  if (!is_inexact(dtype)) {
    for (const Scalar& value : values) {
      texts.push_back(dtype == bool_ ? fmt::to_string(value.integer() != 0) : fmt::to_string(value.integer()));
    }
    align_right(texts);
    return texts;
  }
  std::vector<double> parts(values.size());
  std::ranges::transform(values, parts.begin(), &Scalar::real);
  texts = format_floats(parts, real_dtype(dtype), false);
  if (is_complex(dtype)) {
    std::ranges::transform(values, parts.begin(), [](const Scalar& value) { return value.complex().imag(); });
    std::ranges::transform(texts, format_floats(parts, real_dtype(dtype), true), texts.begin(), std::plus{});
  }
  return texts;
}

constexpr std::string_view kPrefix = "tensor(";

void write_nested(const Tensor& x, int axis, const std::string*& next, std::string& out) {
  if (axis == x.dim()) {
    out += *next++;
    return;
  }
  const size_t inner_axes = x.dim() - axis - 1;
  const std::string indent(kPrefix.size() + axis + 1, ' ');
  out += '[';
  for (const int64_t position : shown_positions(x, axis)) {
    if (position != 0) {
      const size_t column = out.size() - (out.rfind('\n') + 1);
      const size_t wanted = 2 + (position == kGap ? 3 : next->size()) + 1;
      const size_t breaks = std::max<size_t>(inner_axes, column + wanted + axis >= kLineWidth ? 1 : 0);
      out += breaks == 0 ? ", " : "," + std::string(breaks, '\n') + indent;
    }
    if (position == kGap) {
      out += "...";
    } else {
      write_nested(x, axis + 1, next, out);
    }
  }
  out += ']';
}

}  // namespace

std::string to_string(const Tensor& x) {
  std::string out(kPrefix);
  if (!x.defined()) return out + "empty handle)";
  if (x.is_placeholder())
    return fmt::format("placeholder(shape={}, dtype={})", to_string(x.shape()), name_of(x.dtype()));
  if (x.numel() == 0) {
    out += "[]";
  } else {
    std::vector<Scalar> values;
    read_shown(x, 0, 0, values);
    const std::vector<std::string> texts = format_elements(values, x.dtype());
    const std::string* next = texts.data();
    write_nested(x, 0, next, out);
  }
  if (x.numel() == 0 || x.numel() > kSummaryThreshold) out += ", shape=" + to_string(x.shape());
  out += fmt::format(", dtype={}", name_of(x.dtype()));
  if (!x.device().is_cpu()) out += ", device=" + to_string(x.device());
  if (x.requires_grad()) out += ", requires_grad=true";
  return out + ")";
}

std::ostream& operator<<(std::ostream& stream, const Tensor& x) { return stream << to_string(x); }

}  // namespace reel
