// The JSON at the start of a safetensors file.
#pragma once
#include <reel/io/stored.h>

namespace reel::io {

inline constexpr std::string_view kMetadataKey = "__metadata__";

struct SafetensorsEntry {
  std::string name;
  std::string dtype;
  Shape shape;
  uint64_t begin = 0, end = 0;  ///< In bytes from the end of the header.
};

struct SafetensorsHeader {
  std::vector<SafetensorsEntry> entries;
  Metadata metadata;
};

/// Checks the structure, but not that the entries agree with each other or with the file.
SafetensorsHeader parse_safetensors_header(const Place& place, std::string_view text);

}  // namespace reel::io
