// One epoch of examples/fashion_mnist: its own model, training step and data, from the same start each time.
#define FMT_HEADER_ONLY
#include "../../examples/fashion_mnist/idx.cpp"
#include "harness.h"
#ifdef TORCH_VERSION
namespace reel {
namespace nn = torch::nn;
}
#endif
#include "../../examples/fashion_mnist/perceptron.h"
using namespace yardstick;

WORKLOAD(fashion_mnist_epoch) {
  const char* const chosen = std::getenv("FASHION_MNIST");
  const std::string folder = chosen != nullptr ? chosen : "/usr/share/datasets/fashion-mnist";
  const IdxArray images = read_idx(folder, "train-images", 3), labels = read_idx(folder, "train-labels", 1);
  const int64_t count = images.shape[0], pixels = images.shape[1] * images.shape[2], batch_size = 128;
  const Tensor xs = reel::from_vector(images.values, Dims{count, pixels}).to(in.device());
  const Tensor ys = reel::from_vector(labels.values, Dims{count}).to(in.device()).to(reel::int64);
  const Tensor keys = in.normal({count});
  const std::vector<Tensor> start{in.normal({Perceptron::kHidden, pixels}, 0.036F),
                                  in.normal({Perceptron::kHidden}, 0.01F), in.normal({10, Perceptron::kHidden}, 0.06F),
                                  in.normal({10}, 0.01F)};
  return [=] {
    Perceptron model(pixels, 10);
    model.to(xs.device());
    for (size_t i = 0; i < start.size(); ++i) model.parameters()[i].detach().copy_(start[i]);
    reel::optim::Adam optimizer(model.parameters(), {.lr = 2e-3});
    const Tensor order = reel::argsort(keys);
    Tensor total = reel::zeros_like(keys[0]), early;
    for (int64_t done = 0; done < count; done += batch_size) {
      const Tensor batch = order.narrow(0, done, std::min(batch_size, count - done));
      total +=
          train_step(model, optimizer, reel::index_select(xs, batch), reel::index_select(ys, batch)) * batch.size(0);
      // Later, rounding has sent the two libraries down different paths.
      if (done == 10 * batch_size) early = total.clone();
    }
    return early;
  };
}
