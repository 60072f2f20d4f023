#include <reel/autograd/autocast.h>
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

// Fills in what a statement depends on.
class Dependencies final : public ArgumentVisitor {
 public:
  Dependencies(const Listing& listing, Listing::Statement& statement) : listing_(listing), statement_(statement) {}

  void tensor(Tensor& x) override {
    const bool is_target = std::exchange(is_first_, false) && statement_.effect == Effect::write;
    if (x.is_placeholder()) {
      check_own(Placeholder::of(x).trace.get());
      return statement_.reads.push_back(Placeholder::of(x).value);
    }
    if (is_target) {
      fail<Error>(statement_.op,
                  "the target is not a placeholder, so it cannot take a value that is not known yet; "
                  "write to program.read(target)");
    }
    add_ancestors(statement_.op, x, statement_.ancestors);
  }

  void integer(int64_t& value) override {
    const sizes::Solver* const solver = sizes::Solver::find(value);
    if (solver == nullptr) return;
    check_own(solver);
    listing_.collect_atoms(value, statement_.atoms);
  }

 private:
  void check_own(const sizes::Solver* solver) const {
    if (solver != &listing_) fail<ValueError>(statement_.op, "the arguments belong to two different programs");
  }

  const Listing& listing_;
  Listing::Statement& statement_;
  bool is_first_ = true;
};

class Printer final : public ArgumentVisitor {
 public:
  explicit Printer(const Listing& listing) : listing_(listing) {}

  void tensor(Tensor& x) override {
    if (x.is_placeholder()) return word(listing_.name_of(Placeholder::of(x).value));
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

Trace::Mark Listing::begin(const char* op) {
  if (is_closed_) fail<Error>(op, "the tensor is a placeholder of a Program that no longer exists");
  current_op_ = op;
  return {statements_.size(), constraints().size()};
}

// The values of dropped statements keep their numbers, and no placeholder for them is left.
void Listing::roll_back(Mark mark) noexcept {
  while (statements_.size() > mark.statements) statements_.pop_back();
  drop_constraints_from(mark.constraints);
}

int64_t Listing::unknown_size(std::optional<int64_t> bound) {
  return bound == 0 ? 0 : make_free(fmt::format("u{}", unknown_symbols_++), bound);
}

Tensor Listing::add_value(Value value) {
  Tensor placeholder = Placeholder::make(*this, values_.size(), value.spec);
  for (int axis = 0; axis < value.spec.shape.rank(); ++axis) {
    if (const auto atom = free_atom(value.spec.shape[axis])) origins_.try_emplace(*atom, Origin{values_.size(), axis});
  }
  values_.push_back(std::move(value));
  return placeholder;
}

Tensor Listing::input(const std::string& name, const Shape& shape, DType dtype) {
  const Deferral all_or_nothing(*this, "input");
  if (name.empty()) fail<ValueError>("input", "the name is empty");
  if (inputs_.contains(name)) fail<ValueError>("input", "there already is an input called \"{}\"", name);
  for (const int64_t size : shape) {
    if (size < -1 && find(size) != this) {
      fail<ValueError>("input", "the shape {} of \"{}\" has a size that is not -1, a count or a symbol of this program",
                       to_string(shape), name);
    }
  }
  // A tied size gets an atom of its own too, so that this input can be fed without the other.
  Shape own = shape;
  for (int axis = 0; axis < shape.rank(); ++axis) {
    if (shape[axis] >= 0) continue;
    own[axis] = make_free(fmt::format("s{}", input_symbols_++), std::nullopt);
    if (shape[axis] != -1) unify(shape[axis], own[axis]);
  }
  Tensor placeholder = add_value({{own, dtype, Device::cpu()}, values_.size(), name});
  inputs_[name] = values_.size() - 1;
  return placeholder;
}

std::vector<Tensor> Listing::append(const char* op, Ref<Deferred> call, std::span<const Spec> results, Effect effect) {
  Statement statement{op, std::move(call), effect, is_recording, autocast_dtype()};
  Dependencies dependencies(*this, statement);
  statement.call->visit(dependencies, nullptr);
  std::vector<Tensor> placeholders;
  for (const Spec& spec : results) {
    const bool is_view = effect == Effect::view && !statement.reads.empty();
    statement.results.push_back(values_.size());
    placeholders.push_back(
        add_value({spec, is_view ? values_[statement.reads[0]].memory : values_.size(), "", statements_.size()}));
  }
  statements_.push_back(std::move(statement));
  return placeholders;
}

void Listing::close() noexcept {
  is_closed_ = true;
  statements_.clear();
}

std::string Listing::name_of(size_t value) const {
  return values_[value].statement ? fmt::format("%{}", value) : fmt::format("\"{}\"", values_[value].feed);
}

std::string Listing::text() {
  const std::lock_guard lock(mutex());
  const auto typed = [&](size_t value) {
    const Spec& spec = values_[value].spec;
    return fmt::format("{}: {} {}", name_of(value), reel::name_of(spec.dtype), to_string(spec.shape));
  };
  std::string lines;
  for (size_t value = 0; value < values_.size(); ++value) {
    if (!values_[value].statement) lines += fmt::format("input {}\n", typed(value));
  }
  for (const Statement& statement : statements_) {
    for (const size_t value : statement.results)
      lines += typed(value) + (value == statement.results.back() ? " = " : ", ");
    Printer arguments(*this);
    statement.call->visit(arguments, nullptr);
    lines += fmt::format("{}({}){}\n", statement.op, arguments.text, statement.is_recording ? "" : " under NoGrad");
  }
  for (const Constraint& constraint : constraints()) {
    lines += fmt::format("{} needs {} = {}\n", constraint.op, text_of(constraint.left), text_of(constraint.right));
  }
  return lines;
}

}  // namespace reel
