// Turns a text into a list of word ids. Errors are `std::runtime_error`s that say what is wrong.
#pragma once
#include <cstdint>
#include <filesystem>
#include <string>
#include <vector>

/// The words of UTF-8 `text`, without case: runs of letters and digits. Chinese and Japanese have no spaces, so each
/// of their characters is a word.
std::vector<std::string> split_words(const std::string& text);

/// The words of a UTF-8 file.
std::vector<std::string> read_words(const std::filesystem::path& file);

/// The words of the glosses in a WordNet folder. Each gloss comes after the word that it defines.
std::vector<std::string> read_glosses(const std::filesystem::path& folder);

struct Corpus {
  static constexpr int64_t kMinCount = 5;        ///< Rarer words are left out.
  static constexpr int64_t kMinVocabulary = 10;  ///< A text with fewer words than this left is refused.

  explicit Corpus(const std::vector<std::string>& text);

  /// The id of a word, as a person types it.
  int64_t id_of(const std::string& word) const;

  std::vector<std::string> words;  ///< By id, the most frequent first.
  std::vector<int64_t> counts;     ///< By id.
  std::vector<int64_t> ids;        ///< The text.
};
