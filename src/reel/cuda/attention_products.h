// The two products of attention, on a matrix that a warp holds in registers and on rows in shared memory.
//
// 16-bit numbers go to the tensor cores as they are. A float goes as the sum of two TF32 numbers, in three products
// that lose about one bit of float32. Doubles, and cards before Ampere, take plain multiplications.
#pragma once
#include <reel/cuda/shuffle.h>
#include <reel/cuda/tensor_core.h>

#include <cmath>

namespace reel::cuda {

/// Rows in shared memory are a pack longer than they are wide, so that eight of them start in different banks.
template <class T, int kWidth>
inline constexpr int kPitch = kWidth + kPackSize<T>;

/// The four threads of a quad share their rows.
REEL_DEVICE int quad_in_warp() { return thread_in_warp() / 4; }
REEL_DEVICE int thread_in_quad() { return thread_in_warp() % 4; }

/// `kStrips` strips of 16 rows, laid out as the sums of tensor_core.h. A thread has a part of `kLines` of the rows.
template <class Wide, int kStrips, int kColumns>
struct WarpMatrix {
  static constexpr int kLines = 2 * kStrips;

  Wide values[kStrips][kColumns / 8][4] = {};

  static REEL_DEVICE int row_of(int line) { return 8 * line + quad_in_warp(); }
  /// A place is a column of the first thread of a quad.
  static REEL_DEVICE int column_of(int place) { return place + 2 * thread_in_quad(); }

  REEL_DEVICE Wide& at(int line, int place) { return values[line / 2][place / 8][line % 2 * 2 + place % 2]; }

  /// Calls `body(element, line, place)`.
  template <class Body>
  REEL_DEVICE void each(const Body& body) {
#pragma unroll
    for (int i = 0; i < kColumns / 4; ++i) {
      const int place = i / 2 * 8 + i % 2;
#pragma unroll
      for (int line = 0; line < kLines; ++line) body(at(line, place), line, place);
    }
  }
};

template <class T>
inline constexpr bool kOnTensorCores = kIsAmpere && sizeof(T) <= 4;

/// A factor as the tensor cores take it. Only floats have a low part.
template <class T, size_t kWords>
struct Factor {
  std::array<uint32_t, kWords> high, low;

  Factor() = default;
  REEL_DEVICE Factor(std::array<uint32_t, kWords> words) : high(words) {
    if constexpr (sizeof(T) == 4) {
#pragma unroll
      for (size_t i = 0; i < kWords; ++i) {
        high[i] = (words[i] + 0x1000U) & 0xFFFFE000U;
        low[i] = std::bit_cast<uint32_t>(std::bit_cast<float>(words[i]) - std::bit_cast<float>(high[i]));
      }
    }
  }
};

/// Adds a product to the eight columns of every strip that start at `place`.
template <class T, int kStrips, int kColumns>
REEL_DEVICE void add_product(WarpMatrix<float, kStrips, kColumns>& sums, int place, const Factor<T, 4> (&left)[kStrips],
                             RightWords right_words) {
  const Factor<T, 2> right(right_words);
#pragma unroll
  for (int strip = 0; strip < kStrips; ++strip) {
    float (&total)[4] = sums.values[strip][place / 8];
    if constexpr (sizeof(T) == 2) {
      multiply_add<T>(total, left[strip].high, right.high);
    } else {  // Tensor cores round towards zero, which would shrink a long sum.
      float part[4] = {};
      multiply_add<T>(part, left[strip].low, right.high);
      multiply_add<T>(part, left[strip].high, right.low);
      multiply_add<T>(part, left[strip].high, right.high);
#pragma unroll
      for (int i = 0; i < 4; ++i) total[i] += part[i];
    }
  }
}

/// sums[i, j] += the dot product of row i of `left` and row j of `right`.
template <int kWidth, class T, class Wide, int kStrips, int kColumns>
REEL_DEVICE void add_dots(WarpMatrix<Wide, kStrips, kColumns>& sums, const T* left, const T* right) {
  constexpr int kPack = kPackSize<T>, kRow = kPitch<T, kWidth>;
  if constexpr (kOnTensorCores<T>) {
    const int thread = thread_in_warp();
    left += thread % 16 * kRow + thread / 16 * kPack;
    right += (thread % 8 + thread / 16 * 8) * kRow + thread / 8 % 2 * kPack;
    // Unrolling further would keep more factors in registers than the sums leave free.
    [[maybe_unused]] constexpr int kStepsAhead = sizeof(T) == 2 ? 4 : (kStrips * kWidth > 64 ? 1 : 2);
#pragma unroll kStepsAhead
    for (int step = 0; step < kWidth; step += 2 * kPack) {
      Factor<T, 4> rows[kStrips];
#pragma unroll
      for (int strip = 0; strip < kStrips; ++strip) rows[strip] = load_matrices<false>(left + 16 * strip * kRow + step);
#pragma unroll
      for (int place = 0; place < kColumns; place += 16) {
        const LeftWords words = load_matrices<false>(right + place * kRow + step);
        add_product(sums, place, rows, {words[0], words[1]});
        add_product(sums, place + 8, rows, {words[2], words[3]});
      }
    }
  } else {
#pragma unroll 2
    for (int step = 0; step < kWidth; ++step) {
      sums.each([&](Wide& sum, int line, int place) {
        sum = std::fma(convert<Wide>(left[sums.row_of(line) * kRow + step]),
                       convert<Wide>(right[sums.column_of(place) * kRow + step]), sum);
      });
    }
  }
}

/// sums[i] += the sum over j of weights[i, j] times row j of `rows`.
template <class T, class Wide, int kStrips, int kWidth, int kDepth>
REEL_DEVICE void add_weighted(WarpMatrix<Wide, kStrips, kWidth>& sums, WarpMatrix<Wide, kStrips, kDepth>& weights,
                              const T* rows) {
  constexpr int kRow = kPitch<T, kWidth>;
  const int thread = thread_in_warp();
  if constexpr (!kOnTensorCores<T>) {
#pragma unroll 1
    for (int holder = 0; holder < 4; ++holder) {
      weights.each([&](Wide own, int line, int step) {
        const Wide weight = shuffle(own, thread / 4 * 4 + holder);
        const T* const row = rows + (step + 2 * holder) * kRow;
#pragma unroll
        for (int i = 0; i < kWidth / 4; ++i) {
          const int place = i / 2 * 8 + i % 2;
          sums.at(line, place) = std::fma(weight, convert<Wide>(row[sums.column_of(place)]), sums.at(line, place));
        }
      });
    }
  } else if constexpr (sizeof(T) == 2) {
    rows += thread % 16 * kRow + thread / 16 * 8;
#pragma unroll
    for (int step = 0; step < kDepth; step += 16) {
      Factor<T, 4> left[kStrips];
#pragma unroll
      for (int i = 0; i < 4 * kStrips; ++i) {
        const int line = i / 4 * 2 + i % 2, place = step + i / 2 % 2 * 8;
        left[i / 4].high[i % 4] = word_of<T>(weights.at(line, place), weights.at(line, place + 1));
      }
#pragma unroll
      for (int place = 0; place < kWidth; place += 16) {
        const LeftWords words = load_matrices<true>(rows + step * kRow + place);
        add_product(sums, place, left, {words[0], words[1]});
        add_product(sums, place + 8, left, {words[2], words[3]});
      }
    }
  } else {
    // Rows 2t and 2t + 1 stand in the places of words t and t + 4, so that each thread has the weights it needs.
    const auto* const words = reinterpret_cast<const uint32_t*>(rows) + 2 * thread_in_quad() * kRow + quad_in_warp();
#pragma unroll
    for (int step = 0; step < kDepth; step += 8) {
      Factor<T, 4> left[kStrips];
#pragma unroll
      for (int strip = 0; strip < kStrips; ++strip) {
        const auto word = [&](int i) { return std::bit_cast<uint32_t>(weights.values[strip][step / 8][i]); };
        left[strip] = LeftWords{word(0), word(2), word(1), word(3)};
      }
#pragma unroll
      for (int place = 0; place < kWidth; place += 8) {
        add_product(sums, place, left, {words[step * kRow + place], words[(step + 1) * kRow + place]});
      }
    }
  }
}

}  // namespace reel::cuda
