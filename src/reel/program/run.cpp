// Runs a program's statements as the eager ops that they are, on the ordinary tape.
#include <reel/autograd/autocast.h>
#include <reel/autograd/grad_mode.h>
#include <reel/core/scoped.h>
#include <reel/ops/op.h>
#include <reel/program/listing.h>

#include <algorithm>

namespace reel {
namespace {

constexpr const char* kName = "run";

size_t number_of(const Tensor& placeholder) { return Placeholder::of(placeholder).value.value(); }

class Run final : ArgumentVisitor {
 public:
  explicit Run(Listing& listing)
      : listing_(listing), slots_(listing.values().size()), is_needed_(listing.statements().size()) {
    const std::lock_guard lock(listing.mutex());
    sizes_.resize(listing.atom_count());
  }

  std::vector<Tensor> operator()(const std::map<std::string, Tensor>& feeds, const std::vector<Tensor>& fetches) {
    for (size_t i = 0; i < fetches.size(); ++i) need(value_of(fetches[i], i)).uses += 1;
    choose_statements();
    take_feeds(feeds);
    const bool is_tracking = is_recording;
    for (size_t i = 0; i < is_needed_.size(); ++i) {
      if (!is_needed_[i]) continue;
      const Listing::Statement& statement = listing_.statements()[i];
      const GradMode mode(statement.is_recording && (is_tracking || differentiates_));
      const Autocast precision(statement.autocast);
      execute(statement);
    }
    std::vector<Tensor> results;
    results.reserve(fetches.size());
    for (const Tensor& fetch : fetches) {
      const Tensor& result = slots_[number_of(fetch)].tensor;
      results.push_back(is_tracking ? result : result.detach());
    }
    return results;
  }

 private:
  struct Slot {
    Tensor tensor;
    int64_t uses = 0;  // That are still to come.
    bool is_needed = false;
    bool must_be_tracked = false;
    // These two are of the first value on some memory.
    bool is_memory_needed = false;
    bool is_written = false;
  };

  size_t value_of(const Tensor& fetch, size_t position) const {
    if (!fetch.defined()) Tensor::throw_empty(kName);
    if (!fetch.is_placeholder() || Placeholder::of(fetch).trace.get() != &listing_) {
      fail<ValueError>(kName, "fetch {} is not a placeholder of this program", position);
    }
    return number_of(fetch);
  }

  Slot& memory_of(size_t value) { return slots_[listing_.values()[value].memory]; }

  Slot& need(size_t value) {
    memory_of(value).is_memory_needed = true;
    slots_[value].is_needed = true;
    return slots_[value];
  }

  // From the end, since a write matters only to what reads that memory after it.
  void choose_statements() {
    for (size_t i = is_needed_.size(); i-- > 0;) {
      const Listing::Statement& statement = listing_.statements()[i];
      is_needed_[i] =
          std::ranges::any_of(statement.writes, [&](size_t value) { return memory_of(value).is_memory_needed; }) ||
          std::ranges::any_of(statement.results, [&](auto value) { return value && slots_[*value].is_needed; });
      if (!is_needed_[i]) continue;
      for (const size_t value : statement.writes) memory_of(value).is_written = true;
      for (const size_t value : statement.reads) need(value).uses += 1;
      for (const size_t atom : statement.atoms) need(listing_.origins().at(atom).value);
      if (statement.effect != Effect::differentiate) continue;
      differentiates_ = true;
      for (const size_t value : std::span(statement.reads).subspan(1)) slots_[value].must_be_tracked = true;
    }
  }

  void take_feeds(const std::map<std::string, Tensor>& feeds) {
    const std::string* on_gpu = nullptr;
    for (const auto& [name, feed] : feeds) {
      const auto input = listing_.inputs().find(name);
      if (input == listing_.inputs().end())
        fail<ValueError>(kName, "there is no input called \"{}\"; {}", name, input_names());
      check_feed(name, feed, listing_.values()[input->second]);
      if (feed.device().is_cuda()) on_gpu = &name;
    }
    if (on_gpu != nullptr) device_ = feeds.at(*on_gpu).device();
    for (const auto& [name, value] : listing_.inputs()) {
      const auto feed = feeds.find(name);
      if (feed == feeds.end()) {
        if (slots_[value].is_needed) fail<ValueError>(kName, "the input \"{}\" is needed, but has no feed", name);
        continue;
      }
      if (feed->second.device() != device_ && feed->second.dim() > 0) {
        fail<ValueError>(kName, "the feed \"{}\" is on {}, but \"{}\" is on {}; move one with to()", name,
                         to_string(feed->second.device()), *on_gpu, to_string(device_));
      }
      learn_sizes(value, feed->second.shape());
    }
    check_constraints();
    const GradMode mode(is_recording || differentiates_);
    for (const auto& [name, feed] : feeds) store(listing_.inputs().at(name), feed.to(device_));
  }

  std::string input_names() const {
    std::string names;
    for (const auto& [name, value] : listing_.inputs()) names += (names.empty() ? "" : ", ") + listing_.name_of(value);
    return names.empty() ? "the program has none" : "the inputs are " + names;
  }

  static void check_feed(const std::string& name, const Tensor& feed, const Listing::Value& spec) {
    if (!feed.defined() || feed.is_placeholder()) fail<ValueError>(kName, "the feed \"{}\" holds no value", name);
    if (feed.dtype() != spec.dtype) {
      fail<TypeError>(kName, "the feed \"{}\" is {}, but the input is {}", name, name_of(feed.dtype()),
                      name_of(spec.dtype));
    }
    bool fits = feed.dim() == spec.shape.rank();
    for (int axis = 0; fits && axis < feed.dim(); ++axis)
      fits = spec.shape[axis] < 0 || spec.shape[axis] == feed.size(axis);
    if (!fits) {
      fail<ValueError>(kName, "the feed \"{}\" has shape {}, but the input has {}", name, to_string(feed.shape()),
                       to_string(spec.shape));
    }
  }

  // True if the value is where some symbol comes from.
  bool learn_sizes(size_t value, const Shape& shape) {
    bool has_learnt = false;
    for (const auto& [atom, origin] : listing_.origins()) {
      if (origin.value != value) continue;
      sizes_[atom] = shape[origin.axis];
      has_learnt = true;
    }
    return has_learnt;
  }

  void check_constraints() const {
    const std::lock_guard lock(listing_.mutex());
    for (const auto& [op, left, right, solved] : listing_.constraints()) {
      const std::optional<int64_t> a = listing_.evaluate(left, sizes_);
      const std::optional<int64_t> b = listing_.evaluate(right, sizes_);
      if (!a || !b || a == b) continue;
      std::vector<size_t> atoms;
      listing_.collect_atoms(left, atoms);
      listing_.collect_atoms(right, atoms);
      std::string found;
      for (const size_t atom : atoms) {
        const auto [value, axis] = listing_.origins().at(atom);
        found += fmt::format("{}{} is {} (axis {} of {})", found.empty() ? "" : " and ", listing_.atom_name(atom),
                             sizes_[atom].value_or(0), axis, listing_.name_of(value));
      }
      fail<ValueError>(kName, "{} needs {} = {}, but {}", op, listing_.text_of(left), listing_.text_of(right), found);
    }
  }

  void store(size_t value, Tensor tensor) {
    Slot& slot = slots_[value];
    if (slot.uses == 0) return;
    const bool is_foreign = listing_.values()[value].source == Listing::Source::feed;
    const bool becomes_leaf = slot.must_be_tracked && !tensor.requires_grad();
    if (becomes_leaf) {
      tensor = tensor.detach().requires_grad_();
    } else if (slot.must_be_tracked && is_foreign) {
      // Two inputs may be fed one tensor, and each has its own gradient.
      tensor = tensor.clone();
    }
    const GradMode mode(is_recording || becomes_leaf);
    slot.tensor = (is_foreign || becomes_leaf) && slot.is_written ? tensor.clone() : std::move(tensor);
  }

  void execute(const Listing::Statement& statement) {
    for (const auto& [storage, version] : statement.ancestors) {
      if (storage->version() == version) continue;
      fail<Error>(statement.op,
                  "an argument was computed from a parameter while the program was built, and that "
                  "parameter has changed since; compute it from program.read(parameter)");
    }
    moves_constants_ = !statement.updates_outside && statement.effect != Effect::differentiate;
    statement_device_ = statement.reads.empty() ? device_ : slots_[statement.reads[0]].tensor.device();
    results_.clear();
    statement.call->visit(*this, &results_);
    for (size_t i = 0; i < statement.results.size(); ++i) {
      const std::optional<size_t> value = statement.results[i];
      if (!value) continue;
      if (learn_sizes(*value, results_.at(i).shape())) check_constraints();
      store(*value, std::move(results_[i]));
    }
  }

  // The last use of a value takes it, so that its memory is freed or reused at once.
  void tensor(Tensor& x) override {
    if (x.is_placeholder()) {
      Slot& slot = slots_[number_of(x)];
      x = --slot.uses == 0 ? std::move(slot.tensor) : Tensor(slot.tensor);
    } else if (moves_constants_ && x.device() != statement_device_) {
      x = x.to(statement_device_);
    }
  }

  void integer(int64_t& value) override {
    if (sizes::Solver::find(value) == nullptr) return;
    const std::lock_guard lock(listing_.mutex());
    value = listing_.evaluate(value, sizes_).value();
  }

  // A placeholder says that it is on the CPU, and what is made for that device follows the feeds.
  void device(Device& value) override {
    if (value.is_cpu()) value = statement_device_;
  }

  Listing& listing_;
  std::vector<Slot> slots_;
  std::vector<bool> is_needed_;  // By statement.
  Symbols::Values sizes_;
  std::vector<Tensor> results_;
  Device device_, statement_device_;
  bool differentiates_ = false;
  bool moves_constants_ = false;
};

}  // namespace

std::vector<Tensor> run_listing(Listing& listing, const std::map<std::string, Tensor>& feeds,
                                const std::vector<Tensor>& fetches) {
  const Scoped running(running_listing, &listing);
  return Run(listing)(feeds, fetches);
}

}  // namespace reel
