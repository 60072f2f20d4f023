// What comes before the data in a .npy file: a signature, a version, a length and a Python dictionary.
#pragma once
#include <reel/io/stored.h>

#include <functional>

namespace reel::io {

/// Fills `data` with the next `bytes` of a file, or throws.
using ReadNext = std::function<void(void* data, int64_t bytes)>;

/// Reads the header of a file of `file_bytes`, and checks that the array is exactly the rest.
StoredArray read_npy_header(const Place& place, int64_t file_bytes, const ReadNext& read);

/// The header for `x` in row-major order. Throws if the format cannot hold `x`.
std::string make_npy_header(const Place& place, const Tensor& x);

}  // namespace reel::io
