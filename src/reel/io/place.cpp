#include <reel/io/place.h>

#include <nlohmann/json.hpp>

namespace reel::io {

std::string to_json(std::string_view text) {
  try {
    return nlohmann::json(text).dump();
  } catch (const nlohmann::json::type_error&) {
    return {};
  }
}

std::string in_quotes(std::string_view text) {
  constexpr size_t kLongest = 200;
  return nlohmann::json(text.substr(0, kLongest)).dump(-1, ' ', false, nlohmann::json::error_handler_t::replace) +
         (text.size() > kLongest ? "..." : "");
}

void Place::check_path() const {
  if (path.empty()) reel::fail<ValueError>(op, "the path is empty");
  if (path.contains('\0')) {
    reel::fail<ValueError>(op, "the path {} holds a null character", in_quotes(path));
  }
}

std::string Place::prefix() const {
  return fmt::format("{}: {}: ", op, path) + (entry != nullptr ? "entry " + in_quotes(*entry) + ": " : "");
}

}  // namespace reel::io
