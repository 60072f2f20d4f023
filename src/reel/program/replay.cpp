#include <reel/ops/draw.h>
#include <reel/ops/transfer.h>
#include <reel/program/replay.h>

#include <algorithm>
#include <map>

namespace reel {
namespace {

using Kind = Recording::Memory::Kind;

// Hands out the lowest gap that fits, which keeps the memory in use small and warm.
class Gaps {
 public:
  int64_t take(int64_t bytes) {
    // The last gap has no end.
    const auto gap =
        std::ranges::find_if(gaps_, [&](const auto& entry) { return entry.second - entry.first >= bytes; });
    const auto [start, end] = *gap;
    gaps_.erase(gap);
    if (start + bytes < end) gaps_[start + bytes] = end;
    extent_ = std::max(extent_, start + bytes);
    return start;
  }

  void give_back(int64_t start, int64_t bytes) {
    int64_t end = start + bytes;
    if (const auto after = gaps_.extract(end)) end = after.mapped();
    const auto next = gaps_.lower_bound(start);
    const bool joins_before = next != gaps_.begin() && std::prev(next)->second == start;
    gaps_[joins_before ? std::prev(next)->first : start] = end;
  }

  int64_t extent() const { return extent_; }

 private:
  std::map<int64_t, int64_t> gaps_{{0, INT64_MAX}};  // From start to end.
  int64_t extent_ = 0;
};

}  // namespace

Replay::Replay(Recording& recording)
    : recording_(recording),
      backend_(backend_of(recording.device)),
      has_graphs_(recording.device.is_cuda()),
      starts_(recording.memories.size()),
      slots_(recording.memories.size()),
      draws_(recording.draw_count) {
  std::map<const Storage*, uint64_t> references;
  for (Recording::Entry& entry : recording.entries) {
    for (size_t i = 0; i < entry.pointers.size(); ++i) {
      slots_[entry.pointers[i].memory].push_back({entry.call->pointers[i], entry.pointers[i].offset});
    }
    for (size_t i = 0; i < entry.draws.size(); ++i) draws_[entry.draws[i]].push_back(entry.call->draws[i]);
  }
  for (Recording::Leaf& leaf : recording.leaves) {
    leaf.gradient.for_each_tensor([&](const Tensor& x) { ++references[x.impl().storage]; });
  }
  for (const Recording::Memory& memory : recording.memories) {
    if (memory.kind == Kind::outside && memory.is_written) written_.push_back(memory.storage.get());
    if (memory.kind == Kind::gradient) lent_.emplace_back(memory.storage.get(), references[memory.storage.get()] + 1);
  }
  place_temporaries();
  make_stages();
}

// Two blocks share addresses if the last call that uses one comes before the first that uses the other.
void Replay::place_temporaries() {
  const int64_t alignment = has_graphs_ ? 256 : 64;
  const std::vector<Recording::Memory>& memories = recording_.memories;
  const auto room_for = [&](size_t memory) { return (memories[memory].bytes / alignment + 1) * alignment; };
  std::vector<size_t> uses(memories.size());
  for (size_t memory = 0; memory < uses.size(); ++memory) uses[memory] = slots_[memory].size();

  Gaps gaps;
  std::map<size_t, int64_t> offsets;
  for (const Recording::Entry& entry : recording_.entries) {
    for (const auto& [memory, offset] : entry.pointers) {
      const Kind kind = memories[memory].kind;
      const bool is_planned = kind == Kind::temporary || (kind == Kind::result && has_graphs_);
      if (is_planned && !offsets.contains(memory)) offsets[memory] = gaps.take(room_for(memory));
    }
    for (const auto& [memory, offset] : entry.pointers) {
      if (--uses[memory] == 0 && memories[memory].kind == Kind::temporary)
        gaps.give_back(offsets[memory], room_for(memory));
    }
  }
  // Apart from its header, so that it has the allocator's alignment however small it is.
  arena_ = Storage::allocate(recording_.device, std::max<int64_t>(gaps.extent(), pool::kMaxBytes));
  for (const auto& [memory, offset] : offsets) place(memory, arena_->data() + offset);
}

// A graph would freeze a random draw or a learning rate, so such a call is launched by itself between two graphs.
void Replay::make_stages() {
  const std::vector<Recording::Entry>& entries = recording_.entries;
  KernelGraph* sibling = nullptr;
  for (auto entry = entries.begin(); entry != entries.end();) {
    const auto end =
        has_graphs_ ? std::find_if_not(entry, entries.end(), std::mem_fn(&Recording::Entry::is_fixed)) : entry;
    if (end - entry > 1) {
      const auto calls = [&] {
        std::for_each(entry, end, [&](const Recording::Entry& part) { part.call->run(backend_); });
      };
      stages_.push_back({.graph = backend_.make_graph(calls, sibling)});
      sibling = stages_.back().graph.get();
      entry = end;
    } else {
      stages_.push_back({.call = entry->is_fixed() ? entry->call.get() : nullptr, .entry = &*entry});
      ++entry;
    }
  }
}

void Replay::place(size_t memory, char* start) {
  if (std::exchange(starts_[memory], start) == start) return;
  for (const Slot& slot : slots_[memory]) {
    // An argument's copy may begin before its first element, and so this start before the argument's storage.
    const uintptr_t address = reinterpret_cast<uintptr_t>(start) + slot.offset;
    std::memcpy(slot.pointer, &address, sizeof(address));
  }
}

// Kernels read an argument where it lies, unless something is going to write there.
void Replay::take_arguments(std::span<const Tensor* const> arguments) {
  for (size_t i = 0; i < arguments.size(); ++i) {
    auto& [memory, offset, copy, written_earlier] = recording_.arguments[i];
    if (!memory || arguments[i]->numel() == 0) continue;
    const TensorImpl& given = arguments[i]->impl();
    const bool is_copied =
        has_graphs_ || recording_.memories[*memory].is_written ||
        std::ranges::any_of(written_, [&](const Storage* other) { return other->meets(*given.storage); });
    if (is_copied && !copy.defined()) copy = allocate_alike(*arguments[i]);
    if (is_copied) copy_elements(copy, *arguments[i]);
    place(*memory, (is_copied ? copy.impl().data : given.data) - offset);
  }
}

void Replay::run_changing(const Recording::Entry& entry) {
  if (entry.action) entry.action();
  if (entry.refresh) entry.refresh(*entry.call);
  if (entry.call) entry.call->run(backend_);
}

void Replay::run_stages() {
  for (const Stage& stage : stages_) {
    if (stage.call != nullptr) {
      stage.call->run(backend_);
    } else if (stage.graph) {
      stage.graph->launch();
    } else {
      run_changing(*stage.entry);
    }
  }
}

void Replay::publish_gradients() const {
  for (const Recording::Leaf& leaf : recording_.leaves) {
    if (leaf.gradient.empty()) continue;
    Gradient gradient = leaf.gradient;
    gradient.for_each_tensor([](Tensor& x) { x = make_alias(x); });
    leaf.sink->with_total([&](Gradient& total) { std::swap(total, gradient); });
  }
}

bool Replay::run(std::span<const Tensor* const> arguments, std::vector<Tensor>& results) {
  const Observed observed("replay", Phase::forward, recording_.device);
  recording_.check_overlaps(arguments);
  for (const Recording::Leaf& leaf : recording_.leaves) leaf.sink->clear();
  if (std::ranges::any_of(lent_, [](const auto& entry) { return entry.first->count() != entry.second; })) return false;

  take_arguments(arguments);
  for (const auto& [memory, layout, dtype] : recording_.results) {
    results.push_back(memory ? allocate_strided(layout, dtype, recording_.device) : Tensor{});
    if (memory && !has_graphs_) place(*memory, results.back().impl().storage->data());
  }
  for (const std::vector<Draw*>& uses : draws_) {
    const Draw draw = next_draw();
    for (Draw* const use : uses) *use = draw;
  }
  for (Storage* const storage : written_) storage->bump_version();

  try {
    run_stages();
  } catch (...) {
    recording_.copy_back(arguments);
    throw;
  }
  publish_gradients();

  for (size_t i = 0; has_graphs_ && i < results.size(); ++i) {
    const auto& [memory, layout, dtype] = recording_.results[i];
    if (!memory || slots_[*memory].empty()) continue;
    copy_elements(results[i], make_borrowed(starts_[*memory] + layout.offset * size_of(dtype), layout, dtype,
                                            recording_.device, {}));
  }
  recording_.copy_back(arguments);
  for (const Tensor& result : results) {
    if (result.defined()) observed.made(result);
  }
  return true;
}

}  // namespace reel
