#pragma once
#include <reel/core/backend.h>
#include <reel/cuda/context.h>

namespace reel::cuda {

/// `Backend::make_graph` for GPU `index`.
std::unique_ptr<KernelGraph> make_graph(Context& context, int index, const std::function<void()>& calls,
                                        KernelGraph* sibling);

}  // namespace reel::cuda
