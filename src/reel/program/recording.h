// What one run of a step did: its kernel calls, with their pointers traced back to blocks of memory.
#pragma once
#include <reel/autograd/sink.h>
#include <reel/core/kernel_call.h>
#include <reel/core/watch.h>
#include <reel/program/argument.h>
#include <reel/program/capture.h>

#include <list>
#include <set>

namespace reel {

struct Recording {
  struct Memory {
    enum class Kind : uint8_t {
      temporary,
      argument,
      result,
      gradient,  ///< A leaf holds it after the step, so it stays where it is.
      outside,   ///< It was there before the step, or holds values that came from the host.
    };

    Kind kind;
    char* start;  ///< While it was recorded.
    int64_t bytes;
    Ref<Storage> storage{};   ///< Of a gradient or of what is outside.
    bool is_written = false;  ///< Known of what is outside, and of arguments.
  };

  struct Pointer {
    size_t memory;
    int64_t offset;

    bool operator==(const Pointer&) const = default;
  };

  /// A kernel call, or else work on the host.
  struct Entry {
    std::string op;
    std::unique_ptr<KernelCall> call{};
    std::vector<Pointer> pointers{};  ///< For each of the call's.
    std::vector<size_t> draws{};      ///< For each of the call's, its place among those of the step.
    std::function<void(KernelCall&)> refresh{};
    std::function<void()> action{};

    /// Whether it is a call that is the same in every replay.
    bool is_fixed() const { return call && draws.empty() && !refresh; }
  };

  struct Argument {
    std::optional<size_t> memory{};              ///< Nothing for one that is passed as it is.
    int64_t offset = 0;                          ///< From the start of that to the first element, in bytes.
    Tensor copy{};                               ///< The step's own. On the CPU, replays make it only if they need it.
    std::set<const Storage*> written_earlier{};  ///< What is outside, and written to before the argument's last use.
  };

  struct Result {
    std::optional<size_t> memory;  ///< Nothing for an empty handle.
    Layout layout{};
    DType dtype = float32;
  };

  /// A tensor from outside, and what about it decides which kernels run.
  class Outsider {
   public:
    explicit Outsider(const Tensor& x) : watch(x) {}
    void start();
    bool has_changed() const;

    Watch watch;

   private:
    const Storage* storage_ = nullptr;
    Ref<Object> node_, hooks_;
  };

  /// A leaf whose gradient the step has dropped before anything else, or has found empty.
  struct Leaf {
    Ref<Sink> sink;
    bool must_be_empty;
    Gradient gradient{};  ///< After the step.
  };

  /// Whether the step would do the same again, as far as its modes and the leaves' gradients go. It must not be
  /// outdated.
  bool applies() const;
  /// Whether it never will, because something that it refers to was replaced.
  bool is_outdated() const;
  /// Throws if working on copies of these arguments would hide a write from a later read, or lose it.
  void check_overlaps(std::span<const Tensor* const> given) const;
  /// Gives the caller what the step has written to its arguments.
  void copy_back(std::span<const Tensor* const> given) const;

  Device device;
  std::vector<Memory> memories;  ///< In the order of their first use.
  std::vector<Entry> entries;
  std::vector<Argument> arguments;
  std::vector<Result> results;
  size_t draw_count = 0;
  std::list<Outsider> outsiders;
  std::vector<Leaf> leaves;
  std::vector<std::function<bool()>> assumptions;
  std::vector<std::weak_ptr<const void>> dependencies;
};

/// Runs the step, which gives `results`. Throws before the first kernel that differs from those of `earlier`, if given.
Recording record_step(detail::StepCall& call, std::span<const Tensor* const> arguments, const Recording* earlier,
                      std::vector<Tensor>& results);

}  // namespace reel
