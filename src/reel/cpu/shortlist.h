// Narrows a lane down to the few elements that may be among its first in the order of the sort.
#pragma once
#include <reel/cpu/sort_keys.h>

#include <cstddef>

namespace reel::cpu {

/// The plan for stretches of about one length. It sees a stretch as tiles of `rows` cache lines, one below another.
class Shortlist {
 public:
  /// For stretches of more than `keep` and at most `length` elements.
  Shortlist(DType dtype, int64_t length, int64_t keep);

  int64_t work_bytes() const { return work_bytes_; }
  int64_t most_listed() const { return most_listed_; }

  /// Writes rising positions that include the first `keep` of the elements [begin, end), and returns how many.
  /// If `keep` is 1, the list starts with that one.
  int64_t list(const SortInput& in, int64_t begin, int64_t end, std::byte* work, int64_t* positions) const;

 private:
  int64_t keep_, rows_, work_bytes_, most_listed_;
};

}  // namespace reel::cpu
