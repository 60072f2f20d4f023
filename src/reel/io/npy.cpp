#include <reel/cpu/parallel.h>
#include <reel/io/npy.h>
#include <reel/io/npy_header.h>
#include <reel/io/output_file.h>
#include <reel/io/zip.h>

namespace reel {
namespace {

using namespace io;

constexpr std::string_view kSuffix = ".npy";
// Each thread opens the archive anew, which pays only for this much data.
constexpr int64_t kBytesPerThread = 512 << 10;

Tensor read_array(const Place& place, int64_t file_bytes, const ReadNext& read, Device device) {
  const StoredArray array = read_npy_header(place, file_bytes, read);
  const Tensor x = array.allocate();
  read(x.data_ptr(), x.numel() * array.type->bytes);
  array.decode(place, x);
  return x.to(device);
}

// Archivers add these when people zip a folder of arrays.
bool is_clutter(const ZipEntry& entry) {
  const std::string& name = entry.name;
  const bool is_folder = name.ends_with('/') && entry.bytes == 0;
  const bool is_attributes = name.starts_with("__MACOSX/") && name.contains("/._");
  return is_folder || is_attributes || name.ends_with(".DS_Store");
}

struct Load {
  const ZipEntry* entry;
  const std::string* name;
  Tensor* tensor;
  int64_t start;  // The bytes of the loads before this one.
};

void read_entries(const Place& place, ZipReader& archive, std::span<const Load> loads, Device device) {
  for (const Load& load : loads) {
    const Place here = place.at(*load.name);
    *load.tensor = read_array(here, load.entry->bytes, archive.open(here, *load.entry), device);
  }
}

// Each thread takes the entries whose middles lie in its share of the bytes.
void read_entries_in_parallel(const InputFile& file, ZipReader& archive, std::span<const Load> loads, int64_t bytes,
                              Device device) {
  cpu::parallel_for(bytes + 1, kBytesPerThread, [&](int64_t begin, int64_t end) {
    const auto first_from = [&](int64_t byte) {
      return std::ranges::lower_bound(loads, byte, {},
                                      [](const Load& load) { return load.start + load.entry->bytes / 2; });
    };
    const std::span<const Load> share(first_from(begin), first_from(end));
    if (share.empty()) return;
    const SingleThreaded alone;
    std::optional<ZipReader> own;
    read_entries(file.place(), begin == 0 ? archive : own.emplace(file), share, device);
  });
}

}  // namespace

Tensor load_npy(const std::string& path, Device device) {
  const InputFile file({"load_npy", path}, Format::npy);
  int64_t position = 0;
  const auto read = [&](void* data, int64_t bytes) {
    file.read(position, data, bytes);
    position += bytes;
  };
  return read_array(file.place(), file.size(), read, device);
}

void save_npy(const std::string& path, const Tensor& x) {
  const Place place{"save_npy", path};
  const std::string header = make_npy_header(place, x);
  OutputFile file(place, std::ssize(header) + bytes_in(x));
  const Tensor packed = packed_on_host(x);
  file.write(header);
  file.write(packed.data_ptr(), bytes_in(packed));
  file.commit();
}

std::map<std::string, Tensor> load_npz(const std::string& path, const LoadOptions& options) {
  const Place place{"load_npz", path};
  const InputFile file(place, Format::npz);
  ZipReader archive(file);

  std::map<std::string, Tensor> tensors;
  std::vector<Load> loads;
  int64_t bytes = 0;
  Selection selection(options);
  for (const ZipEntry& entry : archive.entries()) {
    const std::string name =
        entry.name.substr(0, entry.name.size() - (entry.name.ends_with(kSuffix) ? kSuffix.size() : 0));
    if (is_clutter(entry) || !selection.wants(name)) continue;
    const auto [item, is_new] = tensors.try_emplace(name);
    if (!is_new) place.fail("the archive has the name {} twice", in_quotes(name));
    loads.push_back({&entry, &item->first, &item->second, bytes});
    bytes += entry.bytes;
  }
  selection.check_all_found(place);

  read_entries_in_parallel(file, archive, loads, bytes, options.device);
  if (options.metadata != nullptr) options.metadata->clear();
  return tensors;
}

void save_npz(const std::string& path, const std::map<std::string, Tensor>& tensors, NpzOptions options) {
  const Place place{"save_npz", path};
  std::vector<ZipContent> contents;
  contents.reserve(tensors.size());
  for (const auto& [name, tensor] : tensors) {
    contents.push_back({name + std::string(kSuffix), make_npy_header(place.at(name), tensor), tensor});
  }
  write_zip(place, contents, options.compressed);
}

}  // namespace reel
