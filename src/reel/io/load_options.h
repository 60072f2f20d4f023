// What the loaders of files with many tensors have in common.
#pragma once
#include <reel/core/device.h>

#include <functional>
#include <map>
#include <string>
#include <vector>

namespace REEL_PUBLIC reel {

using Metadata = std::map<std::string, std::string>;

struct LoadOptions {
  Device device{};
  /// Replaced by the file's metadata once the load has succeeded. A .npz file has none.
  Metadata* metadata = nullptr;
  /// If there are any, only these entries are read. Each must be there; the others may be of any dtype.
  std::vector<std::string> names{};
  /// If there is one, only the entries whose names it accepts are read.
  std::function<bool(const std::string&)> filter{};
};

}  // namespace reel
