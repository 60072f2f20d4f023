#include <reel/core/backend.h>
#include <reel/cpu/allocator.h>
#include <reel/cpu/instruction_set.h>
#include <reel/cpu/kernels.h>

#include <cstring>

namespace reel {
namespace {

class CpuBackend final : public Backend {
 public:
  std::string describe() const override { return "CPU with " + cpu::instruction_set(); }
  CachingAllocator& allocator() override { return cpu::allocator(); }

  void upload(void* to, const void* from, int64_t bytes) override { std::memcpy(to, from, bytes); }
  void download(void* to, const void* from, int64_t bytes) override { std::memcpy(to, from, bytes); }
  void wait() override {}
  void synchronize() override {}

  void run(const CopyCall& call) override { cpu::copy(call); }
  void run(const FillCall& call) override { cpu::fill(call); }
  void run(const MapCall& call) override { cpu::map(call); }
  void run(const RangeCall& call) override { cpu::range(call); }
  void run(const RandomCall& call) override { cpu::random(call); }
  void run(const ReduceCall& call) override { cpu::reduce(call); }
  void run(const ScanCall& call) override { cpu::scan(call); }
  void run(const MatmulCall& call) override { cpu::matmul(call); }
  void run(const SoftmaxCall& call) override { cpu::softmax(call); }
  void run(const SoftmaxGradientCall& call) override { cpu::softmax_gradient(call); }
  void run(const CrossEntropyCall& call) override { cpu::cross_entropy(call); }
  void run(const CrossEntropyGradientCall& call) override { cpu::cross_entropy_gradient(call); }
  void run(const PairLossCall& call) override { cpu::pair_loss(call); }
  void run(const GatherCall& call) override { cpu::gather(call); }
  void run(const ScatterCall& call) override { cpu::scatter(call); }
  void run(const BagCall& call) override { cpu::bag(call); }
  void run(const RowDotCall& call) override { cpu::row_dot(call); }
  void run(const CheckIndicesCall& call) override { cpu::check_indices(call); }
  int64_t run(const CountNonzeroCall& call) override { return cpu::count_nonzero(call); }
  void run(const WriteNonzeroCall& call) override { cpu::write_nonzero(call); }
  void run(const CompactCall& call) override { cpu::compact(call); }
  void run(const SortCall& call) override { cpu::sort(call); }
  void run(const TopCall& call) override { cpu::top(call); }
  void run(const SearchCall& call) override { cpu::search(call); }
  void run(const AttentionCall& call) override { cpu::attention(call); }
  void run(const AttentionGradientCall& call) override { cpu::attention_gradient(call); }
  void run(const NormCall& call) override { cpu::norm(call); }
  void run(const NormGradientCall& call) override { cpu::norm_gradient(call); }
  void run(const DropoutCall& call) override { cpu::dropout(call); }
  void run(const ConvolutionCall& call) override { cpu::convolution(call); }
  void run(const PoolCall& call) override { cpu::pooling(call); }
  void run(const PoolGradientCall& call) override { cpu::pooling_gradient(call); }
  void run(const UpdateCall<SgdSettings>& call) override { cpu::sgd(call); }
  void run(const UpdateCall<AdamSettings>& call) override { cpu::adam(call); }
  void run(const UpdateCall<AdagradSettings>& call) override { cpu::adagrad(call); }
  void run(const UpdateCall<RmspropSettings>& call) override { cpu::rmsprop(call); }
  void run(const SquaresCall& call) override { cpu::squares(call); }
  void run(const ScaleCall& call) override { cpu::scale(call); }
};

}  // namespace

Backend& cpu_backend() {
  static auto* const instance = new CpuBackend;
  return *instance;
}

}  // namespace reel
