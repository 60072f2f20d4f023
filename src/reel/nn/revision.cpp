#include <reel/core/recorder.h>
#include <reel/nn/revision.h>

namespace reel {

void detail::Revision::depend_on() {
  if (recorder == nullptr) return;
  if (!token_) token_ = std::make_shared<char>();
  recorder->depend_on(token_);
}

}  // namespace reel
