// What a device must supply: memory, and one entry per kernel family.
#pragma once
#include <reel/core/allocator.h>
#include <reel/core/calls.h>
#include <reel/core/device.h>

#include <functional>
#include <memory>
#include <string>

namespace REEL_PUBLIC reel {

/// Kernel calls on fixed memory, prepared to be run again as one by the thread that made it.
class KernelGraph {
 public:
  virtual ~KernelGraph() = default;
  virtual void launch() = 0;
};

/// Any thread may call a back end. One lives from its first use to the end of the process.
class Backend {
 public:
  virtual ~Backend() = default;

  virtual std::string describe() const = 0;
  virtual CachingAllocator& allocator() = 0;

  /// Copies from the host, whose memory may change as soon as this returns.
  virtual void upload(void* to, const void* from, int64_t bytes) = 0;
  /// Copies to the host. Synchronizes.
  virtual void download(void* to, const void* from, int64_t bytes) = 0;
  /// Waits for the queued kernels, those of other libraries too, and leaves any error for a later call.
  virtual void wait() = 0;
  /// Waits for the queued kernels, then throws the bad index that this thread's kernels met first, if any, once.
  virtual void synchronize() = 0;

  /// Takes down, without running them, the calls to `run` that `calls` makes on this thread. Only a GPU does this.
  /// The graph shares its kernels' working memory with `sibling`, if that is not null.
  virtual std::unique_ptr<KernelGraph> make_graph(const std::function<void()>& /*calls*/, KernelGraph* /*sibling*/) {
    return nullptr;
  }

  virtual void run(const CopyCall& call) = 0;
  virtual void run(const FillCall& call) = 0;
  virtual void run(const MapCall& call) = 0;
  virtual void run(const RangeCall& call) = 0;
  virtual void run(const RandomCall& call) = 0;
  virtual void run(const ReduceCall& call) = 0;
  virtual void run(const ScanCall& call) = 0;
  virtual void run(const MatmulCall& call) = 0;
  virtual void run(const SoftmaxCall& call) = 0;
  virtual void run(const SoftmaxGradientCall& call) = 0;
  virtual void run(const CrossEntropyCall& call) = 0;
  virtual void run(const CrossEntropyGradientCall& call) = 0;
  virtual void run(const PairLossCall& call) = 0;
  virtual void run(const GatherCall& call) = 0;
  virtual void run(const ScatterCall& call) = 0;
  virtual void run(const BagCall& call) = 0;
  virtual void run(const RowDotCall& call) = 0;
  virtual void run(const CheckIndicesCall& call) = 0;
  /// Returns the number of nonzero elements. Synchronizes.
  virtual int64_t run(const CountNonzeroCall& call) = 0;
  virtual void run(const WriteNonzeroCall& call) = 0;
  virtual void run(const CompactCall& call) = 0;
  virtual void run(const SortCall& call) = 0;
  virtual void run(const TopCall& call) = 0;
  virtual void run(const SearchCall& call) = 0;
  virtual void run(const AttentionCall& call) = 0;
  virtual void run(const AttentionGradientCall& call) = 0;
  virtual void run(const NormCall& call) = 0;
  virtual void run(const NormGradientCall& call) = 0;
  virtual void run(const DropoutCall& call) = 0;
  virtual void run(const ConvolutionCall& call) = 0;
  virtual void run(const PoolCall& call) = 0;
  virtual void run(const PoolGradientCall& call) = 0;
  virtual void run(const UpdateCall<SgdSettings>& call) = 0;
  virtual void run(const UpdateCall<AdamSettings>& call) = 0;
  virtual void run(const UpdateCall<AdagradSettings>& call) = 0;
  virtual void run(const UpdateCall<RmspropSettings>& call) = 0;
  virtual void run(const SquaresCall& call) = 0;
  virtual void run(const ScaleCall& call) = 0;
};

/// Throws the error for `value`, found at the flat `position` of an index array.
[[noreturn]] void throw_bad_index(const IndexBounds& bounds, int64_t value, int64_t position);

/// Defined by the CPU back end, which also defines `set_num_threads` and `get_num_threads`.
Backend& cpu_backend();

}  // namespace reel

/// The two symbols that the CUDA library exports. The count is 0, and `why_none` says why, if no GPU is usable.
extern "C" {
REEL_PUBLIC int reel_cuda_device_count(std::string* why_none);
/// Starts GPU `index`. Called once per GPU; the back end is never destroyed.
REEL_PUBLIC reel::Backend* reel_cuda_open(int index);
}
