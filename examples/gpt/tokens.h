// Tokens from files and from the command line, and back to the terminal. Errors name the source and what is wrong.
#pragma once
#include <reel/core/tensor.h>

#include <filesystem>
#include <string>

inline constexpr int64_t kByteVocabulary = 256;
inline constexpr const char* kFortunesFolder = "/usr/share/games/fortunes";

/// The bytes of a text file as uint8, without a byte-order mark and with "\n" at the end of each line.
reel::Tensor read_bytes(const std::filesystem::path& file);
/// The same for the quotations and other prose of Debian's `fortunes`.
reel::Tensor read_fortunes(const std::filesystem::path& folder);
/// The integers of a .npy file in row-major order, each of which is in [0, vocabulary).
reel::Tensor read_ids(const std::filesystem::path& file, int64_t vocabulary);
/// The same for a list such as "464 3290" or "[464, 3290]".
reel::Tensor parse_ids(const std::string& list, int64_t vocabulary);

struct Windows {
  reel::Tensor ids, targets;  ///< [count, context]. A target is the token that follows the id in its place.
};

struct SplitWindows {
  Windows training, held_out;
};

/// Cuts the tokens into windows that do not overlap, and holds out one in twenty, beginning with the first.
SplitWindows cut_windows(const reel::Tensor& tokens, int64_t context, const std::string& source);

/// Valid UTF-8, with U+FFFD for each stray byte and for each character that would command a terminal.
std::string printable(const std::string& bytes);
