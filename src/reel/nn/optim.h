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

class SGD : public Optimizer {
 public:
  explicit SGD(const std::vector<Tensor>& parameters, SgdOptions options = {});

  void step() override;
  /// May be changed between steps, as a schedule does.
  SgdOptions& options() { return options_; }

 private:
  SgdOptions options_;
};

class Adam : public Optimizer {
 public:
  explicit Adam(const std::vector<Tensor>& parameters, AdamOptions options = {});

  void step() override;
  /// May be changed between steps, as a schedule does.
  AdamOptions& options() { return options_; }

 private:
  AdamOptions options_;
};

}  // namespace optim
}  // namespace reel
