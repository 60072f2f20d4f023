#include <reel/core/backend.h>
#include <reel/cuda/graph.h>
#include <reel/cuda/kernels.h>

#include <algorithm>
#include <functional>

namespace reel::cuda {
namespace {

class CudaBackend final : public Backend {
  template <class Function, class... Arguments>
  auto dispatch(Function function, const Arguments&... arguments) {
    const CurrentDevice current(index_);
    return std::invoke(function, context_, arguments...);
  }

 public:
  explicit CudaBackend(int index) : index_(index), context_(index) {}

  std::string describe() const override { return context_.describe(); }
  CachingAllocator& allocator() override { return context_.allocator(); }

  void upload(void* to, const void* from, int64_t bytes) override { dispatch(&Context::upload, to, from, bytes); }
  void download(void* to, const void* from, int64_t bytes) override { dispatch(&Context::download, to, from, bytes); }
  void wait() override {
    dispatch([](Context& context) {
      const std::lock_guard lock(context.graph_mutex());
      cudaDeviceSynchronize();
    });
  }
  void synchronize() override { dispatch(&Context::synchronize); }
  std::unique_ptr<KernelGraph> make_graph(const std::function<void()>& calls, KernelGraph* sibling) override {
    return dispatch(cuda::make_graph, index_, calls, sibling);
  }

  void run(const CopyCall& call) override { dispatch(copy, call); }
  void run(const FillCall& call) override { dispatch(fill, call); }
  void run(const MapCall& call) override { dispatch(map, call); }
  void run(const RangeCall& call) override { dispatch(range, call); }
  void run(const RandomCall& call) override { dispatch(random, call); }
  void run(const ReduceCall& call) override { dispatch(reduce, call); }
  void run(const ScanCall& call) override { dispatch(scan, call); }
  void run(const MatmulCall& call) override { dispatch(matmul, call); }
  void run(const SoftmaxCall& call) override { dispatch(softmax, call); }
  void run(const SoftmaxGradientCall& call) override { dispatch(softmax_gradient, call); }
  void run(const CrossEntropyCall& call) override { dispatch(cross_entropy, call); }
  void run(const CrossEntropyGradientCall& call) override { dispatch(cross_entropy_gradient, call); }
  void run(const PairLossCall& call) override { dispatch(pair_loss, call); }
  void run(const GatherCall& call) override { dispatch(gather, call); }
  void run(const ScatterCall& call) override { dispatch(scatter, call); }
  void run(const BagCall& call) override { dispatch(sum_bags, call); }
  void run(const RowDotCall& call) override { dispatch(row_dot, call); }
  void run(const CheckIndicesCall& call) override { dispatch(check_indices, call); }
  int64_t run(const CountNonzeroCall& call) override { return dispatch(count_nonzero, call); }
  void run(const WriteNonzeroCall& call) override { dispatch(write_nonzero, call); }
  void run(const CompactCall& call) override { dispatch(compact, call); }
  void run(const SortCall& call) override { dispatch(sort, call); }
  void run(const TopCall& call) override { dispatch(top, call); }
  void run(const SearchCall& call) override { dispatch(search, call); }
  void run(const AttentionCall& call) override { dispatch(attention, call); }
  void run(const AttentionGradientCall& call) override { dispatch(attention_gradient, call); }
  void run(const NormCall& call) override { dispatch(norm, call); }
  void run(const NormGradientCall& call) override { dispatch(norm_gradient, call); }
  void run(const DropoutCall& call) override { dispatch(dropout, call); }
  void run(const ConvolutionCall& call) override { dispatch(convolution, call); }
  void run(const PoolCall& call) override { dispatch(pooling, call); }
  void run(const PoolGradientCall& call) override { dispatch(pooling_gradient, call); }
  void run(const UpdateCall<SgdSettings>& call) override { dispatch(sgd, call); }
  void run(const UpdateCall<AdamSettings>& call) override { dispatch(adam, call); }
  void run(const UpdateCall<AdagradSettings>& call) override { dispatch(adagrad, call); }
  void run(const UpdateCall<RmspropSettings>& call) override { dispatch(rmsprop, call); }
  void run(const SquaresCall& call) override { dispatch(squares, call); }
  void run(const ScaleCall& call) override { dispatch(scale, call); }

 private:
  int index_;
  Context context_;
};

std::string explain(cudaError_t status) {
  int driver = 0;
  cudaDriverGetVersion(&driver);
  if (driver == 0) return "no NVIDIA driver is installed";
  if (status == cudaErrorInsufficientDriver) {
    return "the NVIDIA driver supports CUDA " + std::to_string(driver / 1000) + ", and Reel was built with CUDA " +
           std::to_string(CUDART_VERSION / 1000);
  }
  return status == cudaSuccess || status == cudaErrorNoDevice ? "the driver finds no GPU" : cudaGetErrorString(status);
}

// As CMake writes it: 90 for compute capability 9.0.
int architecture_of(int index) {
  int major = 0;
  int minor = 0;
  cudaDeviceGetAttribute(&major, cudaDevAttrComputeCapabilityMajor, index);
  cudaDeviceGetAttribute(&minor, cudaDevAttrComputeCapabilityMinor, index);
  return 10 * major + minor;
}

// The GPUs before the first that is too old for these kernels.
int count_usable(std::string& why_none) {
  int count = 0;
  if (const cudaError_t status = cudaGetDeviceCount(&count); status != cudaSuccess || count == 0) {
    why_none = explain(status);
    return 0;
  }
  constexpr int kOldest = std::min({__CUDA_ARCH_LIST__}) / 10;
  for (int index = 0; index < count; ++index) {
    if (const int architecture = architecture_of(index); architecture < kOldest) {
      why_none = "the GPU is older than any that Reel was built for (configure with -DCMAKE_CUDA_ARCHITECTURES=" +
                 std::to_string(architecture) + ")";
      return index;
    }
  }
  return count;
}

}  // namespace
}  // namespace reel::cuda

int reel_cuda_device_count(std::string* why_none) { return reel::cuda::count_usable(*why_none); }

reel::Backend* reel_cuda_open(int index) {
  const reel::cuda::CurrentDevice current(index);
  return new reel::cuda::CudaBackend(index);
}
