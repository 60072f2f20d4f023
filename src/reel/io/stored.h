// Arrays as files hold them, and the way between those and tensors.
#pragma once
#include <reel/core/tensor.h>
#include <reel/io/load_options.h>
#include <reel/io/place.h>

#include <bit>
#include <set>
#include <span>

namespace reel::io {

static_assert(std::endian::native == std::endian::little, "the formats are little-endian, and so must the machine be");

struct StoredType {
  std::string_view safetensors_name, numpy_name;  ///< Empty where that format lacks the type.
  DType dtype;                                    ///< What it loads as.
  int64_t bytes;
  bool is_unsigned = false;  ///< One of the three unsigned types that Reel lacks.
};

/// In the order of Python's safetensors, which writes the last first and so aligns every tensor.
std::span<const StoredType> stored_types();

struct StoredArray {
  const StoredType* type = nullptr;
  Shape shape;
  bool is_big_endian = false;
  bool is_column_major = false;

  /// Throws unless a tensor can have the shape. Call this first.
  int64_t bytes(const Place& place) const;
  /// A tensor on the CPU. Read the stored bytes to its `data_ptr`, then call `decode`.
  Tensor allocate() const;
  /// Swaps bytes, widens unsigned integers and makes bools 0 or 1, all in place.
  void decode(const Place& place, const Tensor& x) const;
};

/// Appends a size that a file claims.
void add_axis(const Place& place, Shape& shape, uint64_t size);

/// Which entries a load is to read.
class Selection {
 public:
  explicit Selection(const LoadOptions& options)
      : names_(options.names.begin(), options.names.end()), filter_(options.filter) {}

  /// Tell it of every entry in the file.
  bool wants(const std::string& name);
  /// Throws if a name that was asked for has not come up.
  void check_all_found(const Place& place) const;

 private:
  std::set<std::string_view> names_, found_;
  std::function<bool(const std::string&)> filter_;
};

/// The type under which `x` is saved, in the format that `name` picks. Throws if that has none.
const StoredType& type_to_save(const Place& place, const Tensor& x, std::string_view StoredType::* name);

/// `x` in row-major order on the CPU: itself if it already is.
Tensor packed_on_host(const Tensor& x);

inline int64_t bytes_in(const Tensor& x) { return x.numel() * size_of(x.dtype()); }

}  // namespace reel::io
