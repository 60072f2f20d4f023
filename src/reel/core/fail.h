// Throws a formatted error. Not for public headers or for .cu files, which fmt must stay out of.
#pragma once
#include <fmt/core.h>
#include <reel/core/error.h>

namespace reel {

/// Throws `E` with the message "op: text".
template <class E, class... Args>
[[noreturn, gnu::cold, gnu::noinline]] void fail(const char* op, fmt::format_string<const Args&...> text,
                                                 const Args&... args) {
  throw E(op + (": " + fmt::vformat(text, fmt::make_format_args(args...))));
}

}  // namespace reel
