// Convolution through oneDNN. Images stay channels-last, and only the weight is reordered. Whatever differs between the
// convolutions of oneDNN 2 and 3 is in this file.
#include <reel/core/fail.h>
#include <reel/cpu/allocator.h>
#include <reel/cpu/convolution.h>
#include <reel/cpu/thread_limit.h>

#include <map>
#include <memory>
#include <mutex>
#include <oneapi/dnnl/dnnl.hpp>
#include <string_view>

namespace reel::cpu {
namespace {

using dnnl::memory;

const dnnl::engine& engine() {
  static const auto* const cpu = new dnnl::engine(dnnl::engine::kind::cpu, 0);
  return *cpu;
}

// Without these instructions oneDNN emulates them, which is slower than float32.
bool multiplies_bfloat16() {
  constexpr auto kNeeded = static_cast<unsigned>(dnnl::cpu_isa::avx512_core_bf16);
  return (static_cast<unsigned>(dnnl::get_effective_cpu_isa()) & kNeeded) == kNeeded;
}

// The bfloat16 gradients of oneDNN 2.6 are wrong, or crash, for some layers with a part of a block of channels, with
// dilation, or with an image narrower than the window or its stride. Only layers with none of these are trusted to it.
bool is_right_in_bfloat16(const ConvolutionCall& call) {
  constexpr int64_t kBlock = 16;
  const Convolution& shape = call.shape;
  if (call.made == Role::output || shape.is_depthwise()) return true;
  const auto is_plain = [](const Window& window) {
    return window.dilation == 1 && window.input >= std::max(window.size, window.stride) && window.padding < window.size;
  };
  return shape.inputs % kBlock == 0 && shape.outputs % kBlock == 0 && is_plain(shape.rows) && is_plain(shape.columns);
}

struct Problem {
  Convolution shape;
  Role made;
  DType dtype;
  bool has_bias;
  int threads;

  auto operator<=>(const Problem&) const = default;
};

// Several threads may run one plan at once, since each brings the working memory.
struct Plan {
  memory::desc input, output, bias, weight;
  memory::desc packed_weight, scratchpad, reorder_scratchpad;
  dnnl::primitive convolution;
  dnnl::primitive reorder;  // Between the weight and its packed form, unless they are the same.
};

// The descriptor of a primitive, which is empty if oneDNN has none.
template <class Primitive, class... Hint>
auto describe(const Convolution& shape, const auto& leading, const Hint&... hint) {
  const auto each = [&](auto setting) { return memory::dims{setting(shape.rows), setting(shape.columns)}; };
  const auto trailing = std::tuple(
      each([](const Window& window) { return window.stride; }),
      each([](const Window& window) { return window.dilation - 1; }),
      each([](const Window& window) { return window.padding; }), each([](const Window& window) {
        return std::max((window.output - 1) * window.stride + window.reach() - window.input - window.padding, 0);
      }));
  dnnl::primitive_attr attributes;
  attributes.set_scratchpad_mode(dnnl::scratchpad_mode::user);
  return std::apply(
      [&](const auto&... arguments) {
        constexpr bool kAllowEmpty = true;
        using Descriptor = typename Primitive::primitive_desc;
#if DNNL_VERSION_MAJOR >= 3
        return Descriptor(engine(), arguments..., hint..., attributes, kAllowEmpty);
#else
        return Descriptor(typename Primitive::desc(arguments...), attributes, engine(), hint..., kAllowEmpty);
#endif
      },
      std::tuple_cat(leading, trailing));
}

// Its reference loops and its own unfolding are slower than Reel's, and so is a general kernel on groups of one
// channel.
bool is_fast(const dnnl::primitive_desc& descriptor, const Convolution& shape) {
  if (!descriptor) return false;
  const std::string_view name = descriptor.impl_info_str();
  if (shape.is_depthwise()) return name.contains("_dw:");
  return name.starts_with("jit") || name.starts_with("brg");
}

// Null if oneDNN has no fast kernel.
std::shared_ptr<const Plan> make_plan(const Problem& problem) {
  using Tag = memory::format_tag;
  const auto& [batch, groups, inputs, outputs, rows, columns] = problem.shape;
  const auto type = problem.dtype == float32 ? memory::data_type::f32 : memory::data_type::bf16;
  memory::dims sizes{outputs, inputs, rows.size, columns.size};
  if (groups > 1) sizes.insert(sizes.begin(), groups);
  auto plan = std::make_shared<Plan>();
  plan->input = memory::desc({batch, groups * inputs, rows.input, columns.input}, type, Tag::nhwc);
  plan->output = memory::desc({batch, groups * outputs, rows.output, columns.output}, type, Tag::nhwc);
  plan->weight = memory::desc(sizes, type, groups > 1 ? Tag::goihw : Tag::oihw);
  if (problem.has_bias) plan->bias = memory::desc({groups * outputs}, type, Tag::x);

  constexpr auto kDirect = dnnl::algorithm::convolution_direct;
  const memory::desc any_weight(sizes, type, Tag::any);
  const auto forward = describe<dnnl::convolution_forward>(
      problem.shape,
      std::tuple(dnnl::prop_kind::forward_training, kDirect, plan->input, any_weight, plan->bias, plan->output));
  if (!forward) return nullptr;
  const auto operands = std::tuple(kDirect, plan->input, any_weight, plan->output);
  dnnl::primitive_desc chosen = forward;
  if (problem.made == Role::input) chosen = describe<dnnl::convolution_backward_data>(problem.shape, operands, forward);
  if (problem.made == Role::weight) {
    chosen = describe<dnnl::convolution_backward_weights>(problem.shape, operands, forward);
  }
  if (!is_fast(chosen, problem.shape)) return nullptr;

  plan->convolution = dnnl::primitive(chosen);
  plan->scratchpad = chosen.scratchpad_desc();
  plan->packed_weight = problem.made == Role::weight ? chosen.diff_weights_desc(0) : chosen.weights_desc(0);
  if (plan->packed_weight != plan->weight) {
    const bool unpacks = problem.made == Role::weight;
    const dnnl::reorder::primitive_desc reorder(engine(), unpacks ? plan->packed_weight : plan->weight, engine(),
                                                unpacks ? plan->weight : plan->packed_weight,
                                                chosen.get_primitive_attr());
    plan->reorder = dnnl::reorder(reorder);
    plan->reorder_scratchpad = reorder.scratchpad_desc();
  }
  return plan;
}

// Planning takes as long as a small convolution, even when oneDNN has the kernel's code in its own cache.
class PlanCache {
 public:
  std::shared_ptr<const Plan> find(const Problem& problem) {
    const std::scoped_lock lock(mutex_);
    auto found = entries_.find(problem);
    if (found == entries_.end()) {
      if (entries_.size() == kCapacity) {
        entries_.erase(std::ranges::min_element(entries_, {}, [](const auto& entry) { return entry.second.used_at; }));
      }
      found = entries_.emplace(problem, Entry{make_plan(problem), 0}).first;
    }
    found->second.used_at = ++clock_;
    return found->second.plan;
  }

 private:
  // Three plans for each distinct layer of a large network, at two batch sizes. Each holds its kernel's code.
  static constexpr size_t kCapacity = 512;

  struct Entry {
    std::shared_ptr<const Plan> plan;
    uint64_t used_at;
  };

  std::mutex mutex_;
  std::map<Problem, Entry> entries_;
  uint64_t clock_ = 0;
};

void run(const Plan& plan, const ConvolutionCall& call) {
  const auto room = [](size_t bytes) { return Scratch<std::byte>(allocator(), static_cast<int64_t>(bytes)); };
  const auto packed_room = room(plan.reorder ? plan.packed_weight.get_size() : 0);
  const auto working_room = room(std::max(plan.scratchpad.get_size(), plan.reorder_scratchpad.get_size()));
  const memory input(plan.input, engine(), call.input);
  const memory output(plan.output, engine(), call.output);
  const memory weight(plan.weight, engine(), call.weight);
  const memory packed = plan.reorder ? memory(plan.packed_weight, engine(), packed_room.data()) : weight;

  dnnl::stream stream(engine());
  const auto execute = [&](const dnnl::primitive& primitive, const memory::desc& scratchpad,
                           std::unordered_map<int, memory> arguments) {
    if (!primitive) return;
    if (scratchpad.get_size() > 0) {
      arguments.emplace(DNNL_ARG_SCRATCHPAD, memory(scratchpad, engine(), working_room.data()));
    }
    primitive.execute(stream, arguments);
    stream.wait();
  };
  if (call.made == Role::weight) {
    execute(plan.convolution, plan.scratchpad,
            {{DNNL_ARG_SRC, input}, {DNNL_ARG_DIFF_DST, output}, {DNNL_ARG_DIFF_WEIGHTS, packed}});
    return execute(plan.reorder, plan.reorder_scratchpad, {{DNNL_ARG_FROM, packed}, {DNNL_ARG_TO, weight}});
  }
  execute(plan.reorder, plan.reorder_scratchpad, {{DNNL_ARG_FROM, weight}, {DNNL_ARG_TO, packed}});
  if (call.made == Role::input) {
    return execute(plan.convolution, plan.scratchpad,
                   {{DNNL_ARG_DIFF_DST, output}, {DNNL_ARG_WEIGHTS, packed}, {DNNL_ARG_DIFF_SRC, input}});
  }
  std::unordered_map<int, memory> arguments{{DNNL_ARG_SRC, input}, {DNNL_ARG_WEIGHTS, packed}, {DNNL_ARG_DST, output}};
  if (call.bias != nullptr) {
    arguments.emplace(DNNL_ARG_BIAS,
                      memory(plan.bias, engine(), const_cast<void*>(call.bias)));  // NOLINT(*-const-cast)
  }
  execute(plan.convolution, plan.scratchpad, std::move(arguments));
}

}  // namespace

bool try_convolve_with_library(const ConvolutionCall& call, int threads) {
  if (call.dtype != float32 && !(call.dtype == bfloat16 && multiplies_bfloat16() && is_right_in_bfloat16(call))) {
    return false;
  }
  // A plan counts on all of its threads, and inside the user's own parallel region it would get one.
  const Problem problem{call.shape, call.made, call.dtype, call.bias != nullptr, omp_in_parallel() != 0 ? 1 : threads};
  const ThreadLimit limit(problem.threads);
  static auto* const cache = new PlanCache;
  try {
    const std::shared_ptr<const Plan> plan = cache->find(problem);
    if (plan) run(*plan, call);
    return plan != nullptr;
  } catch (const dnnl::error& error) {
    if (error.status == dnnl_out_of_memory) fail<OutOfMemory>("convolution", "oneDNN ran out of memory");
    fail<Error>("convolution", "oneDNN failed with status {}: {}", static_cast<int>(error.status), error.what());
  }
}

}  // namespace reel::cpu
