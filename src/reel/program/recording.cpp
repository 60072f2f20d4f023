#include <reel/core/scoped.h>
#include <reel/ops/draw.h>
#include <reel/ops/tape.h>
#include <reel/ops/transfer.h>
#include <reel/program/recording.h>

#include <algorithm>
#include <map>
#include <set>

namespace reel {
namespace {

using Kind = Recording::Memory::Kind;

bool is_empty(Sink& sink) {
  const Scoped unrecorded(recorder, nullptr);
  return sink.with_total([](const Gradient& total) { return total.empty(); });
}

// Hears of everything that a step does while it runs as usual.
class Listener final : public Recorder, Observer {
 public:
  explicit Listener(const Recording* earlier) : earlier_(earlier) {}

  Recording record(detail::StepCall& call, std::span<const Tensor* const> arguments, std::vector<Tensor>& results) {
    const Scoped recording(recorder, this);
    const Scoped capturing(detail::is_capturing, true);
    const Scoped saving_as_usual(depository, nullptr);
    const DrawLog log(draws_);
    run_on_copies(call, arguments, results);
    for (Tensor& result : results) add_result(result);
    add_entry({"the end of the step"});
    if (earlier_ != nullptr && !std::ranges::equal(earlier_->results, made_.results, [](const auto& a, const auto& b) {
          return a.memory == b.memory && a.dtype == b.dtype && a.layout.shape == b.layout.shape &&
                 a.layout.strides == b.layout.strides;
        })) {
      throw_different("the end of the step", "returns other tensors");
    }
    finish();
    return std::move(made_);
  }

  void launching(Device device, std::unique_ptr<KernelCall> call) override {
    use_device(device);
    Recording::Entry entry{op_name(), std::move(call)};
    if (const KernelCall& kept = *entry.call; refresh_ && typeid(kept) == *varied_type_)
      entry.refresh = std::exchange(refresh_, {});
    const size_t known_memories = made_.memories.size();
    for (const void* const slot : entry.call->pointers) {
      char* address = nullptr;
      std::memcpy(&address, slot, sizeof(address));
      entry.pointers.push_back(trace_back(address));
    }
    note_writes_before(entry, known_memories);
    for (const Draw* const draw : entry.call->draws) {
      const auto found = std::find_if(draws_.rbegin(), draws_.rend(), [&](Draw taken) {
        return taken.seed == draw->seed && taken.number == draw->number;
      });
      if (found == draws_.rend()) refuse("uses random numbers that were drawn before the step");
      entry.draws.push_back(draws_.rend() - found - 1);
    }
    add_entry(std::move(entry));
  }

  Ref<Object> allocated(Device /*device*/, void* data, int64_t bytes) override {
    auto* const start = static_cast<char*>(data);
    born_.erase(born_.lower_bound(start), born_.lower_bound(start + std::max<int64_t>(bytes, 1)));
    return born_.emplace(start, Block{bytes, make_ref<Object>(), op_name()}).first->second.token;
  }

  // The values are kept on the device, and copied from there in each replay.
  void uploaded(Device device, void* to, const void* from, int64_t bytes) override {
    const Scoped unrecorded(recorder, nullptr);
    const Ref<Storage> values = Storage::allocate(device, bytes);
    upload(device, values->data(), from, bytes);
    outside_.emplace(values->data(), Outside{values, std::nullopt});
    CopyCall copy{{to, uint8}, {values->data(), uint8}, {}, false};
    copy.loop.add_outer(bytes, {1, 1});
    auto call = std::make_unique<KeptCall<CopyCall>>(copy);
    const size_t end = call->words.size();
    call->words.resize(end + (bytes + 7) / 8);
    std::memcpy(&call->words[end], from, bytes);
    launching(device, std::move(call));
  }

  void using_tensor(const Tensor& x) override {
    if (x.is_placeholder()) return;
    use_device(x.device());
    Storage& storage = *x.impl().storage;
    if (is_born_here(storage)) return;
    const auto [begin, end] = outside_.equal_range(storage.data());
    if (std::none_of(begin, end, [&](const auto& entry) { return entry.second.storage.get() == &storage; })) {
      outside_.emplace(storage.data(), Outside{Ref<Storage>::share(&storage), storage.version()});
    }
    using_variable(x);
    if (x.impl().base) watch_on(Tensor(Ref<TensorImpl>::share(x.impl().base.get())));
  }

  void using_variable(const Tensor& variable) override { watch_on(variable).add_variable(&variable); }

  void using_sink(Object& object, bool is_dropped) override {
    auto& sink = static_cast<Sink&>(object);
    if (is_first_use(&sink)) {
      if (!is_dropped && !is_empty(sink))
        refuse(
            "uses a gradient from before the step; inside the step, call zero_grad on every leaf that backward "
            "reaches, those of other models too");
      made_.leaves.push_back({Ref<Sink>::share(&sink), !is_dropped});
    }
  }

  bool is_first_use(const void* state) override { return used_.insert(state).second; }

  void assume(std::function<bool()> condition) override { made_.assumptions.push_back(std::move(condition)); }

  void depend_on(std::weak_ptr<const void> object) override { made_.dependencies.push_back(std::move(object)); }

  void vary(const std::type_info& type, std::function<void(KernelCall&)> refresh) override {
    varied_type_ = &type;
    refresh_ = std::move(refresh);
  }

  void perform(const char* name, std::function<void()> action) override {
    add_entry({.op = name, .action = action});
    const Scoped unrecorded(recorder, nullptr);
    action();
  }

  void refuse(const char* does) override { fail<Error>("capture", "{} {}", op_name(), does); }

 private:
  // Memory that the step has allocated. It is alive while its storage holds the token too.
  struct Block {
    int64_t bytes;
    Ref<Object> token;
    std::string op;
    std::optional<size_t> memory{};
  };
  struct Outside {
    Ref<Storage> storage;
    std::optional<uint64_t> version;  // Nothing for values from the host.
    std::optional<size_t> memory{};

    bool is_written() const { return version && storage->version() != version; }
  };

  struct Scope {
    const char* name;
    Phase phase;
  };

  void enter(const char* name, Phase phase) noexcept override { scopes_.push_back({name, phase}); }
  void leave(Device /*device*/) noexcept override { scopes_.pop_back(); }

  void read(const Tensor& input) override {
    if (recorder == this) using_tensor(input);
  }

  Watch& watch_on(const Tensor& x) {
    Recording::Outsider*& outsider = outsiders_[&x.impl()];
    if (outsider == nullptr) outsider = &made_.outsiders.emplace_back(x);
    return outsider->watch;
  }

  // The op that the program called.
  std::string op_name() const {
    const auto outermost =
        std::ranges::find_if(scopes_, [](const Scope& scope) { return scope.phase != Phase::section; });
    if (outermost == scopes_.end()) return "the step";
    return fmt::format("{}{}", outermost->phase == Phase::backward ? "the gradient of " : "", outermost->name);
  }

  void use_device(Device device) {
    if (!std::exchange(has_device_, true)) made_.device = device;
    if (device == made_.device) return;
    refuse(fmt::format("uses {} in a step on {}; put every tensor of a step on one device, 0-D ones too",
                       to_string(device), to_string(made_.device))
               .c_str());
  }

  bool is_born_here(const Storage& storage) const {
    const auto found = born_.find(storage.data());
    return found != born_.end() && found->second.token.get() == storage.lender();
  }

  std::map<const char*, Block>::iterator find_born(const char* address) {
    auto found = born_.upper_bound(address);
    if (found == born_.begin()) return born_.end();
    const auto& [start, block] = *--found;
    return !block.token->is_unique() && (address == start || address < start + block.bytes) ? found : born_.end();
  }

  // Borrowed storages may overlap, so the nearest need not be the one.
  std::multimap<const char*, Outside>::iterator find_outside(const char* address) {
    for (auto found = outside_.upper_bound(address); found != outside_.begin();) {
      const auto& [start, outside] = *--found;
      if (address == start || address < start + outside.storage->bytes()) return found;
    }
    return outside_.end();
  }

  Recording::Pointer trace_back(const char* address) {
    const auto pointer = [&](std::optional<size_t>& number, const Recording::Memory& memory) {
      if (!number) {
        number = made_.memories.size();
        made_.memories.push_back(memory);
      }
      return Recording::Pointer{*number, address - memory.start};
    };
    if (const auto born = find_born(address); born != born_.end()) {
      return pointer(born->second.memory, {Kind::temporary, const_cast<char*>(born->first), born->second.bytes});
    }
    const auto found = find_outside(address);
    if (found == outside_.end()) refuse("uses memory that belongs to none of its inputs");
    const Ref<Storage>& storage = found->second.storage;
    return pointer(found->second.memory, {Kind::outside, storage->data(), storage->bytes(), storage});
  }

  size_t mark_as(const Tensor& x, Kind kind) {
    const size_t memory = trace_back(x.impl().storage->data()).memory;
    made_.memories[memory].kind = kind;
    return memory;
  }

  void add_entry(Recording::Entry entry) {
    // The last entry of a recording is unlike any other, so this one is never past the end of the earlier one.
    if (earlier_ != nullptr) compare(earlier_->entries[made_.entries.size()], entry);
    made_.entries.push_back(std::move(entry));
  }

  void compare(const Recording::Entry& first, const Recording::Entry& second) const {
    if (first.op != second.op || !first.call != !second.call) {
      throw_different(second.op, fmt::format("stands where the first call had {}", first.op));
    }
    if (!second.call) return;
    const KernelCall& a = *first.call;
    const KernelCall& b = *second.call;
    if (typeid(a) != typeid(b) || (a.words != b.words && !second.refresh) || first.draws != second.draws)
      throw_different(second.op, "got another value or size");
    const auto is_same = [&](const Recording::Pointer& x, const Recording::Pointer& y) {
      const Recording::Memory& then = earlier_->memories[x.memory];
      const Recording::Memory& now = made_.memories[y.memory];
      if (x != y || (then.kind == Kind::outside) != (now.kind == Kind::outside)) return false;
      return now.kind != Kind::outside || then.start == now.start || !outside_.find(now.start)->second.version;
    };
    if (!std::ranges::equal(first.pointers, second.pointers, is_same))
      throw_different(second.op, "got another tensor or position");
  }

  [[noreturn]] static void throw_different(const std::string& op, const std::string& how) {
    fail<Error>("capture",
                "in the second call, {} {}; a replay would freeze that, so pass whatever changes to the step as a "
                "tensor argument",
                op, how);
  }

  // Copies make it plain which pointers are the arguments', even if an argument is part of a tensor from outside.
  void run_on_copies(detail::StepCall& call, std::span<const Tensor* const> arguments, std::vector<Tensor>& results) {
    std::vector<Tensor> stand_ins;
    for (const Tensor* const argument : arguments) {
      if (is_passed_as_is(*argument)) {
        made_.arguments.emplace_back();
        // Not the caller's variable, which may be another one next time.
        stand_ins.push_back(argument->defined() ? Tensor(Ref<TensorImpl>::share(&argument->impl())) : Tensor{});
        if (argument->defined()) using_tensor(stand_ins.back());
        continue;
      }
      use_device(argument->device());
      const Tensor copy = allocate_alike(*argument);
      made_.arguments.push_back({mark_as(copy, Kind::argument), copy.impl().data - copy.impl().storage->data(), copy});
      const Scoped unrecorded(recorder, nullptr);
      copy_elements(copy, *argument);
      stand_ins.push_back(make_alias(copy));
    }
    try {
      call.run(stand_ins, results);
    } catch (...) {
      hand_back(arguments);
      throw;
    }
    for (Tensor& result : results) result = result.defined() ? make_alias(result) : Tensor{};
    hand_back(arguments);
  }

  void hand_back(std::span<const Tensor* const> arguments) {
    for (const Recording::Argument& argument : made_.arguments) {
      if (argument.memory) made_.memories[*argument.memory].is_written = argument.copy.impl().storage->version() != 0;
    }
    const Scoped unrecorded(recorder, nullptr);
    made_.check_overlaps(arguments);
    made_.copy_back(arguments);
  }

  // The version may be raised just before a write, so the first call that points at some memory has not yet written it.
  void note_writes_before(const Recording::Entry& entry, size_t known_memories) {
    for (Recording::Argument& argument : made_.arguments) {
      if (!std::ranges::contains(entry.pointers, argument.memory, &Recording::Pointer::memory)) continue;
      for (const auto& [start, outside] : outside_) {
        if (outside.is_written() && outside.memory && *outside.memory < known_memories)
          argument.written_earlier.insert(outside.storage.get());
      }
    }
  }

  // A result is the whole of some memory that nothing else sees.
  void add_result(Tensor& result) {
    if (!result.defined()) return made_.results.push_back({});
    const Storage& storage = *result.impl().storage;
    if (!is_born_here(storage) || !is_unshared(result) || !result.impl().layout.is_dense() ||
        born_.at(storage.data()).bytes != result.numel() * size_of(result.dtype())) {
      result = result.clone();
    }
    use_device(result.device());
    made_.results.push_back({mark_as(result, Kind::result), result.impl().layout, result.dtype()});
  }

  void finish() {
    // What the step made for itself of tensors from outside, such as views, goes; and with it perhaps some leaves.
    while (made_.outsiders.remove_if([](const auto& outsider) { return outsider.watch.impl().is_unique(); }) > 0) {
    }
    std::erase_if(made_.leaves, [](const Recording::Leaf& leaf) { return !leaf.sink->owner().defined(); });
    for (Recording::Leaf& leaf : made_.leaves) {
      leaf.gradient = leaf.sink->with_total([](const Gradient& total) { return total; });
      leaf.gradient.for_each_tensor([&](Tensor& x) {
        x = make_alias(x);
        made_.memories[mark_as(x, Kind::gradient)].storage = Ref<Storage>::share(x.impl().storage);
      });
    }
    for (const auto& [start, block] : born_) {
      if (block.token->is_unique() || (block.memory && made_.memories[*block.memory].kind != Kind::temporary)) continue;
      fail<Error>("capture",
                  "a tensor that {} made outlives the step, and a replay would not make it again; return it, or "
                  "write it with copy_ to a tensor from before the step",
                  block.op);
    }
    for (auto& [start, outside] : outside_) made_.memories[trace_back(start).memory].is_written |= outside.is_written();
    for (Recording::Argument& argument : made_.arguments) {
      if (!argument.memory) continue;
      if (!argument.copy.impl().storage->is_unique()) {
        fail<Error>("capture",
                    "the step keeps one of its arguments, and a replay would not; write it with copy_ to a "
                    "tensor from before the step");
      }
      if (made_.device.is_cpu()) argument.copy = {};
    }
    for (Recording::Outsider& outsider : made_.outsiders) outsider.start();
    made_.draw_count = draws_.size();
  }

  const Recording* earlier_;
  Recording made_;
  bool has_device_ = false;
  std::vector<Scope> scopes_;
  std::vector<Draw> draws_;
  std::map<const char*, Block> born_;
  std::multimap<const char*, Outside> outside_;
  std::map<const TensorImpl*, Recording::Outsider*> outsiders_;
  std::set<const void*> used_;
  const std::type_info* varied_type_ = nullptr;
  std::function<void(KernelCall&)> refresh_;  // For the next call of that type.
};

}  // namespace

void Recording::Outsider::start() {
  watch.start();
  storage_ = watch.impl().storage;
  node_ = watch.impl().tracking.node;
  hooks_ = watch.impl().tracking.hooks;
}

bool Recording::Outsider::has_changed() const {
  const TensorImpl& impl = watch.impl();
  return watch.was_replaced() || impl.storage != storage_ || impl.tracking.node.get() != node_.get() ||
         impl.tracking.hooks.get() != hooks_.get();
}

bool Recording::applies() const {
  return std::ranges::all_of(assumptions, [](const auto& holds) { return holds(); }) &&
         std::ranges::all_of(leaves, [](const Leaf& leaf) { return !leaf.must_be_empty || is_empty(*leaf.sink); });
}

bool Recording::is_outdated() const {
  return std::ranges::any_of(dependencies, &std::weak_ptr<const void>::expired) ||
         std::ranges::any_of(outsiders, &Outsider::has_changed);
}

void Recording::check_overlaps(std::span<const Tensor* const> given) const {
  for (size_t i = 0; i < given.size(); ++i) {
    if (!arguments[i].memory) continue;
    const auto meets = [&](const Storage* other) { return other->meets(*given[i]->impl().storage); };
    bool overlaps = std::ranges::any_of(arguments[i].written_earlier, meets);
    if (memories[*arguments[i].memory].is_written) {
      for (const Memory& memory : memories) overlaps |= memory.kind == Kind::outside && meets(memory.storage.get());
      for (size_t j = 0; j < given.size(); ++j)
        overlaps |= j != i && given[j]->defined() && may_overlap(*given[i], *given[j]);
    }
    if (!overlaps) continue;
    fail<Error>("capture",
                "tensor argument {} shares memory with another tensor of the step, and the step writes to one of "
                "them; pass a clone",
                i);
  }
}

void Recording::copy_back(std::span<const Tensor* const> given) const {
  for (size_t i = 0; i < given.size(); ++i) {
    const Argument& argument = arguments[i];
    if (argument.memory && argument.copy.defined() && memories[*argument.memory].is_written)
      given[i]->copy_(argument.copy);
  }
}

Recording record_step(detail::StepCall& call, std::span<const Tensor* const> arguments, const Recording* earlier,
                      std::vector<Tensor>& results) {
  return Listener(earlier).record(call, arguments, results);
}

}  // namespace reel
