#include <reel/autograd/saved.h>
#include <reel/core/fail.h>

namespace reel {

REEL_THREAD_LOCAL Depository* depository = nullptr;

void SavedTensor::throw_released(const Node& owner) {
  fail<Error>(owner.name(),
              "backward has already run through this op and freed what it saved; "
              "pass .retain_graph = true to the earlier call, or compute the value again");
}

void SavedTensor::throw_changed(const Node& owner) const {
  fail<Error>(owner.name(),
              "a {} tensor of shape {} that was saved for backward has since been modified in place; "
              "write to a clone, or after backward",
              name_of(alias_.dtype()), to_string(alias_.shape()));
}

}  // namespace reel
