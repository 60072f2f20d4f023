#include <reel/core/fail.h>
#include <reel/core/size.h>
#include <reel/nn/init.h>
#include <reel/nn/recurrent.h>
#include <reel/ops/arithmetic.h>
#include <reel/ops/creation.h>
#include <reel/ops/matmul.h>
#include <reel/ops/trace.h>
#include <reel/ops/unary.h>

#include <cmath>

namespace reel::nn {
namespace {

std::string describe_cell(const char* name, int64_t gates, int64_t input_size, int64_t hidden_size, bool with_bias) {
  if (input_size < 0 || hidden_size < 0 || hidden_size > std::numeric_limits<int64_t>::max() / gates) {
    fail<ValueError>(name, "there is no cell of input_size {} and hidden_size {}", input_size, hidden_size);
  }
  return fmt::format("{}({}, {}{})", name, input_size, hidden_size, with_bias ? "" : ", bias=false");
}

Tensor start(const Shape& shape, int64_t hidden_size) {
  const double bound = hidden_size == 0 ? 0 : 1 / std::sqrt(static_cast<double>(hidden_size));
  return init::uniform_(empty(shape), -bound, bound);
}

}  // namespace

RecurrentCell::RecurrentCell(const char* name, int64_t gates, int64_t input_size, int64_t hidden_size, bool with_bias)
    : Module(describe_cell(name, gates, input_size, hidden_size, with_bias)),
      weight_ih(register_parameter("weight_ih", start({gates * hidden_size, input_size}, hidden_size))),
      weight_hh(register_parameter("weight_hh", start({gates * hidden_size, hidden_size}, hidden_size))),
      bias_ih(register_parameter("bias_ih", with_bias ? start({gates * hidden_size}, hidden_size) : Tensor())),
      bias_hh(register_parameter("bias_hh", with_bias ? start({gates * hidden_size}, hidden_size) : Tensor())),
      name_(name) {}

Tensor RecurrentCell::state_for(const Tensor& x, const Tensor& state) const {
  if (!x.defined()) Tensor::throw_empty(name_);
  if (x.dim() < 1 || x.dim() > 2 || !sizes::match(x.shape().back(), weight_ih.size(1))) {
    fail<ValueError>(name_, "the input has shape {0}, not [batch, {1}] or [{1}]", to_string(x.shape()),
                     weight_ih.size(1));
  }
  const Shape shape = x.shape().with(-1, weight_hh.size(1));
  if (!state.defined()) return recorded_beside(zeros(shape, x.dtype(), x.device()), x);
  if (state.dim() != x.dim() || !sizes::match(state.shape()[0], shape[0]) ||
      !sizes::match(state.shape().back(), shape.back())) {
    fail<ValueError>(name_, "an input of shape {} takes a state of shape {}, not {}", to_string(x.shape()),
                     to_string(shape), to_string(state.shape()));
  }
  return recorded_beside(state, x);
}

Tensor GRUCell::forward(const Tensor& x, const Tensor& hidden) const {
  const Tensor h = state_for(x, hidden);
  const int64_t size = weight_hh.size(1);
  const Tensor from_x = linear(recorded_beside(x, h), weight_ih, bias_ih);
  const Tensor from_h = linear(h, weight_hh, bias_hh);
  const Tensor gates = sigmoid(from_x.narrow(-1, 0, 2 * size) + from_h.narrow(-1, 0, 2 * size));
  const Tensor reset = gates.narrow(-1, 0, size);
  const Tensor update = gates.narrow(-1, size, size);
  const Tensor fresh = tanh(reset * from_h.narrow(-1, 2 * size, size) + from_x.narrow(-1, 2 * size, size));
  return (h - fresh) * update + fresh;
}

LSTMState LSTMCell::forward(const Tensor& x, const LSTMState& state) const {
  const Tensor h = state_for(x, state.h);
  const Tensor c = state_for(x, state.c);
  const int64_t size = weight_hh.size(1);
  Tensor from_x = linear(recorded_beside(x, h), weight_ih, bias_ih);
  const Tensor gates = std::move(from_x) + linear(h, weight_hh, bias_hh);
  const auto gate = [&](int64_t number) { return gates.narrow(-1, number * size, size); };
  const Tensor input = sigmoid(gate(0));
  const Tensor forget = sigmoid(gate(1));
  const Tensor fresh = tanh(gate(2));
  const Tensor output = sigmoid(gate(3));
  const Tensor next_c = forget * c + input * fresh;
  return {output * tanh(next_c), next_c};
}

}  // namespace reel::nn
