// Chooses, for each call of a captured step, between recording it and replaying a recording.
#include <reel/ops/tape.h>
#include <reel/program/replay.h>

#include <algorithm>
#include <mutex>

namespace reel::detail {
namespace {

constexpr const char* kName = "capture";

// A recording is replayed once a second one has agreed with it.
struct Variant {
  std::vector<int64_t> key;
  Recording recording;
  bool is_confirmed;
  std::optional<Replay> replay{};  // Planned when it is first needed.
};

void add_to_key(const Tensor& x, std::vector<int64_t>& key) {
  if (is_passed_as_is(x)) return key.push_back(x.defined() ? -reinterpret_cast<intptr_t>(&x.impl()) : -1);
  const TensorImpl& impl = x.impl();
  if (impl.is_placeholder) Tensor::throw_placeholder(kName);
  if (is_recording && current_node(kName, x) != nullptr) {
    fail<Error>(kName, "an argument is the tracked result of an op, and a replay cannot reach its graph; detach() it");
  }
  key.insert(key.end(), {impl.layout.rank(), static_cast<int64_t>(impl.dtype), impl.device.index()});
  key.insert(key.end(), impl.layout.shape.begin(), impl.layout.shape.end());
  key.insert(key.end(), impl.layout.strides.begin(), impl.layout.strides.end());
  if (impl.device.is_cuda()) key.push_back(misalignment_of(x));
}

// Tells threads apart for good. A GPU's graph reports bad indices to the thread that made it.
int64_t thread_number() {
  static constinit std::atomic<int64_t> count = 0;
  static thread_local const int64_t number = ++count;
  return number;
}

}  // namespace

struct StepCache::State {
  size_t capacity;
  std::recursive_mutex mutex{};
  std::list<Variant> variants{};  // The one used last comes first.
  CaptureStats stats{};

  // Of the present call. They are kept only so that it need not allocate them.
  std::vector<const Tensor*> arguments{};
  std::vector<int64_t> key{};
  std::vector<Tensor> results{};

  std::list<Variant>::iterator find_variant() {
    for (auto variant = variants.begin(); variant != variants.end();) {
      if (variant->key == key && variant->recording.is_outdated()) {
        variant = variants.erase(variant);
      } else if (variant->key == key && variant->recording.applies()) {
        return variant;
      } else {
        ++variant;
      }
    }
    return variants.end();
  }

  void run(StepCall& call) {
    std::list<Variant> found;  // Out of the cache until the call has succeeded, if it is a recording one.
    if (const auto variant = find_variant(); variant != variants.end()) {
      variants.splice(variants.begin(), variants, variant);
      if (variant->is_confirmed && !variant->replay) variant->replay.emplace(variant->recording);
      if (variant->replay && variant->replay->run(arguments, results)) {
        ++stats.replayed;
        return;
      }
      found.splice(found.begin(), variants, variant);
      if (variant->replay) found.clear();
    }
    while (variants.size() >= capacity) variants.pop_back();
    std::list<Variant> made;
    const Recording* const earlier = found.empty() ? nullptr : &found.front().recording;
    made.push_back({key, record_step(call, arguments, earlier, results), earlier != nullptr});
    variants.splice(variants.begin(), made);
    ++stats.recorded;
  }
};

StepCache::StepCache(CaptureOptions options) : state_(new State{options.max_recordings}) {
  if (options.max_recordings == 0) fail<ValueError>(kName, "max_recordings is 0");
}

StepCache::~StepCache() = default;

void StepCache::call(StepCall& call) {
  if (recorder != nullptr) {  // Inside another captured step, this is just a part of that.
    std::vector<const Tensor*> arguments;
    std::vector<int64_t> unused;
    call.describe(arguments, unused);
    std::vector<Tensor> given;
    std::vector<Tensor> results;
    given.reserve(arguments.size());
    for (const Tensor* const argument : arguments) given.push_back(*argument);
    call.run(given, results);
    for (Tensor& result : results) result = result.defined() ? result.detach() : Tensor{};
    return call.take_results(results);
  }
  State& state = *state_;
  const std::lock_guard lock(state.mutex);
  state.arguments.clear();
  state.results.clear();
  state.key = {is_recording, is_recomputing, narrow_dtype ? static_cast<int64_t>(*narrow_dtype) : -1, thread_number()};
  call.describe(state.arguments, state.key);
  for (const Tensor* const argument : state.arguments) add_to_key(*argument, state.key);
  state.run(call);
  call.take_results(state.results);
}

CaptureStats StepCache::stats() const {
  const std::lock_guard lock(state_->mutex);
  return state_->stats;
}

void StepCache::clear() {
  const std::lock_guard lock(state_->mutex);
  state_->variants.clear();
}

}  // namespace reel::detail
