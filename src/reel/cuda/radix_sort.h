// A stable radix sort of many lanes at once, with one sweep over memory for each digit (Adinets and Merrill, 2022).
//
// CUB ranks the keys within a tile. Its device-wide sort is not used, because the host must tell that one which bits
// to sort by, and because it takes one lane, with keys and positions that other kernels have to write and widen. Here
// a sweep learns on the device that its digit decides nothing, the first makes up the positions, and the last writes
// the results in their final form.
#pragma once
#include <reel/cuda/launch.h>

#include <array>

namespace reel::cuda {

inline constexpr int kDigitBits = 8;
inline constexpr int kDigitValues = 1 << kDigitBits;

/// Where the last sweep puts each lane's results.
struct RadixResults {
  enum class Encoding : uint8_t { unsigned_integer, signed_integer, floating };

  int64_t* positions;  ///< Within the lane.
  void* values;        ///< What `sort_key` made the keys of.
  int value_bytes;     ///< 0 if the values are not wanted.
  Encoding encoding = Encoding::unsigned_integer;
  bool descending = false;   ///< The keys were inverted.
  const void* in = nullptr;  ///< The unsorted values, for the floats that a key does not determine: zeros and NaNs.
};

/// What the first kernel leaves for the sweeps. All but the keys start as zeros.
template <class Key>
struct RadixSurvey {
  using Count = unsigned long long;  // NOLINT(google-runtime-int): the type that CUDA's atomics take.

  int64_t length;  ///< Of a lane.
  int digits;      ///< A key's bits above these are zero.
  Key* keys;
  Count* histograms;  ///< [lanes, digits, kDigitValues].
  /// Bit `d` says that digit `d` varies within a lane. Bit `8 + d` says that it does other than by following the top
  /// bit, as the high digits of small numbers follow their sign. A digit needs a sweep only if both are set.
  unsigned* varying;
};

/// The keys that one block surveys. More make the histograms cheaper, and leave a small sort fewer blocks.
inline constexpr int kSurveySpan = 4096;

/// Makes the keys and counts their digits. `source.read(n)` reads what `source.key(read, n)` turns into key `n`.
template <class Key, class Source>
__global__ void __launch_bounds__(kBlockSize)
    survey_keys(const __grid_constant__ Source source, RadixSurvey<Key> survey, unsigned spans_per_lane) {
  constexpr int kDigits = sizeof(Key);
  constexpr int kReadsAhead = 8;
  __shared__ unsigned histograms[kDigits * kDigitValues];
  __shared__ unsigned block_varying;
  for (int n = thread_in_block(); n < survey.digits * kDigitValues; n += kBlockSize) histograms[n] = 0;
  if (thread_in_block() == 0) block_varying = 0;
  __syncthreads();

  const int64_t lane = blockIdx.x / spans_per_lane;
  const int64_t skipped = int64_t{blockIdx.x % spans_per_lane} * kSurveySpan;
  const int64_t lane_start = lane * survey.length;
  const int64_t start = lane_start + skipped;
  const int span = static_cast<int>(std::min(int64_t{kSurveySpan}, survey.length - skipped));
  const Key reference = source.key(source.read(lane_start), lane_start);
  const Key top_bit = Key{1} << (survey.digits * kDigitBits - 1);
  Key differences = 0;
  Key folded_differences = 0;
  for (int first = thread_in_block(); first < span; first += kReadsAhead * kBlockSize) {
    std::array<decltype(source.read(0)), kReadsAhead> read;
#pragma unroll
    for (int n = 0; n < kReadsAhead; ++n) read[n] = source.read(start + std::min(first + n * kBlockSize, span - 1));
#pragma unroll
    for (int n = 0; n < kReadsAhead; ++n) {
      if (first + n * kBlockSize >= span) continue;
      const int64_t position = start + first + n * kBlockSize;
      const Key key = source.key(read[n], position);
      survey.keys[position] = key;
      const Key difference = key ^ reference;
      differences |= difference;
      folded_differences |= difference >= top_bit ? difference ^ (top_bit - 1) : difference;
#pragma unroll
      for (int digit = 0; digit < kDigits; ++digit) {
        const auto value = static_cast<uint8_t>(key >> (digit * kDigitBits));
        if (digit < survey.digits) atomicAdd(&histograms[digit * kDigitValues + value], 1U);
      }
    }
  }

  unsigned varying = 0;
#pragma unroll
  for (int digit = 0; digit < kDigits; ++digit) {
    if (static_cast<uint8_t>(differences >> (digit * kDigitBits)) != 0) varying |= 1U << digit;
    if (static_cast<uint8_t>(folded_differences >> (digit * kDigitBits)) != 0) varying |= 0x100U << digit;
  }
  atomicOr(&block_varying, varying);
  __syncthreads();
  if (thread_in_block() == 0) atomicOr(survey.varying, block_varying);
  for (int n = thread_in_block(); n < survey.digits * kDigitValues; n += kBlockSize) {
    const typename RadixSurvey<Key>::Count count = histograms[n];
    if (count != 0) atomicAdd(&survey.histograms[lane * survey.digits * kDigitValues + n], count);
  }
}

/// One sort of contiguous lanes by keys of uint32_t or uint64_t, and its working memory.
template <class Key>
class RadixSort {
 public:
  RadixSort(Context& context, int64_t lanes, int64_t length, int key_bits);

  /// `source` is as `survey_keys` takes it.
  template <class Source>
  void run(const Source& source, const RadixResults& results) {
    const int64_t spans = divide_up(survey_.length, kSurveySpan);
    launch(context_, survey_keys<Key, Source>, {lanes_ * spans}, source, survey_, static_cast<unsigned>(spans));
    sweep(results);
  }

 private:
  void sweep(const RadixResults& results);

  Context& context_;
  int64_t lanes_;
  RadixSurvey<Key> survey_;
  Scratch<Key> keys_;
  Scratch<std::byte> bookkeeping_;
};

extern template class RadixSort<uint32_t>;
extern template class RadixSort<uint64_t>;

}  // namespace reel::cuda
