// What an op on placeholders needs of the Program that they belong to.
#pragma once
#include <reel/autograd/gradient.h>
#include <reel/core/size.h>
#include <reel/ops/deferred.h>

#include <span>

namespace reel {

/// What an op does beside computing new tensors, which decides when a Program must run it.
enum class Effect : uint8_t {
  none,
  view,           ///< Its results may share the memory of its first tensor.
  write,          ///< It writes to its first tensor, and has no result.
  update,         ///< It writes to tensors that are not placeholders, such as running statistics.
  differentiate,  ///< It is `grad`: the tensors after the first must be tracked when the program runs.
};

class Trace : public Object, public sizes::Solver {
 public:
  /// How much has been recorded.
  struct Mark {
    size_t statements, constraints;
  };

  /// Begins an op. Throws if the Program is gone.
  virtual Mark begin(const char* op) = 0;
  /// Forgets what an op that failed has recorded.
  virtual void roll_back(Mark mark) noexcept = 0;
  /// A symbol for a size that depends on values. With a `bound` of 0 it is 0.
  virtual int64_t unknown_size(std::optional<int64_t> bound) = 0;
  /// Returns a placeholder for each of `results`.
  virtual std::vector<Tensor> append(const char* op, Ref<Deferred> call, std::span<const Spec> results,
                                     Effect effect) = 0;
};

/// What the storage of a placeholder holds.
struct Placeholder final : Object {
  Ref<Trace> trace;
  size_t value = 0;                                          ///< Its number in the program.
  std::array<char, sizeof(std::complex<double>)> element{};  ///< What all its strides of 0 lead to.

  static Tensor make(Trace& trace, size_t value, const Spec& spec);
  static const Placeholder& of(const Tensor& x);
};

/// The state of an op that is being recorded. If it ends by an exception, the program is left as it was.
struct Deferral final : Object {
  Ref<Trace> trace;
  Trace::Mark start;
  int exceptions;
  Ref<Deferred> call;

  Deferral(Trace& of, const char* op);
  ~Deferral() override;
};

}  // namespace reel
