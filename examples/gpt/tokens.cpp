#include "tokens.h"

#include <fmt/core.h>
#include <reel/reel.h>
#include <utf8proc.h>

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <fstream>
#include <sstream>

using namespace reel;

namespace {

constexpr int64_t kHeldOutEvery = 20;

[[noreturn]] void fail(const std::string& source, const std::string& cause) {
  throw std::runtime_error(source + ": " + cause);
}

Tensor checked_ids(const Tensor& ids, int64_t vocabulary, const std::string& source) {
  if (ids.numel() == 0) fail(source, "there are no ids");
  if (is_inexact(ids.dtype()) || ids.dtype() == bool_) {
    fail(source, fmt::format("it holds {}, but ids are integers", name_of(ids.dtype())));
  }
  for (const int64_t position : {argmin(ids).item<int64_t>(), argmax(ids).item<int64_t>()}) {
    if (const auto id = ids[position].item<int64_t>(); id < 0 || id >= vocabulary) {
      fail(source, fmt::format("id {} (at position {}) is out of range for a model whose ids go from 0 to {}", id,
                               position, vocabulary - 1));
    }
  }
  return ids;
}

// Controls but the line end and the tab, and the marks that turn the direction of the text that follows.
bool is_command(int32_t character) {
  return (utf8proc_category(character) == UTF8PROC_CATEGORY_CC && character != '\n' && character != '\t') ||
         (character >= 0x202A && character <= 0x202E) || (character >= 0x2066 && character <= 0x2069);
}

}  // namespace

Tensor read_bytes(const std::filesystem::path& file) {
  if (is_directory(file)) fail(file, "this is a folder, not a text file");
  const std::ifstream stream(file, std::ios::binary);
  if (!stream) fail(file, std::strerror(errno));
  std::ostringstream buffer;
  buffer << stream.rdbuf();
  std::string_view text = buffer.view();

  if (text.starts_with("\xFF\xFE") || text.starts_with("\xFE\xFF") || text.contains('\0')) {
    fail(file, "this is UTF-16 or binary; save it as plain UTF-8 text");
  }
  if (text.starts_with("\xEF\xBB\xBF")) text.remove_prefix(3);
  if (text.empty()) fail(file, "the file is empty");

  std::vector<uint8_t> bytes;
  bytes.reserve(text.size());
  for (char previous = 0; const char byte : text) {
    if (previous != '\r' || byte != '\n') bytes.push_back(byte == '\r' ? '\n' : byte);
    previous = byte;
  }
  return from_vector(bytes);
}

Tensor read_fortunes(const std::filesystem::path& folder) {
  if (!exists(folder / "cookie"))
    fail(folder, "the text is not here; install fortunes, or name a text file with --data");
  std::vector<Tensor> parts;
  for (const char* const name :
       {"art",        "computers", "cookie",     "definitions", "education", "food",          "fortunes", "humorists",
        "kids",       "law",       "literature", "love",        "medicine",  "miscellaneous", "people",   "pets",
        "platitudes", "politics",  "science",    "sports",      "startrek",  "tao",           "wisdom",   "work"}) {
    parts.push_back(read_bytes(folder / name));
  }
  return cat(parts);
}

Tensor read_ids(const std::filesystem::path& file, int64_t vocabulary) {
  return checked_ids(load_npy(file).flatten(), vocabulary, file);
}

Tensor parse_ids(const std::string& list, int64_t vocabulary) {
  std::string spaced = list;
  std::ranges::replace_if(spaced, [](char c) { return c == ',' || c == '[' || c == ']'; }, ' ');
  std::vector<int64_t> ids;
  for (std::istringstream stream(spaced); !(stream >> std::ws).eof();) {
    if (!(stream >> ids.emplace_back())) fail("--prompt", "this model takes token ids, such as \"464 3290\"");
  }
  return checked_ids(from_vector(ids), vocabulary, "--prompt");
}

SplitWindows cut_windows(const Tensor& tokens, int64_t context, const std::string& source) {
  const int64_t count = (tokens.numel() - 1) / context;
  if (count < 2) {
    fail(source, fmt::format("{} tokens are too few: a window to train on and one to hold out take {}; give more data, "
                             "or lower --context",
                             tokens.numel(), 2 * context + 1));
  }
  const Tensor ids = tokens.narrow(0, 0, count * context).reshape({count, context});
  const Tensor targets = tokens.narrow(0, 1, count * context).reshape({count, context});
  const Tensor is_held_out = arange(count) % kHeldOutEvery == 0;
  return {{ids[!is_held_out], targets[!is_held_out]}, {ids[is_held_out], targets[is_held_out]}};
}

std::string printable(const std::string& bytes) {
  std::string text;
  for (int64_t at = 0; at < std::ssize(bytes);) {
    int32_t character = 0;
    const int64_t length =
        utf8proc_iterate(reinterpret_cast<const uint8_t*>(bytes.data()) + at, std::ssize(bytes) - at, &character);
    text += length < 0 || is_command(character) ? "\uFFFD" : bytes.substr(at, length);
    at += std::max<int64_t>(length, 1);
  }
  return text;
}
