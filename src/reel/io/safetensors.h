// The safetensors format.
#pragma once
#include <reel/core/tensor.h>
#include <reel/io/load_options.h>

namespace REEL_PUBLIC reel {

/// The tensors of a file, each in memory of its own. U16 loads as int32, and U32 and U64 as int64. The whole header is
/// checked before any tensor is allocated, and tensors and metadata come from one version of a file that is replaced
/// meanwhile.
std::map<std::string, Tensor> load_safetensors(const std::string& path, const LoadOptions& options = {});
inline std::map<std::string, Tensor> load_safetensors(const std::string& path, Device device) {
  return load_safetensors(path, LoadOptions{.device = device});
}

/// Replaces the file atomically, and waits for the disk. The tensors may have any layout and device, and any dtype but
/// complex128; those that share memory are each written in full. Names and metadata must be UTF-8.
void save_safetensors(const std::string& path, const std::map<std::string, Tensor>& tensors,
                      const Metadata& metadata = {});

}  // namespace reel
