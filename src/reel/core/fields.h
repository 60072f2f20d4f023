// Goes through the fields of a plain struct, so that calls and options need no list of their own.
#pragma once
#include <cstddef>
#include <type_traits>
#include <utility>

namespace reel {
namespace detail {

template <size_t>
struct AnyField {
  template <class T>
  operator T() const&&;
};

inline constexpr size_t kMaxFields = 22;

// The most values that the struct can be initialized from.
template <class T, size_t kCount = kMaxFields + 1>
constexpr size_t count_fields() {
  constexpr bool kFits = []<size_t... kIndex>(std::index_sequence<kIndex...>) {
    return requires { T{AnyField<kIndex>{}...}; };
  }(std::make_index_sequence<kCount>());
  if constexpr (kFits || kCount == 0) {
    return kCount;
  } else {
    return count_fields<T, kCount - 1>();
  }
}

}  // namespace detail

/// Calls `visit(field)` for each, in order. The struct has no base and no built-in array.
template <class T, class Visit>
  requires std::is_aggregate_v<T>
void for_each_field(T& value, const Visit& visit) {
  constexpr size_t kCount = detail::count_fields<std::remove_const_t<T>>();
  static_assert(kCount <= detail::kMaxFields);
  [[maybe_unused]] const auto visit_all = [&](auto&... fields) { (visit(fields), ...); };
  // clang-format off
#define REEL_FIELDS(count, ...) if constexpr (kCount == (count)) { auto& [__VA_ARGS__] = value; visit_all(__VA_ARGS__); }
  REEL_FIELDS(1, a)
  REEL_FIELDS(2, a, b)
  REEL_FIELDS(3, a, b, c)
  REEL_FIELDS(4, a, b, c, d)
  REEL_FIELDS(5, a, b, c, d, e)
  REEL_FIELDS(6, a, b, c, d, e, f)
  REEL_FIELDS(7, a, b, c, d, e, f, g)
  REEL_FIELDS(8, a, b, c, d, e, f, g, h)
  REEL_FIELDS(9, a, b, c, d, e, f, g, h, i)
  REEL_FIELDS(10, a, b, c, d, e, f, g, h, i, j)
  REEL_FIELDS(11, a, b, c, d, e, f, g, h, i, j, k)
  REEL_FIELDS(12, a, b, c, d, e, f, g, h, i, j, k, l)
  REEL_FIELDS(13, a, b, c, d, e, f, g, h, i, j, k, l, m)
  REEL_FIELDS(14, a, b, c, d, e, f, g, h, i, j, k, l, m, n)
  REEL_FIELDS(15, a, b, c, d, e, f, g, h, i, j, k, l, m, n, o)
  REEL_FIELDS(16, a, b, c, d, e, f, g, h, i, j, k, l, m, n, o, p)
  REEL_FIELDS(17, a, b, c, d, e, f, g, h, i, j, k, l, m, n, o, p, q)
  REEL_FIELDS(18, a, b, c, d, e, f, g, h, i, j, k, l, m, n, o, p, q, r)
  REEL_FIELDS(19, a, b, c, d, e, f, g, h, i, j, k, l, m, n, o, p, q, r, s)
  REEL_FIELDS(20, a, b, c, d, e, f, g, h, i, j, k, l, m, n, o, p, q, r, s, t)
  REEL_FIELDS(21, a, b, c, d, e, f, g, h, i, j, k, l, m, n, o, p, q, r, s, t, u)
  REEL_FIELDS(22, a, b, c, d, e, f, g, h, i, j, k, l, m, n, o, p, q, r, s, t, u, v)
#undef REEL_FIELDS
  // clang-format on
}

/// Whether `T` is some instance of a template of types, such as std::vector.
template <class T, template <class...> class Template>
inline constexpr bool is_instance = false;
template <template <class...> class Template, class... Parameters>
inline constexpr bool is_instance<Template<Parameters...>, Template> = true;

}  // namespace reel
