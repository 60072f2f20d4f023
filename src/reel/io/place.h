// Where in which file something went wrong.
#pragma once
#include <reel/core/fail.h>

#include <cerrno>
#include <string>
#include <string_view>
#include <system_error>

namespace reel::io {

/// `text` as a JSON string, or nothing if it is not UTF-8.
std::string to_json(std::string_view text);

/// `text` in quotes and fit for a message: escaped, and cut short if it is long.
std::string in_quotes(std::string_view text);

/// The function that the user called, a file, and perhaps one entry of it. The strings must outlive this.
struct Place {
  const char* op;
  std::string_view path;
  const std::string* entry = nullptr;

  Place at(const std::string& name) const { return {op, path, &name}; }

  /// Throws "op: path: entry "name": text".
  template <class E = Error, class... Args>
  [[noreturn]] void fail(fmt::format_string<const Args&...> text, const Args&... args) const {
    throw E(prefix() + fmt::vformat(text, fmt::make_format_args(args...)));
  }

  /// Throws what `errno` says. `action` completes "cannot ...".
  [[noreturn]] void fail_to(const char* action) const {
    fail("cannot {}: {}", action, std::generic_category().message(errno));
  }

  /// Throws unless the system can take the path whole.
  void check_path() const;

  std::string prefix() const;
};

}  // namespace reel::io
