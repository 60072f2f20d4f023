#include <reel/autograd/autocast.h>
#include <reel/core/scoped.h>
#include <reel/ops/tape.h>
#include <reel/program/listing.h>

#include <unordered_set>

namespace reel {
namespace {

// The leaves behind a tensor that ops have computed. One that it is merely a view of does not count.
void add_ancestors(const char* op, const Tensor& x, std::vector<Listing::Ancestor>& ancestors) {
  std::vector<Node*> waiting{current_node(op, x)};
  std::unordered_set<const Node*> seen{nullptr};
  while (!waiting.empty()) {
    Node* const node = waiting.back();
    waiting.pop_back();
    if (!seen.insert(node).second) continue;
    for (const Ref<Node>& input : node->inputs()) waiting.push_back(input.get());
    const Tensor leaf = node->inputs().empty() && node->sink() != nullptr ? node->sink()->owner() : Tensor{};
    if (!leaf.defined() || leaf.shares_memory(x)) continue;
    ancestors.push_back({Ref<Storage>::share(leaf.impl().storage), leaf.impl().storage->version()});
  }
}

// Puts a stand-in in the place of each tensor among a statement's arguments, and fills in what it depends on.
class StandIns final : public ArgumentVisitor {
 public:
  struct Entry {
    Tensor stand_in;
    std::optional<size_t> value;  // Nothing for a tensor from outside.
  };

  StandIns(Listing& listing, Listing::Statement& statement) : listing_(listing), statement_(statement) {}

  void tensor(Tensor& x) override {
    std::optional<size_t> value;
    if (x.is_placeholder()) {
      check_own(Placeholder::of(x).trace.get());
      value = Placeholder::of(x).value;
      if (!value) fail<Error>(statement_.op, "the tensor was kept from a shape pass, and stands for no value");
      statement_.reads.push_back(*value);
    } else {
      add_ancestors(statement_.op, x, statement_.ancestors);
    }
    Shape shape = x.shape();
    for (int axis = 0; axis < shape.rank(); ++axis) settle(shape[axis]);
    x = Placeholder::make(listing_, shape, x.dtype());
    entries.push_back({x, value});
  }

  void integer(int64_t& value) override {
    if (!sizes::is_symbol(value)) return;
    check_own(&sizes::Solver::of(value, value));
    listing_.collect_atoms(value, statement_.atoms);
    settle(value);
  }

  std::vector<Entry> entries;

 private:
  void check_own(const sizes::Solver* solver) const {
    if (solver != &listing_) fail<ValueError>(statement_.op, "the arguments belong to two different programs");
  }

  // Only to a number: a size that is tied to another input's must not come to need that feed.
  void settle(int64_t& size) const {
    if (const int64_t resolved = listing_.resolved(size); !sizes::is_symbol(resolved)) size = resolved;
  }

  Listing& listing_;
  Listing::Statement& statement_;
};

class Printer final : public ArgumentVisitor {
 public:
  explicit Printer(const Listing& listing) : listing_(listing) {}

  void tensor(Tensor& x) override {
    if (x.is_placeholder()) return word(listing_.name_of(Placeholder::of(x).value.value()));
    word(fmt::format("<{} {} {}>", x.requires_grad() ? "parameter" : "constant", name_of(x.dtype()),
                     to_string(x.shape())));
  }
  void integer(int64_t& value) override { word(sizes::text(value)); }
  void device(Device& value) override {
    if (!value.is_cpu()) word(to_string(value));
  }
  void number(std::complex<double> value) override {
    word(value.imag() == 0 ? fmt::format("{}", value.real()) : fmt::format("{}{:+}i", value.real(), value.imag()));
  }
  void word(std::string_view part) override {
    if (!is_at_start_) text += ", ";
    text += part;
    is_at_start_ = false;
  }
  void bracket(char which) override {
    const bool opens = which == '[' || which == '{';
    is_at_start_ = is_at_start_ || !opens || text.ends_with("Slice");
    word({&which, 1});
    is_at_start_ = opens;
  }

  std::string text;

 private:
  const Listing& listing_;
  bool is_at_start_ = true;
};

}  // namespace

REEL_THREAD_LOCAL const Listing* running_listing = nullptr;

int64_t Listing::unknown_size(std::optional<int64_t> bound) {
  return bound == 0 ? 0 : make_free(fmt::format("u{}", unknown_symbols_++), bound);
}

Tensor Listing::add_value(Value value) {
  Tensor placeholder = Placeholder::make(*this, value.shape, value.dtype, values_.size());
  for (int axis = 0; axis < value.shape.rank(); ++axis) {
    if (const auto atom = free_atom(value.shape[axis])) origins_.try_emplace(*atom, Origin{values_.size(), axis});
  }
  values_.push_back(std::move(value));
  return placeholder;
}

Tensor Listing::input(const std::string& name, const Shape& shape, DType dtype) {
  current_op_ = "input";
  if (name.empty()) fail<ValueError>("input", "the name is empty");
  if (inputs_.contains(name)) fail<ValueError>("input", "there already is an input called \"{}\"", name);
  for (const int64_t size : shape) {
    if (size < -1 && find(size) != this) {
      fail<ValueError>("input", "the shape {} of \"{}\" has a size that is not -1, a count or a symbol of this program",
                       to_string(shape), name);
    }
  }
  Shape numbers = shape;
  for (int axis = 0; axis < shape.rank(); ++axis) numbers[axis] = std::max<int64_t>(shape[axis], 0);
  sizes::count("input", numbers);
  // A tied size gets an atom of its own too, so that this input can be fed without the other.
  Shape own = shape;
  for (int axis = 0; axis < shape.rank(); ++axis) {
    if (shape[axis] >= 0) continue;
    own[axis] = make_free(fmt::format("s{}", input_symbols_++), std::nullopt);
    if (shape[axis] != -1) unify(shape[axis], own[axis]);
  }
  Tensor placeholder = add_value({own, dtype, values_.size(), Source::feed, name});
  inputs_[name] = values_.size() - 1;
  return placeholder;
}

std::vector<Tensor> Listing::record(const char* op, Ref<Deferred> call, Effect effect) {
  if (is_closed_) fail<Error>(op, "the tensor is a placeholder of a Program that no longer exists");
  if (running_listing == this) {
    fail<Error>(op,
                "a placeholder or a symbol has reached a running program unseen; give it to a Function as an argument "
                "of its own, or take the size from a tensor in forward");
  }
  current_op_ = op;
  const size_t constraint_count = constraints().size();
  try {
    return append({op, std::move(call), effect, is_recording, autocast_dtype()});
  } catch (...) {
    drop_constraints_from(constraint_count);
    throw;
  }
}

std::vector<Tensor> Listing::append(Statement statement) {
  StandIns arguments(*this, statement);
  std::vector<Tensor> results;
  {
    const Scoped inferring(shape_pass, this);
    const Scoped unobserved(innermost_observer, nullptr);
    statement.call->visit(arguments, &results);
  }
  for (const auto& [stand_in, value] : arguments.entries) {
    if (stand_in.impl().storage->version() == 0) continue;
    if (value && values_[values_[*value].memory].source != Source::outside) {
      statement.writes.push_back(*value);
    } else if (results.empty()) {
      fail<Error>(statement.op,
                  "the target is not a placeholder, so it cannot take a value that is not known yet; "
                  "write to program.read(target), and fetch that");
    } else {
      statement.updates_outside = true;
    }
  }
  for (Tensor& result : results) {
    statement.results.push_back(result.defined() ? std::optional(values_.size()) : std::nullopt);
    if (!result.defined()) continue;
    Value value{result.shape(), result.dtype(), values_.size()};
    for (const auto& [stand_in, viewed] : arguments.entries) {
      if (stand_in.impl().storage != result.impl().storage) continue;
      if (viewed) value.memory = values_[*viewed].memory;
      if (!viewed) value.source = statement.effect == Effect::read ? Source::feed : Source::outside;
    }
    result = add_value(std::move(value));
  }
  statements_.push_back(std::move(statement));
  return results;
}

void Listing::close() noexcept {
  is_closed_ = true;
  statements_.clear();
}

std::string Listing::name_of(size_t value) const {
  return values_[value].feed.empty() ? fmt::format("%{}", value) : fmt::format("\"{}\"", values_[value].feed);
}

std::string Listing::text() {
  const std::lock_guard lock(mutex());
  const auto typed = [&](size_t value) {
    return fmt::format("{}: {} {}", name_of(value), reel::name_of(values_[value].dtype),
                       to_string(values_[value].shape));
  };
  std::string lines;
  for (size_t value = 0; value < values_.size(); ++value) {
    if (!values_[value].feed.empty()) lines += fmt::format("input {}\n", typed(value));
  }
  for (const Statement& statement : statements_) {
    std::string results;
    for (const std::optional<size_t> value : statement.results) {
      if (value) results += (results.empty() ? "" : ", ") + typed(*value);
    }
    if (!results.empty()) lines += results + " = ";
    Printer arguments(*this);
    statement.call->visit(arguments, nullptr);
    lines += fmt::format("{}({})", statement.op, arguments.text);
    if (!statement.is_recording) lines += " under NoGrad";
    if (statement.autocast) lines += fmt::format(" under Autocast({})", reel::name_of(*statement.autocast));
    lines += '\n';
  }
  for (const Constraint& constraint : constraints()) {
    lines += fmt::format("{} needs {} = {}\n", constraint.op, text_of(constraint.left), text_of(constraint.right));
  }
  return lines;
}

}  // namespace reel
