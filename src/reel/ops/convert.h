// Moves and casts tensors in place, so that every handle follows. Programs use it through `nn::Module::to`.
#pragma once
#include <reel/core/tensor.h>

#include <span>
#include <string>

namespace reel {

/// Moves each of the distinct, named leaves to `device`, and casts the floating ones to `dtype`. A gradient goes along,
/// in the form that it has. If any of this fails, or a tensor that would change has a view, nothing changes.
void convert_in_place(std::span<const std::pair<std::string, Tensor>> tensors, std::optional<Device> device,
                      std::optional<DType> dtype);

}  // namespace reel
