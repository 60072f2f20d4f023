#include "dataset.h"

#include <fmt/core.h>
#include <reel/ops/host.h>

#include <algorithm>

#include "idx.h"

using namespace reel;

namespace {

Dataset read_part(const std::string& folder, const std::string& part, Device device) {
  const IdxArray images = read_idx(folder, part + "-images", 3);
  const IdxArray labels = read_idx(folder, part + "-labels", 1);
  if (images.shape[0] != labels.shape[0]) {
    throw std::runtime_error(
        fmt::format("{} has {} {} images but {} labels", folder, images.shape[0], part, labels.shape[0]));
  }
  if (const int highest = std::ranges::max(labels.values); highest >= kClasses) {
    throw std::runtime_error(
        fmt::format("{} has the {} label {}, but the classes end at {}", folder, part, highest, kClasses - 1));
  }
  return {from_vector(images.values, images.shape, device), from_vector(labels.values).to(device, int64)};
}

}  // namespace

FashionMnist read_fashion_mnist(const std::string& folder, Device device) {
  FashionMnist data{read_part(folder, "train", device), read_part(folder, "t10k", device)};
  if (data.training.images[0].shape() != data.test.images[0].shape()) {
    throw std::runtime_error(fmt::format("{} has training and test images of different sizes", folder));
  }
  return data;
}
