// Kernel calls as a CUDA Graph. They are taken down on a stream of their own, so other threads' work stays out.
#include <reel/core/scoped.h>
#include <reel/cuda/graph.h>
#include <reel/cuda/launch.h>

namespace reel::cuda {
namespace {

// The working memory of a graph's kernels. It reuses a block among them, and gives none back before its own end.
class GraphScratch final : public CachingAllocator {
 public:
  GraphScratch(CachingAllocator& source, int index) : CachingAllocator(Device::cuda(index)), source_(source) {}

 private:
  void* acquire(int64_t bytes) noexcept override {
    try {
      return blocks_.emplace_back(source_, bytes).data();
    } catch (const std::exception&) {
      return nullptr;
    }
  }
  void release(Block /*block*/) noexcept override {}

  CachingAllocator& source_;
  std::vector<Scratch<std::byte>> blocks_;
};

// A call has the same number in each launch of its graph, so a later launch would take the record for its own.
__global__ void seal_kernel(BadIndexRecord* record) {
  if (record->pending()) record->call = ~BadIndexRecord::Word{0};
}

template <class Handle>
using Owned = std::unique_ptr<std::remove_pointer_t<Handle>, cudaError_t (*)(Handle)>;

class Graph final : public KernelGraph {
 public:
  Graph(Context& context, int index, const std::function<void()>& calls, const Graph* sibling)
      : context_(context),
        index_(index),
        scratch_(sibling != nullptr ? sibling->scratch_ : std::make_shared<GraphScratch>(context.allocator(), index)) {
    cudaGraphExec_t ready = nullptr;
    check(cudaGraphInstantiate(&ready, take_down(calls).get(), 0), "prepare a graph");
    ready_.reset(ready);
  }

  void launch() override {
    const CurrentDevice current(index_);
    if (checks_indices_) context_.arm();
    check(cudaGraphLaunch(ready_.get(), context_.stream()), "launch a graph");
  }

 private:
  Owned<cudaGraph_t> take_down(const std::function<void()>& calls) {
    const std::lock_guard lock(context_.graph_mutex());
    Diversion diversion{context_.graph_stream(), scratch_.get()};
    const Scoped diverted(Diversion::current, &diversion);
    // Relaxed, so that this thread and others may allocate meanwhile.
    check(cudaStreamBeginCapture(diversion.stream, cudaStreamCaptureModeRelaxed), "begin a graph");
    cudaGraph_t graph = nullptr;
    try {
      calls();
      checks_indices_ = diversion.checks_indices;
      if (checks_indices_) cuda::launch(context_, seal_kernel, {1, 1}, context_.arm());
    } catch (...) {
      if (cudaStreamEndCapture(diversion.stream, &graph) == cudaSuccess) cudaGraphDestroy(graph);
      cudaGetLastError();
      throw;
    }
    check(cudaStreamEndCapture(diversion.stream, &graph), "end a graph");
    return {graph, cudaGraphDestroy};
  }

  Context& context_;
  int index_;
  std::shared_ptr<GraphScratch> scratch_;
  Owned<cudaGraphExec_t> ready_{nullptr, cudaGraphExecDestroy};
  bool checks_indices_ = false;
};

}  // namespace

std::unique_ptr<KernelGraph> make_graph(Context& context, int index, const std::function<void()>& calls,
                                        KernelGraph* sibling) {
  return std::make_unique<Graph>(context, index, calls, static_cast<const Graph*>(sibling));
}

}  // namespace reel::cuda
