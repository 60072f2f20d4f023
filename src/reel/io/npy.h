// NumPy's .npy and .npz formats.
#pragma once
#include <reel/core/tensor.h>
#include <reel/io/load_options.h>

namespace REEL_PUBLIC reel {

/// An array in either byte order. On the CPU, one in Fortran order keeps that layout, as it does in NumPy. uint16 loads
/// as int32, and uint32 and uint64 as int64.
Tensor load_npy(const std::string& path, Device device = {});

/// The arrays of an archive, compressed or not, under their names without ".npy". Each is read as by `load_npy`, and
/// checked against its CRC.
std::map<std::string, Tensor> load_npz(const std::string& path, const LoadOptions& options = {});
inline std::map<std::string, Tensor> load_npz(const std::string& path, Device device) {
  return load_npz(path, LoadOptions{.device = device});
}

struct NpzOptions {
  bool compressed = false;
};

/// These replace the file atomically, and wait for the disk. No suffix is added to the path. A tensor may have any
/// layout and device, and any dtype but bfloat16.
void save_npy(const std::string& path, const Tensor& x);
void save_npz(const std::string& path, const std::map<std::string, Tensor>& tensors, NpzOptions options = {});

}  // namespace reel
