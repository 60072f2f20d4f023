#include <fmt/format.h>
#include <fmt/ranges.h>
#include <reel/io/input_file.h>
#include <reel/io/output_file.h>
#include <reel/io/safetensors.h>
#include <reel/io/safetensors_header.h>

#include <algorithm>
#include <tuple>

namespace reel {
namespace {

using namespace io;

// Python's limit too, so that each reads what the other writes.
constexpr uint64_t kMaxHeaderBytes = 100'000'000;
constexpr int64_t kLengthBytes = sizeof(uint64_t);
// Tensors are read in batches of about this size. Larger ones share better among threads, and on the way to a GPU hold
// more of the host's memory.
constexpr int64_t kBatchBytes = 64 << 20;

std::string read_header_text(const InputFile& file) {
  const Place& place = file.place();
  if (file.size() <= kLengthBytes) place.fail("the file is truncated: {} bytes cannot hold a header", file.size());
  uint64_t length = 0;
  file.read(0, &length, kLengthBytes);
  if (length > kMaxHeaderBytes) {
    place.fail("this is not a safetensors file, or it is damaged: its header claims {} bytes, past the limit of {}",
               length, kMaxHeaderBytes);
  }
  if (kLengthBytes + static_cast<int64_t>(length) > file.size()) {
    place.fail("the file is truncated: it has {} bytes, but its header alone claims {}", file.size(), length);
  }
  std::string text(length, ' ');
  file.read(kLengthBytes, text.data(), std::ssize(text));
  return text;
}

// The entries in the order of their data, which they must cover exactly once.
std::vector<const SafetensorsEntry*> in_file_order(const Place& place, const SafetensorsHeader& header,
                                                   uint64_t data_bytes) {
  std::vector<const SafetensorsEntry*> entries;
  entries.reserve(header.entries.size());
  for (const SafetensorsEntry& entry : header.entries) entries.push_back(&entry);
  std::ranges::stable_sort(entries, {}, [](const auto* entry) { return std::pair(entry->begin, entry->end); });

  const SafetensorsEntry* last = nullptr;
  uint64_t end = 0;
  for (const SafetensorsEntry* entry : entries) {
    const Place here = place.at(entry->name);
    if (entry->end < entry->begin) here.fail("data_offsets [{}, {}] run backwards", entry->begin, entry->end);
    if (entry->begin < end) here.fail("its data overlaps that of {}", in_quotes(last->name));
    if (entry->begin > end) here.fail("there is a gap of {} bytes before its data", entry->begin - end);
    last = entry;
    end = entry->end;
  }
  if (end > data_bytes) place.fail("the file is truncated: it has {} of {} bytes of data", data_bytes, end);
  if (end < data_bytes) place.fail("{} bytes at the end belong to no tensor", data_bytes - end);
  return entries;
}

StoredArray array_of(const Place& place, const SafetensorsEntry& entry) {
  const auto type = std::ranges::find(stored_types(), entry.dtype, &StoredType::safetensors_name);
  if (entry.dtype.empty() || type == stored_types().end()) {
    const bool is_small_float = entry.dtype.starts_with("F8") || entry.dtype.starts_with("F6") || entry.dtype == "F4";
    place.fail<TypeError>(
        "the dtype {} is {}", in_quotes(entry.dtype),
        is_small_float ? "a float of under 16 bits, which Reel lacks; convert it in Python" : "unknown");
  }
  StoredArray array{&*type, entry.shape};
  if (const uint64_t needed = array.bytes(place); needed != entry.end - entry.begin) {
    place.fail("{} of shape {} takes {} bytes, but data_offsets span {}", entry.dtype, to_string(entry.shape), needed,
               entry.end - entry.begin);
  }
  return array;
}

struct Load {
  const SafetensorsEntry* entry;
  StoredArray array;
  Tensor* tensor;
};

void read_tensors(const InputFile& file, int64_t data_start, std::span<const Load> loads, Device device) {
  std::vector<Piece> pieces;
  for (; !loads.empty(); loads = loads.subspan(pieces.size())) {
    pieces.clear();
    for (int64_t bytes = 0; bytes < kBatchBytes && pieces.size() < loads.size(); bytes += pieces.back().bytes) {
      const auto& [entry, array, tensor] = loads[pieces.size()];
      *tensor = array.allocate();
      pieces.push_back({data_start + static_cast<int64_t>(entry->begin), tensor->data_ptr(),
                        static_cast<int64_t>(entry->end - entry->begin)});
    }
    file.read(pieces);
    for (const auto& [entry, array, tensor] : loads.first(pieces.size())) {
      array.decode(file.place().at(entry->name), *tensor);
      *tensor = tensor->to(device);
    }
  }
}

struct Save {
  const std::string* name;
  const Tensor* tensor;
  const StoredType* type;
};

std::string header_text(const Place& place, std::span<const Save> saves, const Metadata& metadata) {
  const auto json = [&](const std::string& text) {
    std::string result = to_json(text);
    if (result.empty()) place.fail<ValueError>("the text {} is not UTF-8", in_quotes(text));
    return result;
  };
  fmt::memory_buffer text;
  const auto out = fmt::appender(text);
  const auto close = [&] {
    if (text[text.size() - 1] == ',') text.resize(text.size() - 1);
    text.push_back('}');
  };
  text.push_back('{');
  if (!metadata.empty()) {
    fmt::format_to(out, "\"{}\":{{", kMetadataKey);
    for (const auto& [key, value] : metadata) fmt::format_to(out, "{}:{},", json(key), json(value));
    close();
    text.push_back(',');
  }
  int64_t offset = 0;
  for (const auto& [name, tensor, type] : saves) {
    const int64_t begin = offset;
    if (__builtin_add_overflow(begin, bytes_in(*tensor), &offset)) place.fail<ValueError>("the tensors are too large");
    fmt::format_to(out, R"({}:{{"dtype":"{}","shape":[{}],"data_offsets":[{},{}]}},)", json(*name),
                   type->safetensors_name, fmt::join(tensor->shape(), ","), begin, offset);
  }
  close();
  while (text.size() % kLengthBytes != 0) text.push_back(' ');
  if (text.size() > kMaxHeaderBytes) {
    place.fail<ValueError>("the header would take {} bytes, past the limit of {}", text.size(), kMaxHeaderBytes);
  }
  return fmt::to_string(text);
}

}  // namespace

std::map<std::string, Tensor> load_safetensors(const std::string& path, const LoadOptions& options) {
  const Place place{"load_safetensors", path};
  const InputFile file(place, Format::safetensors);
  const std::string text = read_header_text(file);
  const int64_t data_start = kLengthBytes + std::ssize(text);
  SafetensorsHeader header = parse_safetensors_header(place, text);

  std::map<std::string, Tensor> tensors;
  std::vector<Tensor*> targets;
  Selection selection(options);
  for (const SafetensorsEntry& entry : header.entries) {
    // Names mostly come in order, and then the hint spares the search.
    const auto slot = tensors.try_emplace(tensors.end(), entry.name);
    targets.push_back(selection.wants(entry.name) ? &slot->second : nullptr);
    if (tensors.size() != targets.size()) place.fail("the header has the name {} twice", in_quotes(entry.name));
  }
  selection.check_all_found(place);

  std::vector<Load> loads;
  loads.reserve(targets.size());
  for (const SafetensorsEntry* entry : in_file_order(place, header, file.size() - data_start)) {
    if (Tensor* const target = targets[entry - header.entries.data()]) {
      loads.push_back({entry, array_of(place.at(entry->name), *entry), target});
    } else {
      tensors.erase(entry->name);
    }
  }
  read_tensors(file, data_start, loads, options.device);
  if (options.metadata != nullptr) *options.metadata = std::move(header.metadata);
  return tensors;
}

void save_safetensors(const std::string& path, const std::map<std::string, Tensor>& tensors, const Metadata& metadata) {
  const Place place{"save_safetensors", path};
  std::vector<Save> saves;
  saves.reserve(tensors.size());
  for (const auto& [name, tensor] : tensors) {
    if (name == kMetadataKey) place.fail<ValueError>("the format reserves the name {}", name);
    saves.push_back({&name, &tensor, &type_to_save(place.at(name), tensor, &StoredType::safetensors_name)});
  }
  std::ranges::stable_sort(saves, std::ranges::greater(), &Save::type);

  const std::string header = header_text(place, saves, metadata);
  const uint64_t length = header.size();
  uint64_t total = kLengthBytes + length;
  for (const Save& save : saves) total += bytes_in(*save.tensor);

  OutputFile file(place, static_cast<int64_t>(total));
  file.write(&length, kLengthBytes);
  file.write(header);
  for (const Save& save : saves) {
    const Tensor packed = packed_on_host(*save.tensor);
    file.write(packed.data_ptr(), bytes_in(packed));
  }
  file.commit();
}

}  // namespace reel
