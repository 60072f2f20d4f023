// The function's ops go on the tape as always, but each tensor that they save goes into a slot, which is emptied when
// the function returns. The first rule to find its slot empty has the function run again, which fills all that remain.
#include <reel/autograd/autocast.h>
#include <reel/autograd/grad_mode.h>
#include <reel/core/scoped.h>
#include <reel/ops/draw.h>
#include <reel/ops/recompute.h>
#include <reel/ops/tape.h>

#include <algorithm>
#include <unordered_set>

namespace reel {
namespace {

constexpr const char* kName = "recompute";

// Memory that must not change between the runs.
struct Dependency {
  Ref<Storage> storage;
  uint64_t version;
  Shape shape;

  explicit Dependency(const Tensor& x)
      : storage(Ref<Storage>::share(x.impl().storage)), version(storage->version()), shape(x.shape()) {}
  bool has_changed() const { return storage->version() != version; }
};

// Finds the tensors that ops read and no op made, such as a module's parameters.
class Reads final : public Observer {
 public:
  void enter(const char* /*name*/, Phase /*phase*/) noexcept override {}
  void leave(Device /*device*/) noexcept override {}
  void read(const Tensor& input) override {
    if (known_.insert(input.impl().storage).second) found_.emplace_back(input);
  }
  void made(const Tensor& result) override { known_.insert(result.impl().storage); }

  std::vector<Dependency> take() { return std::move(found_); }

 private:
  std::unordered_set<const Storage*> known_;
  std::vector<Dependency> found_;
};

class Slot;

class Rerun final : public Object, Depository {
 public:
  void depend_on(const Tensor& argument) { dependencies_.emplace_back(argument); }
  void run_first(const std::function<void()>& now, std::function<void()> again);

 private:
  friend class Slot;

  struct Entry {
    Slot* slot;  // Null once its node has let go of it.
    Shape shape;
    DType dtype;
  };

  Ref<Deposit> take(const Tensor& tensor) override;
  bool mode(bool is_training) override;
  void fill_slots();
  void check_dependencies(const char* when) const;
  [[noreturn]] static void throw_different();

  std::recursive_mutex mutex_;
  std::vector<Entry> entries_;
  std::function<void()> again_;   // Empty while the slots are full.
  std::optional<size_t> filled_;  // During the second run.
  std::vector<Dependency> dependencies_;
  std::vector<Dependency> updated_;  // By the first run.
  std::vector<Draw> draws_;
  std::vector<bool> modes_;
  size_t modes_taken_ = 0;
  Depository* outer_ = depository;  // Valid during the first run.
  std::optional<DType> autocast_ = autocast_dtype();
};

class Slot final : public Deposit {
 public:
  Slot(Rerun& rerun, const Tensor& tensor)
      : rerun_(Ref<Rerun>::share(&rerun)), place_(rerun.entries_.size() - 1), node_(tensor.impl().tracking.node) {
    fill(tensor);
  }
  ~Slot() override {
    const std::lock_guard lock(rerun_->mutex_);
    rerun_->entries_[place_].slot = nullptr;
  }

  void fill(const Tensor& tensor) { value_.keep(tensor, node_); }
  void empty() { value_ = {}; }

  const Tensor& get(const Node& owner) override {
    rerun_->fill_slots();
    return value_.get(owner);
  }

 private:
  Ref<Rerun> rerun_;
  size_t place_;
  Ref<Object> node_;  // Of the first run, whose graph a higher derivative goes through.
  SavedTensor value_;
};

Ref<Deposit> Rerun::take(const Tensor& tensor) {
  if (!filled_) {
    entries_.push_back({nullptr, tensor.shape(), tensor.dtype()});
    Ref<Slot> slot = make_ref<Slot>(*this, tensor);
    entries_.back().slot = slot.get();
    return slot;
  }
  if (*filled_ == entries_.size()) throw_different();
  const Entry& entry = entries_[(*filled_)++];
  if (entry.shape != tensor.shape() || entry.dtype != tensor.dtype()) throw_different();
  if (entry.slot != nullptr) entry.slot->fill(tensor);
  return {};
}

bool Rerun::mode(bool is_training) {
  if (!filled_) return modes_.emplace_back(outer_ != nullptr ? outer_->mode(is_training) : is_training);
  if (modes_taken_ == modes_.size()) throw_different();
  return modes_[modes_taken_++];
}

void Rerun::run_first(const std::function<void()>& now, std::function<void()> again) {
  std::vector<Dependency> read;
  {
    const Scoped collecting(depository, this);
    const DrawLog log(draws_);
    Reads reads;
    now();
    read = reads.take();
  }
  check_dependencies("by the function");
  for (const Entry& entry : entries_) {
    if (entry.slot != nullptr) entry.slot->empty();
  }
  for (Dependency& dependency : read) {
    if (dependency.storage->is_unique()) continue;  // A temporary.
    (dependency.has_changed() ? updated_ : dependencies_).push_back(std::move(dependency));
  }
  again_ = std::move(again);
}

void Rerun::fill_slots() {
  const std::lock_guard lock(mutex_);
  if (!again_) return;
  check_dependencies("after it ran");
  {
    const Device device;
    const Observed observed(kName, Phase::section, device);
    const GradMode mode(true);
    const Autocast as_before(autocast_);
    const Scoped recomputing(is_recomputing, true);
    const Scoped collecting(depository, this);
    const Scoped counting(filled_, 0);
    std::vector<Draw> draws = draws_;
    const DrawLog log(draws);
    modes_taken_ = 0;
    for (Dependency& dependency : updated_) dependency.version = dependency.storage->version();
    again_();
    // Batch norm leaves its statistics alone this time. Any other update would have changed what the function reads.
    if (const auto twice = std::ranges::find_if(updated_, &Dependency::has_changed); twice != updated_.end()) {
      fail<Error>(kName,
                  "the function writes to an outside tensor of shape {}, and has now done so twice; update it "
                  "outside the function",
                  to_string(twice->shape));
    }
    if (filled_ != entries_.size() || draws.size() != draws_.size()) throw_different();
  }
  again_ = nullptr;
  dependencies_.clear();
  updated_.clear();
}

void Rerun::check_dependencies(const char* when) const {
  for (const Dependency& dependency : dependencies_) {
    if (!dependency.has_changed()) continue;
    fail<Error>(
        kName,
        "a tensor of shape {} that the function reads was modified in place {}; write to a clone, or after backward",
        to_string(dependency.shape), when);
  }
}

void Rerun::throw_different() {
  fail<Error>(kName, "the function ran other ops the second time; it must depend only on its arguments");
}

}  // namespace

detail::FirstRun::FirstRun() : rerun_(make_ref<Rerun>()) {}

// Not the handle itself: a later write would give that a node that leads back here.
Tensor detail::FirstRun::keep_tensor(const Tensor& x) {
  if (!x.defined() || !is_recording) return {};
  static_cast<Rerun&>(*rerun_).depend_on(x);
  Tensor alias = make_alias(x);
  alias.impl().tracking.node = Ref<Node>::share(current_node(kName, x));
  alias.impl().tracking.from_tracked = x.impl().tracking.from_tracked;
  return alias;
}

void detail::FirstRun::run(const std::function<void()>& now, std::function<void()> again) {
  if (!is_recording) return now();
  static_cast<Rerun&>(*rerun_).run_first(now, std::move(again));
}

}  // namespace reel
