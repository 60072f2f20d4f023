#include "text.h"

#include <fmt/core.h>
#include <utf8proc.h>

#include <algorithm>
#include <cerrno>
#include <cstdlib>
#include <cstring>
#include <fstream>
#include <memory>
#include <sstream>
#include <stdexcept>
#include <unordered_map>

namespace {

[[noreturn]] void fail(const std::filesystem::path& path, const std::string& cause) {
  throw std::runtime_error(fmt::format("{}: {}", path.string(), cause));
}

std::string read_file(const std::filesystem::path& path) {
  if (is_directory(path)) fail(path, "this is a folder, not a text file");
  const std::ifstream file(path, std::ios::binary);
  if (!file) fail(path, std::strerror(errno));
  std::ostringstream bytes;
  bytes << file.rdbuf();
  return bytes.str();
}

// Letters, marks and digits.
bool is_in_words(int32_t character) {
  const utf8proc_category_t category = utf8proc_category(character);
  return category >= UTF8PROC_CATEGORY_LU && category <= UTF8PROC_CATEGORY_NO;
}

// Of the wide letters only Korean's, which have boundary classes of their own, are written with spaces.
bool stands_alone(int32_t character) {
  return utf8proc_charwidth(character) == 2 &&
         utf8proc_get_property(character)->boundclass == UTF8PROC_BOUNDCLASS_OTHER;
}

}  // namespace

std::vector<std::string> split_words(const std::string& text) {
  if (text.contains('\0')) {
    throw std::runtime_error("the text has zero bytes, so it is UTF-16 or binary; save it as plain UTF-8 text");
  }
  // This also drops invisible characters, such as a byte-order mark.
  const std::unique_ptr<uint8_t, void (*)(void*)> folded(
      utf8proc_NFKC_Casefold(reinterpret_cast<const uint8_t*>(text.c_str())), std::free);
  if (!folded) throw std::runtime_error("the text is binary or in another encoding; save it as plain UTF-8 text");

  std::vector<std::string> words;
  bool is_open = false;
  for (const uint8_t* at = folded.get(); *at != 0;) {
    int32_t character = 0;
    const uint8_t* const next = at + utf8proc_iterate(at, -1, &character);
    if (is_in_words(character)) {
      if (!is_open || stands_alone(character)) words.emplace_back();
      words.back().append(at, next);
    }
    is_open = is_in_words(character) && !stands_alone(character);
    at = next;
  }
  return words;
}

std::vector<std::string> read_words(const std::filesystem::path& file) {
  const std::string text = read_file(file);
  try {
    return split_words(text);
  } catch (const std::runtime_error& error) {
    fail(file, error.what());
  }
}

std::vector<std::string> read_glosses(const std::filesystem::path& folder) {
  if (!is_directory(folder)) fail(folder, "WordNet is not here; install wordnet-base, or name a text file with --data");
  std::string text;
  for (const char* const name : {"data.noun", "data.verb", "data.adj", "data.adv"}) {
    std::istringstream lines(read_file(folder / name));
    // An entry is "offset file type count word ... | gloss". The lines of the licence have no bar.
    for (std::string line; std::getline(lines, line);) {
      const size_t bar = line.find('|');
      if (bar == std::string::npos) continue;
      std::string word;
      std::istringstream(line) >> word >> word >> word >> word >> word;
      text += word + line.substr(bar) + '\n';
    }
  }
  return split_words(text);
}

Corpus::Corpus(const std::vector<std::string>& text) {
  std::unordered_map<std::string_view, int64_t> count_of;
  for (const std::string& word : text) {
    if (++count_of[word] == kMinCount) words.push_back(word);
  }
  if (std::ssize(words) < kMinVocabulary) {
    throw std::runtime_error(
        fmt::format("too little text: {} different words must each occur {} times, and only {} do among its {} words",
                    kMinVocabulary, kMinCount, words.size(), text.size()));
  }
  std::ranges::stable_sort(words, std::greater(), [&](const std::string& word) { return count_of.at(word); });

  std::unordered_map<std::string_view, int64_t> ranks;
  for (const std::string& word : words) {
    ranks.emplace(word, std::ssize(counts));
    counts.push_back(count_of.at(word));
  }
  for (const std::string& word : text) {
    if (const auto found = ranks.find(word); found != ranks.end()) ids.push_back(found->second);
  }
}

int64_t Corpus::id_of(const std::string& word) const {
  const std::vector<std::string> parts = split_words(word);
  if (parts.size() != 1) throw std::runtime_error(fmt::format("'{}' is not one word", word));
  const auto found = std::ranges::find(words, parts[0]);
  if (found == words.end()) {
    throw std::runtime_error(fmt::format("'{}' occurs fewer than {} times in the text", word, kMinCount));
  }
  return found - words.begin();
}
