// One step of a recurrent network, with PyTorch's weights and order of gates. An input is [batch, input_size] or
// [input_size], and a state is shaped like it but for its last size. A state that is left out is zeros.
#pragma once
#include <reel/nn/module.h>

namespace REEL_PUBLIC reel {
namespace nn {

class RecurrentCell : public Module {
 public:
  const Tensor weight_ih;  ///< [gates * hidden_size, input_size].
  const Tensor weight_hh;  ///< [gates * hidden_size, hidden_size].
  const Tensor bias_ih;    ///< [gates * hidden_size], or an empty handle.
  const Tensor bias_hh;

 protected:
  RecurrentCell(const char* name, int64_t gates, int64_t input_size, int64_t hidden_size, bool with_bias);

  /// `state` if it fits the input `x`, or zeros for an empty handle.
  Tensor state_for(const Tensor& x, const Tensor& state) const;

 private:
  const char* name_;
};

/// The gates are reset, update and new.
class GRUCell : public RecurrentCell {
 public:
  GRUCell(int64_t input_size, int64_t hidden_size, bool with_bias = true)
      : RecurrentCell("GRUCell", 3, input_size, hidden_size, with_bias) {}

  /// The next hidden state.
  Tensor forward(const Tensor& x, const Tensor& hidden = {}) const;
  Tensor operator()(const Tensor& x, const Tensor& hidden = {}) const { return forward(x, hidden); }
};

struct LSTMState {
  Tensor h{}, c{};
};

/// The gates are input, forget, cell and output.
class LSTMCell : public RecurrentCell {
 public:
  LSTMCell(int64_t input_size, int64_t hidden_size, bool with_bias = true)
      : RecurrentCell("LSTMCell", 4, input_size, hidden_size, with_bias) {}

  LSTMState forward(const Tensor& x, const LSTMState& state = {}) const;
  LSTMState operator()(const Tensor& x, const LSTMState& state = {}) const { return forward(x, state); }
};

}  // namespace nn
}  // namespace reel
