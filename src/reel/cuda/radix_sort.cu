// The sweeps of the radix sort.
#include <reel/cuda/cub.h>
#include <reel/cuda/offsets.h>
#include <reel/cuda/radix_sort.h>

namespace reel::cuda {
namespace {

/// Larger tiles write longer runs of each digit and look back less. These fill a block's static shared memory, and
/// two of them fit a multiprocessor's registers.
constexpr int kThreads = 384;
constexpr int kBlocksPerMultiprocessor = 2;
constexpr int kTileBytes = 45 << 10;

template <class Key, class Position>
constexpr int kSlots = kTileBytes / (kThreads * (sizeof(Key) + sizeof(Position)));

template <class Key, class Position>
constexpr int kTileSize = kSlots<Key, Position> * kThreads;

/// Calls `visitor.template operator()<Position>()` with a type that holds a position in a lane and two bits more.
template <class Visitor>
decltype(auto) visit_position(int64_t length, Visitor&& visitor) {
  return is_narrow(2 * length) ? visitor.template operator()<uint32_t>() : visitor.template operator()<uint64_t>();
}

/// The start of the bookkeeping. The histograms and the two boards follow.
struct Header {
  unsigned varying;
  unsigned padding;
  unsigned tickets[sizeof(uint64_t)];  ///< By digit.
};

/// A tile's column of the board on which tiles tell later ones of their lane how many keys have one digit. A count and
/// its meaning share a word, so no fence is needed. Tiles are handed out in order, so an awaited one is running.
template <class Position>
class Notice {
 public:
  REEL_DEVICE explicit Notice(Position* word) : word_(word) {}

  REEL_DEVICE void post_own(Position count) const { *word_ = count | kOwn; }
  /// `end` is where the lane's next key with this digit goes.
  REEL_DEVICE void post_end(Position end) const { *word_ = end | kEnd; }

  /// Where this tile's first key with the digit goes. At least one of the lane's tiles is `earlier`.
  REEL_DEVICE Position look_back(int earlier) const {
    Position start = 0;
    for (int back = 1;;) {
      std::array<Position, kReadsAhead> seen;
#pragma unroll
      for (int n = 0; n < kReadsAhead; ++n) seen[n] = word_[-int64_t{std::min(back + n, earlier)} * kDigitValues];
#pragma unroll
      for (int n = 0; n < kReadsAhead; ++n) {
        if (seen[n] == 0) break;
        start += seen[n] & (kOwn - 1);
        if (seen[n] >= kEnd) return start;
        ++back;
      }
    }
  }

 private:
  static constexpr Position kEnd = Position{1} << (8 * sizeof(Position) - 1);
  static constexpr Position kOwn = kEnd / 2;
  /// More shorten a long chain of reads, and waste more on a short one.
  static constexpr int kReadsAhead = 4;

  volatile Position* word_;
};

template <class Key, class Position>
struct Sweep {
  RadixSurvey<Key> survey;
  int digit;
  unsigned tiles_per_lane;
  unsigned* ticket;
  int64_t count;        ///< Of all keys.
  Position* positions;  ///< Two halves of `count`, like the survey's keys. Sweeps go from one to the other.
  Position* boards;     ///< Two of [tiles, kDigitValues]. A sweep uses one and clears the other.
  RadixResults results;
};

/// Undoes `sort_key` for the element `from` of the input, whose place in the output is `to`.
template <class Bits>
REEL_DEVICE void write_value(const RadixResults& results, Bits key, int64_t from, int64_t to) {
  constexpr Bits kLargest = static_cast<Bits>(~Bits{0});
  constexpr Bits kSign = kLargest / 2 + 1;
  if (results.descending) key ^= kLargest;
  Bits bits = results.encoding == RadixResults::Encoding::unsigned_integer ? key : key ^ kSign;
  if (results.encoding == RadixResults::Encoding::floating) {
    if (key < kSign) bits = static_cast<Bits>(kSign - key) | kSign;
    if (key == kSign || key == kLargest) bits = static_cast<const Bits*>(results.in)[from];
  }
  static_cast<Bits*>(results.values)[to] = bits;
}

template <class Key, class Position>
__global__ void __launch_bounds__(kThreads, kBlocksPerMultiprocessor)
    sweep_tiles(const __grid_constant__ Sweep<Key, Position> sweep) {
  using Rank = BlockRank<kThreads, kDigitBits>;
  constexpr int kSlotCount = kSlots<Key, Position>;
  constexpr int kSize = kTileSize<Key, Position>;
  struct Sorted {
    Key keys[kSize];
    Position positions[kSize];
  };
  union Stage {
    Rank rank;
    Sorted sorted;
  };
  __shared__ Stage stage;
  __shared__ BlockSum<Position, kThreads> block_sum;
  __shared__ Position moves[kDigitValues];  // From a place in the sorted tile to one in the lane, by digit.
  __shared__ unsigned ticket;

  const RadixSurvey<Key>& survey = sweep.survey;
  // If no digit varies, the lowest one's sweep still has to write the results.
  const unsigned needed = std::max(*survey.varying & *survey.varying >> 8, 1U);
  if ((needed >> sweep.digit & 1) == 0) return;
  const int done = __popc(needed & ((1U << sweep.digit) - 1));
  const bool last = needed >> sweep.digit == 1;
  const int shift = sweep.digit * kDigitBits;

  const int thread = thread_in_block();
  if (thread == 0) ticket = atomicAdd(sweep.ticket, 1U);
  __syncthreads();
  const int64_t tile = ticket;
  const int64_t lane = ticket / sweep.tiles_per_lane;
  const auto earlier = static_cast<int>(ticket % sweep.tiles_per_lane);
  const int64_t lane_start = lane * survey.length;
  const Position skipped = static_cast<Position>(earlier) * kSize;
  const int size = static_cast<int>(std::min<int64_t>(kSize, survey.length - skipped));
  const int64_t from = done % 2 * sweep.count + lane_start + skipped;
  const int first_slot = warp_in_block() * kWarpSize * kSlotCount + thread_in_warp();

  // What is missing from a lane's last tile ranks last, and no tile reads that one's counts.
  Key keys[kSlotCount];
#pragma unroll
  for (int n = 0; n < kSlotCount; ++n) {
    keys[n] = first_slot + n * kWarpSize < size ? survey.keys[from + first_slot + n * kWarpSize] : ~Key{0};
  }

  const bool has_digit = thread < kDigitValues;
  Position start = 0;
  if (earlier == 0) {
    const int64_t bin = (lane * survey.digits + sweep.digit) * kDigitValues + thread;
    Position total = 0;
    start = block_sum.before(has_digit ? static_cast<Position>(survey.histograms[bin]) : 0, total);
  }
  const auto board = [&](int half) { return sweep.boards + (half * int64_t{gridDim.x} + tile) * kDigitValues; };
  const Notice<Position> notice(board(done % 2) + thread % kDigitValues);
  int places[kSlotCount];
  int own = 0;
  const int first_place = stage.rank.rank(keys, places, shift, [&](int count) {
    own = count;
    if (!has_digit) return;
    earlier == 0 ? notice.post_end(start + count) : notice.post_own(count);
  });
  __syncthreads();

#pragma unroll
  for (int n = 0; n < kSlotCount; ++n) stage.sorted.keys[places[n]] = keys[n];
  Position positions[kSlotCount];
#pragma unroll
  for (int n = 0; n < kSlotCount; ++n) {
    const int slot = first_slot + n * kWarpSize;
    positions[n] = done > 0 && slot < size ? sweep.positions[from + slot] : skipped + slot;
  }
  if (has_digit) {
    if (earlier > 0) {
      start = notice.look_back(earlier);
      notice.post_end(start + own);
    }
    moves[thread] = start - first_place;
    if (!last) board(1 - done % 2)[thread] = 0;
  }
#pragma unroll
  for (int n = 0; n < kSlotCount; ++n) stage.sorted.positions[places[n]] = positions[n];
  __syncthreads();

  const auto for_each_key = [&](auto write) {
#pragma unroll 5
    for (int place = thread; place < size; place += kThreads) {
      const Key key = stage.sorted.keys[place];
      write(static_cast<Position>(moves[Rank::digit(key, shift)] + place), key, stage.sorted.positions[place]);
    }
  };
  if (!last) {
    const int64_t other_half = (1 - done % 2) * sweep.count + lane_start;
    Key* const keys_out = survey.keys + other_half;
    Position* const positions_out = sweep.positions + other_half;
    return for_each_key([&](Position to, Key key, Position position) {
      keys_out[to] = key;
      positions_out[to] = position;
    });
  }
  const RadixResults& results = sweep.results;
  for_each_key([&](Position place, Key key, Position position) {
    const auto to = static_cast<int64_t>(lane_start + place);
    const auto origin = static_cast<int64_t>(lane_start + position);
    results.positions[to] = static_cast<int64_t>(position);
    if (results.value_bytes == sizeof(Key)) write_value(results, key, origin, to);
    if (results.value_bytes == 2) write_value(results, static_cast<uint16_t>(key), origin, to);
    if (results.value_bytes == 1) write_value(results, static_cast<uint8_t>(key), origin, to);
  });
}

template <class Key>
int64_t board_bytes(int64_t lanes, int64_t length) {
  return visit_position(length, [&]<class Position>() {
    return lanes * divide_up(length, kTileSize<Key, Position>) * kDigitValues * int64_t{sizeof(Position)};
  });
}

template <class Key>
int64_t boards_offset(int64_t lanes, const RadixSurvey<Key>& survey) {
  return sizeof(Header) + lanes * survey.digits * kDigitValues * sizeof(*survey.histograms);
}

}  // namespace

template <class Key>
RadixSort<Key>::RadixSort(Context& context, int64_t lanes, int64_t length, int key_bits)
    : context_(context),
      lanes_(lanes),
      survey_{length, divide_up(key_bits, kDigitBits), nullptr, nullptr, nullptr},
      keys_(context.scratch<Key>(lanes * length * (survey_.digits > 1 ? 2 : 1))),
      bookkeeping_(context.scratch<std::byte>(boards_offset(lanes, survey_) + 2 * board_bytes<Key>(lanes, length))) {
  survey_.keys = keys_.data();
  survey_.varying = &reinterpret_cast<Header*>(bookkeeping_.data())->varying;
  survey_.histograms = reinterpret_cast<typename RadixSurvey<Key>::Count*>(bookkeeping_.data() + sizeof(Header));
  const int64_t cleared = boards_offset(lanes, survey_) + board_bytes<Key>(lanes, length);
  check(cudaMemsetAsync(bookkeeping_.data(), 0, cleared, context.stream()), "clear a sort's counters");
}

template <class Key>
void RadixSort<Key>::sweep(const RadixResults& results) {
  visit_position(survey_.length, [&]<class Position>() {
    const int64_t count = lanes_ * survey_.length;
    const int64_t tiles_per_lane = divide_up(survey_.length, kTileSize<Key, Position>);
    const auto positions = context_.scratch<Position>(survey_.digits > 1 ? 2 * count : 1);
    for (int digit = 0; digit < survey_.digits; ++digit) {
      const Sweep<Key, Position> parameters{
          .survey = survey_,
          .digit = digit,
          .tiles_per_lane = static_cast<unsigned>(tiles_per_lane),
          .ticket = reinterpret_cast<Header*>(bookkeeping_.data())->tickets + digit,
          .count = count,
          .positions = positions.data(),
          .boards = reinterpret_cast<Position*>(bookkeeping_.data() + boards_offset(lanes_, survey_)),
          .results = results};
      launch(context_, sweep_tiles<Key, Position>, {lanes_ * tiles_per_lane, kThreads}, parameters);
    }
  });
}

template class RadixSort<uint32_t>;
template class RadixSort<uint64_t>;

}  // namespace reel::cuda
