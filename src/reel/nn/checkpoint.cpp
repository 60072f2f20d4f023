// docs/checkpoints.md describes the format. Every release reads the files of all earlier ones.
#include <reel/core/fail.h>
#include <reel/core/watch.h>
#include <reel/io/safetensors.h>
#include <reel/nn/checkpoint.h>
#include <reel/ops/host.h>
#include <reel/ops/random.h>

#include <algorithm>
#include <charconv>
#include <memory>

namespace reel {
namespace {

constexpr int64_t kVersion = 1;
constexpr const char* kVersionKey = "reel.checkpoint_version";
// The part that holds what the library itself must remember.
constexpr std::string_view kOwnPart = "reel";
constexpr const char* kGeneratorKey = "reel.rng_state";

StateDict state_of(const Tensor& x) { return {{"", x.defined() ? x.detach() : x}}; }

void check_version(const std::string& source, const Metadata& metadata) {
  const auto found = metadata.find(kVersionKey);
  if (found == metadata.end()) {
    fail<ValueError>(source.c_str(),
                     "the file holds plain tensors, and is not a checkpoint; to load weights, use "
                     "model.load_state_dict(load_safetensors(path))");
  }
  const std::string& text = found->second;
  int64_t version = 0;
  if (std::from_chars(text.data(), text.data() + text.size(), version).ptr != text.data() + text.size() || version < 1)
    fail<ValueError>(source.c_str(), "the format version is \"{:.40}\", not a number from 1 up", text);
  if (version > kVersion) {
    fail<ValueError>(source.c_str(), "the format version is {}, and this release reads up to {}; use a newer Reel",
                     version, kVersion);
  }
}

}  // namespace

struct CheckpointAccess {
  static void check_names(const char* op, const CheckpointParts& parts) {
    std::set<std::string_view> seen;
    for (const CheckpointPart& part : parts) {
      const std::string& name = part.name_;
      if (name.empty() || name.contains('.') || name == kOwnPart)
        fail<ValueError>(op, R"("{}" cannot name a part; a name is not empty, has no dot, and is not "reel")", name);
      if (!seen.insert(name).second) fail<ValueError>(op, "two parts are named \"{}\"", name);
    }
  }

  static std::string prefix_of(const CheckpointPart& part) { return part.has_keys_ ? part.name_ + "." : part.name_; }

  static bool owns(const CheckpointPart& part, std::string_view key) {
    return key.substr(0, key.find('.')) == part.name_;
  }

  static void save(const CheckpointPart& part, StateDict& all) {
    for (auto& [key, value] : part.save_()) all.emplace(prefix_of(part) + key, std::move(value));
  }

  static std::function<void()> prepare_load(const CheckpointPart& part, StateReader& reader) {
    if (!part.prepare_load_)
      fail<ValueError>("load_checkpoint", "the part \"{}\" is a constant; pass a variable that is not const",
                       part.name_);
    reader.set_prefix(prefix_of(part));
    return part.prepare_load_(reader);
  }
};

CheckpointPart::CheckpointPart(std::string name, const Stateful& object)
    : name_(std::move(name)), has_keys_(true), save_([&object] { return object.state_dict(); }) {}

CheckpointPart::CheckpointPart(std::string name, Stateful& object)
    : CheckpointPart(std::move(name), std::as_const(object)) {
  prepare_load_ = [&object](StateReader& reader) { return object.prepare_load(reader); };
}

// The variable may be part of a temporary, as in `model.parameters()[0]`, so it is only watched.
CheckpointPart::CheckpointPart(std::string name, const Tensor& x) : name_(std::move(name)) {
  std::shared_ptr<Watch> watch;
  if (x.defined()) {
    watch = std::make_shared<Watch>(x);
    watch->add_variable(&x);
  }
  refer_to([x, watch, part = name_] {
    if (watch && watch->was_assigned()) {
      fail<ValueError>("checkpoint",
                       "the variable of the part \"{}\" has been given another tensor; list it as std::ref(variable)",
                       part);
    }
    return x;
  });
}

CheckpointPart::CheckpointPart(std::string name, std::reference_wrapper<Tensor> x) : name_(std::move(name)) {
  refer_to([x] { return x.get(); });
}

void CheckpointPart::refer_to(const std::function<Tensor()>& get) {
  save_ = [get] { return state_of(get()); };
  prepare_load_ = [get](StateReader& reader) -> std::function<void()> {
    const Tensor x = get();
    if (!x.defined() || x.impl().layout.repeats()) {
      fail<ValueError>(reader.source().c_str(), "the part \"{}\" is {}, which cannot be written to", reader.prefix(),
                       x.defined() ? "an expanded view" : "an empty handle");
    }
    return [target = x.detach(), value = reader.take_like("", x)] { target.copy_(value); };
  };
}

CheckpointPart::CheckpointPart(std::string name, Tensor&& x)
    : name_(std::move(name)), save_([x = std::move(x)] { return state_of(x); }) {}

StateDict CheckpointPart::saved(int64_t number) { return state_of(tensor(number)); }

StateDict CheckpointPart::saved(double number) { return state_of(tensor(number)); }

int64_t CheckpointPart::take(StateReader& reader, int64_t present) {
  const Tensor value = reader.take("", {}, int64);
  return value.defined() ? value.item<int64_t>() : present;
}

double CheckpointPart::take(StateReader& reader, double present) {
  const Tensor value = reader.take("", {}, float64);
  return value.defined() ? value.item<double>() : present;
}

void CheckpointPart::throw_misfit(const StateReader& reader, int64_t number) {
  fail<ValueError>(reader.source().c_str(), "nothing was loaded; {} is {}, which its variable cannot hold",
                   reader.prefix(), number);
}

void save_checkpoint(const std::string& path, const CheckpointParts& parts) {
  CheckpointAccess::check_names("save_checkpoint", parts);
  StateDict all{{kGeneratorKey, get_rng_state()}};
  for (const CheckpointPart& part : parts) CheckpointAccess::save(part, all);
  save_safetensors(path, all, {{kVersionKey, std::to_string(kVersion)}});
}

void load_checkpoint(const std::string& path, const CheckpointParts& parts, const LoadCheckpointOptions& options) {
  CheckpointAccess::check_names("load_checkpoint", parts);
  // While a bad index is pending, a GPU would drop the writes of some parts and keep those of others.
  synchronize();
  const std::string source = "load_checkpoint: " + path;
  bool has_other_parts = false;
  const auto is_wanted = [&](const std::string& key) {
    const auto owns_key = [&](const CheckpointPart& part) { return CheckpointAccess::owns(part, key); };
    const bool is_listed = key == kGeneratorKey || std::ranges::any_of(parts, owns_key);
    has_other_parts = has_other_parts || !is_listed;
    return is_listed || !options.partial;
  };
  Metadata metadata;
  const StateDict all = load_safetensors(path, {.metadata = &metadata, .filter = is_wanted});
  check_version(source, metadata);

  StateReader reader(source, all);
  const Tensor generator = reader.take(kGeneratorKey, {2}, int64);
  std::vector<std::function<void()>> commits;
  commits.reserve(parts.size());
  for (const CheckpointPart& part : parts) commits.push_back(CheckpointAccess::prepare_load(part, reader));
  try {
    reader.finish(true);
  } catch (const ValueError& error) {
    if (options.partial || !has_other_parts) throw;
    throw ValueError(std::string(error.what()) + "; to load only some parts, pass {.partial = true}");
  }
  for (const std::function<void()>& commit : commits) commit();
  if (!options.partial) set_rng_state(generator);
}

}  // namespace reel
