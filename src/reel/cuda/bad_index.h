// How kernels report an invalid index without stopping the device: they skip the access and note it in a record that
// belongs to the host thread that queued them.
#pragma once
#include <cuda_runtime.h>
#include <reel/core/calls.h>

namespace reel::cuda {

/// In device memory; all zeros until a kernel meets a bad index. It keeps the earliest call's lowest position.
struct BadIndexRecord {
  using Word = unsigned long long;  // NOLINT(google-runtime-int): the type that CUDA's atomics take.
  static constexpr int kPieces = 3;
  static constexpr int kPieceBits = 22;
  static constexpr Word kPieceMask = (Word{1} << kPieceBits) - 1;

  Word call;  ///< The number of the first call to offend.
  /// Each is the complement of the position followed by one piece of the value. Their maxima therefore all come from
  /// the lowest position, with no lock.
  Word pieces[kPieces];
  IndexBounds bounds;

  __device__ bool pending() const { return call != 0; }
};

/// A kernel parameter that tells a write in place to stand down while its thread has a bad index pending.
struct WriteGuard {
  const BadIndexRecord* record;  ///< Null for a write that always goes ahead.

  __device__ bool blocks() const { return record != nullptr && record->pending(); }
};

/// A kernel parameter that validates the indices of one call.
struct IndexChecker {
  IndexBounds bounds;
  BadIndexRecord* record;
  int* alarm;  ///< In host memory, so that a host that has synchronized learns of an error without asking the device.
  BadIndexRecord::Word call;

  /// `value` as a number in [0, size), or -1 if it is invalid. Reports nothing.
  __device__ int64_t wrap(int64_t value) const {
    const int64_t wrapped = bounds.wraps && value < 0 ? value + bounds.size : value;
    return static_cast<uint64_t>(wrapped) < static_cast<uint64_t>(bounds.size) ? wrapped : -1;
  }

  /// The same, but an invalid `value` is reported as found at the flat `position` of the index array.
  __device__ int64_t check(int64_t value, int64_t position) const {
    const int64_t wrapped = wrap(value);
    if (wrapped < 0) report(value, position);
    return wrapped;
  }

  __device__ void report(int64_t value, int64_t position) const {
    using Word = BadIndexRecord::Word;
    const Word first = atomicCAS(&record->call, Word{0}, call);
    if (first == 0) {
      record->bounds = bounds;
      *alarm = 1;
    } else if (first != call) {
      return;
    }
    for (int i = 0; i < BadIndexRecord::kPieces; ++i) {
      const Word piece = (static_cast<Word>(value) >> (i * BadIndexRecord::kPieceBits)) & BadIndexRecord::kPieceMask;
      atomicMax(&record->pieces[i], ~(static_cast<Word>(position) << BadIndexRecord::kPieceBits | piece));
    }
  }
};

}  // namespace reel::cuda
