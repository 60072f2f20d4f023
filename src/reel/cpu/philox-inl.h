// `philox::bits` for many blocks at once. The compiler's own vector code for it spends most of its time on shuffles.
#if defined(REEL_CPU_PHILOX_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef REEL_CPU_PHILOX_INL_H
#undef REEL_CPU_PHILOX_INL_H
#else
#define REEL_CPU_PHILOX_INL_H
#endif

#include <reel/core/philox.h>
#include <reel/cpu/vector-inl.h>

HWY_BEFORE_NAMESPACE();
namespace reel::cpu::HWY_NAMESPACE {

/// Four vectors on the widest target, which hide the latency of a product.
inline constexpr int64_t kPhiloxBlocks = 32;

/// Writes the 16 bytes of each of `kPhiloxBlocks` blocks, from block `first` on.
HWY_INLINE void philox_blocks(Draw draw, uint64_t first, void* out) {
#if HWY_TARGET == HWY_SCALAR || HWY_TARGET == HWY_EMU128
  for (int64_t i = 0; i < kPhiloxBlocks; ++i) {
    const philox::Words words = philox::bits(draw, first + i);
    std::memcpy(static_cast<std::byte*>(out) + i * sizeof(words), &words, sizeof(words));
  }
#else
  // A word lies in the low half of a 64-bit lane, where the product takes it from. The high half is ignored.
  const hn::ScalableTag<uint64_t> wide;
  const hn::ScalableTag<uint32_t> narrow;
  using Lanes = hn::Vec<decltype(wide)>;
  constexpr int64_t kLanes = hn::MaxLanes(wide);
  constexpr int64_t kChains = 4;
  const auto times = [&](Lanes word, uint32_t factor)
                         REEL_VECTOR_LAMBDA { return hn::MulEven(hn::BitCast(narrow, word), hn::Set(narrow, factor)); };
  const auto join = [&](Lanes low, Lanes high) REEL_VECTOR_LAMBDA {
    return hn::BitCast(wide, hn::OddEven(hn::BitCast(narrow, hn::ShiftLeft<32>(high)), hn::BitCast(narrow, low)));
  };
  const Lanes steps = hn::Iota(wide, 0);
  for (int64_t start = 0; start < kPhiloxBlocks; start += kChains * kLanes) {
    std::array<std::array<Lanes, 4>, kChains> chains;
    for (int64_t i = 0; i < kChains; ++i) {
      const Lanes block = hn::Add(steps, hn::Set(wide, first + start + i * kLanes));
      chains[i] = {block, hn::ShiftRight<32>(block), hn::Set(wide, draw.number), hn::Set(wide, draw.number >> 32)};
    }
    for (uint32_t round = 0; round < philox::kRounds; ++round) {
      const std::array<uint32_t, 2> key = philox::round_key(draw, round);
      for (auto& words : chains) {
        const Lanes one = times(words[0], philox::kFirstMultiplier);
        const Lanes other = times(words[2], philox::kSecondMultiplier);
        words = {hn::Xor(hn::ShiftRight<32>(other), hn::Xor(words[1], hn::Set(wide, key[0]))), other,
                 hn::Xor(hn::ShiftRight<32>(one), hn::Xor(words[3], hn::Set(wide, key[1]))), one};
      }
    }
    for (int64_t i = 0; i < kChains; ++i) {
      hn::StoreInterleaved2(join(chains[i][0], chains[i][1]), join(chains[i][2], chains[i][3]), wide,
                            static_cast<uint64_t*>(out) + 2 * (start + i * kLanes));
    }
  }
#endif
}

}  // namespace reel::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
