// Optimizers, with PyTorch's defaults. A step is one pass over memory, and 16-bit parameters have float32 state.
#pragma once
#include <reel/core/tensor.h>
#include <reel/ops/update.h>

#include <vector>

namespace REEL_PUBLIC reel {
namespace optim {

/// Holds leaves. One that is listed twice is updated once, and one without a gradient is skipped.
class Optimizer {
 public:
  Optimizer(const Optimizer&) = delete;
  Optimizer(Optimizer&&) = default;
  Optimizer& operator=(const Optimizer&) = delete;
  Optimizer& operator=(Optimizer&&) = default;
  virtual ~Optimizer() = default;

  virtual void step() = 0;
  void zero_grad();

 protected:
  Optimizer(const char* name, const std::vector<Tensor>& parameters);

  std::vector<ParameterState> states_;
};

/// The optimizer that `Options` are for.
template <class Options>
class Method : public Optimizer {
 public:
  explicit Method(const std::vector<Tensor>& parameters, Options options = {})
      : Optimizer(Options::kName, parameters), options_(options) {
    check_options(options);
  }

  void step() override { update(states_, options_); }
  /// May be changed between steps, as a schedule does.
  Options& options() { return options_; }

 private:
  Options options_;
};

/// Without momentum or weight decay, a step on an embedding table costs only the rows that were read.
using SGD = Method<SgdOptions>;
/// Likewise without weight decay.
using Adagrad = Method<AdagradOptions>;
using Adam = Method<AdamOptions>;
/// Adam, except that a row whose gradient is all zeros keeps its values and its moments. A step on an embedding table
/// costs only the rows that were read.
using LazyAdam = Method<LazyAdamOptions>;

}  // namespace optim
}  // namespace reel
