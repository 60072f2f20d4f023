#include <reel/core/fail.h>
#include <reel/core/recorder.h>
#include <reel/nn/sequential.h>

namespace reel::nn {

Sequential::Sequential(std::initializer_list<Step> steps) : Sequential() {
  for (const Step& step : steps) push_back(step);
}

void Sequential::push_back(const Step& step) {
  if (!step.run_) fail<ValueError>("Sequential", "step {} is an empty function", size());
  const Module function("function");  // Holds the number, and prints.
  add_child(std::to_string(size()), step.module_ ? *step.module_ : function);
  steps_->push_back(step);
}

Module* Sequential::module_at(int64_t position) const {
  if (position < -size() || position >= size()) {
    fail<IndexError>("Sequential", "index {} is out of range for {} steps", position, size());
  }
  return steps_->begin()[position < 0 ? position + size() : position].module_.get();
}

void Sequential::throw_other_type(int64_t position) const {
  const Module* const module = module_at(position);
  fail<TypeError>("Sequential", "step {} is {}, not a module of the type asked for", position,
                  module != nullptr ? to_string(*module) : "a function");
}

Tensor Sequential::forward(Tensor x) const {
  if (recorder != nullptr && recorder->is_first_use(steps_.get())) {
    recorder->depend_on(steps_);
    recorder->assume([steps = steps_.get(), count = steps_->size()] { return steps->size() == count; });
  }
  for (const Step& step : *steps_) x = step.run_(std::move(x));
  return x;
}

}  // namespace reel::nn
