#include <fmt/format.h>
#include <fmt/ranges.h>
#include <reel/io/input_file.h>
#include <reel/io/npy_header.h>

#include <algorithm>
#include <charconv>

namespace reel::io {
namespace {

// A plain array needs a few hundred bytes. The rest lets a structured one be refused as what it is.
constexpr int64_t kMaxHeaderBytes = 1 << 20;
constexpr size_t kAlignment = 64;

const char* explain_foreign(char kind) {
  switch (kind) {
    case 'O': return "holds pickled Python objects, such as ragged lists or sparse matrices; save numeric arrays";
    case 'U':
    case 'S': return "holds strings, which a tensor cannot";
    case 'M':
    case 'm': return "holds dates or durations; save them with astype('int64')";
    case 'V':
      return "holds raw bytes, which is how NumPy saves bfloat16 and float8; save it as float32, or as safetensors";
    case 'f':
    case 'c': return "has a precision that Reel lacks; save it as float64 or complex128";
    default: return "is unknown";
  }
}

// Reads as much of Python's syntax as the dictionary can have.
class DictionaryReader {
 public:
  DictionaryReader(const Place& place, std::string_view text) : place_(place), rest_(text) {}

  StoredArray read() {
    std::vector<std::string_view> missing{"descr", "fortran_order", "shape"};
    expect("{");
    read_list("}", [&] {
      const std::string_view key = read_string();
      if (std::erase(missing, key) == 0) place_.fail("the header's key {} is unknown or repeated", in_quotes(key));
      expect(":");
      key == "descr" ? read_type() : key == "shape" ? read_shape() : read_order();
    });
    skip_spaces();
    if (!rest_.empty()) refuse("its end");
    if (!missing.empty()) place_.fail("the header gives no {}", missing.front());
    return array_;
  }

 private:
  void read_type() {
    if (accept("[")) place_.fail<TypeError>("this is a structured array; save each field as an array of its own");
    const std::string_view text = read_string();
    array_.is_big_endian = text.starts_with('>');
    const std::string_view name = text.substr(text.find_first_of("<>|=") == 0 ? 1 : 0);
    const auto type = std::ranges::find(stored_types(), name == "?" ? "b1" : name, &StoredType::numpy_name);
    if (name.empty() || type == stored_types().end()) {
      place_.fail<TypeError>("the dtype {} {}", in_quotes(text), explain_foreign(name.empty() ? ' ' : name.front()));
    }
    array_.type = &*type;
  }

  void read_order() {
    array_.is_column_major = accept("True");
    if (!array_.is_column_major && !accept("False")) refuse("True or False");
  }

  void read_shape() {
    expect("(");
    read_list(")", [&] {
      uint64_t size = 0;
      const auto [end, error] = std::from_chars(rest_.data(), rest_.data() + rest_.size(), size);
      if (error != std::errc()) refuse("a size from 0 to 2^63");
      rest_.remove_prefix(end - rest_.data());
      accept("L");  // Python 2's long integers.
      add_axis(place_, array_.shape, size);
    });
  }

  template <class ReadItem>
  void read_list(std::string_view closer, const ReadItem& read_item) {
    while (!accept(closer)) {
      read_item();
      if (!accept(",")) return expect(closer);
    }
  }

  std::string_view read_string() {
    accept("u");  // Python 2's Unicode strings.
    const size_t end = rest_.starts_with('\'') || rest_.starts_with('"') ? rest_.find(rest_.front(), 1) : kNone;
    if (end == kNone) refuse("a string");
    const std::string_view text = rest_.substr(1, end - 1);
    rest_.remove_prefix(end + 1);
    return text;
  }

  void skip_spaces() { rest_.remove_prefix(std::min(rest_.find_first_not_of(" \t\r\n"), rest_.size())); }

  bool accept(std::string_view token) {
    skip_spaces();
    if (!rest_.starts_with(token)) return false;
    rest_.remove_prefix(token.size());
    return true;
  }

  void expect(std::string_view token) {
    if (!accept(token)) refuse(in_quotes(token));
  }

  [[noreturn]] void refuse(std::string_view expected) const {
    constexpr size_t kShown = 30;
    place_.fail("the header is damaged: it has {} in place of {}", in_quotes(rest_.substr(0, kShown)), expected);
  }

  static constexpr size_t kNone = std::string_view::npos;
  const Place& place_;
  std::string_view rest_;
  StoredArray array_;
};

}  // namespace

StoredArray read_npy_header(const Place& place, int64_t file_bytes, const ReadNext& read) {
  int64_t left = file_bytes;
  const auto take = [&](int64_t bytes) {
    if (bytes > left) place.fail("the file is truncated: it ends in its header, after {} bytes", file_bytes);
    std::string text(bytes, ' ');
    read(text.data(), bytes);
    left -= bytes;
    return text;
  };
  const std::string magic = take(std::min(left, std::ssize(kNpyMagic)));
  if (!kNpyMagic.starts_with(magic)) place.fail("this is not a .npy file: it starts with {}", in_quotes(magic));
  const std::string version = take(2);
  if (version[0] < 1 || version[0] > 3 || version[1] != 0) {
    place.fail("the format's version is {}.{}; Reel reads 1.0, 2.0 and 3.0", uint8_t(version[0]), uint8_t(version[1]));
  }
  uint32_t length = 0;
  take(version[0] == 1 ? 2 : 4).copy(reinterpret_cast<char*>(&length), sizeof(length));
  if (length > kMaxHeaderBytes) place.fail("the header claims {} bytes, past the limit of {}", length, kMaxHeaderBytes);
  StoredArray array = DictionaryReader(place, take(length)).read();

  const int64_t needed = array.bytes(place);
  if (needed > left) {
    place.fail("the file is truncated: it has {} of the {} bytes that shape {} takes", left, needed,
               to_string(array.shape));
  }
  if (needed < left) {
    place.fail(
        "{} bytes follow the array of shape {}: the file is damaged, or holds several arrays, for which use .npz",
        left - needed, to_string(array.shape));
  }
  return array;
}

std::string make_npy_header(const Place& place, const Tensor& x) {
  const StoredType& type = type_to_save(place, x, &StoredType::numpy_name);
  std::string text =
      fmt::format("{{'descr': '{}{}', 'fortran_order': False, 'shape': ({}{}), }}", type.bytes == 1 ? '|' : '<',
                  type.numpy_name, fmt::join(x.shape(), ", "), x.dim() == 1 ? "," : "");
  const size_t fixed_bytes = kNpyMagic.size() + 4;
  text.append(kAlignment - 1 - (fixed_bytes + text.size()) % kAlignment, ' ').push_back('\n');
  const std::string version_and_length{1, 0, static_cast<char>(text.size()), static_cast<char>(text.size() >> 8)};
  return std::string(kNpyMagic) + version_and_length + text;
}

}  // namespace reel::io
