#include <reel/io/npy.h>
#include <reel/io/npy_header.h>
#include <reel/io/output_file.h>
#include <reel/io/zip.h>

namespace reel {
namespace {

using namespace io;

constexpr std::string_view kSuffix = ".npy";

Tensor read_array(const Place& place, int64_t file_bytes, const ReadNext& read, Device device) {
  const StoredArray array = read_npy_header(place, file_bytes, read);
  const Tensor x = array.allocate();
  read(x.data_ptr(), x.numel() * array.type->bytes);
  array.decode(place, x);
  return x.to(device);
}

// Archivers add these when people zip a folder of arrays.
bool is_clutter(std::string_view name) {
  return name.ends_with('/') || name.starts_with("__MACOSX/") || name.ends_with(".DS_Store");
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
  std::vector<std::pair<const ZipEntry*, std::pair<const std::string, Tensor>*>> loads;
  Selection selection(options);
  for (const ZipEntry& entry : archive.entries()) {
    const std::string name =
        entry.name.substr(0, entry.name.size() - (entry.name.ends_with(kSuffix) ? kSuffix.size() : 0));
    if (is_clutter(entry.name) || !selection.wants(name)) continue;
    const auto [item, is_new] = tensors.try_emplace(name);
    if (!is_new) place.fail("the archive has the name {} twice", in_quotes(name));
    loads.emplace_back(&entry, &*item);
  }
  selection.check_all_found(place);

  for (const auto& [entry, item] : loads) {
    const Place here = place.at(item->first);
    item->second = read_array(here, entry->bytes, archive.open(here, *entry), options.device);
  }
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
