#include "graph.h"

#include <fmt/core.h>
#include <reel/reel.h>

using namespace reel;

namespace {

struct Checker {
  const GraphArrays& arrays;
  const std::string& source;

  template <class... Args>
  [[noreturn]] void fail(fmt::format_string<const Args&...> text, const Args&... args) const {
    throw std::runtime_error(source + ": " + fmt::format(text, args...));
  }

  const Tensor& array(const std::string& name) const {
    if (!arrays.contains(name)) {
      fail("there is no array {}; a graph has features, edges, labels, train_mask, val_mask and test_mask", name);
    }
    if (is_complex(arrays.at(name).dtype())) fail("{} holds complex numbers", name);
    return arrays.at(name);
  }

  Tensor per_node(const std::string& name, int64_t nodes) const {
    const Tensor& x = array(name);
    if (x.shape() != Shape{nodes} && x.shape() != Shape{nodes, 1}) {
      fail("{} has shape {}, not [{}]: one value for each row of features", name, to_string(x.shape()), nodes);
    }
    return x.flatten();
  }

  // `x` as int64, if it holds whole numbers from 0 to `highest`.
  Tensor whole(const std::string& name, const Tensor& x, int64_t highest) const {
    const Tensor values = x.to(float64);
    const Tensor bad = values[!((values >= 0) & (values <= highest) & (values == floor(values)))];
    if (bad.numel() > 0) fail("{} holds {}, not a whole number from 0 to {}", name, bad[0].item<double>(), highest);
    return values.to(int64);
  }
};

}  // namespace

Graph::Graph(const GraphArrays& arrays, const std::string& source, Device device) {
  const Checker check{arrays, source};
  const Tensor values = check.array("features").to(float32).contiguous();
  if (values.dim() != 2 || values.numel() == 0) {
    check.fail("features has shape {}, not [nodes, width] with at least one of each", to_string(values.shape()));
  }
  if (!all(isfinite(values)).item<bool>()) check.fail("features holds a value that is not a finite float32");
  const int64_t nodes = values.size(0);
  const Tensor totals = sum(abs(values), 1, /*keepdims=*/true);
  features = (values / where(totals > 0, totals, 1)).to(device);

  Tensor edges = check.whole("edges", check.array("edges"), nodes - 1);
  if (edges.numel() == 0) edges = edges.reshape({2, 0});
  if (edges.dim() != 2 || (edges.size(0) != 2 && edges.size(1) != 2)) {
    check.fail("edges has shape {}, not [2, count] or [count, 2]", to_string(edges.shape()));
  }
  if (edges.size(0) != 2) edges = edges.transpose(0, 1);
  const Tensor pairs =
      unique(cat({edges[0] * nodes + edges[1], edges[1] * nodes + edges[0], arange(nodes) * (nodes + 1)})).values;
  sources = (pairs % nodes).to(device);
  targets = floor_divide(pairs, nodes).to(device);

  const auto members = [&](const std::string& mask) {
    Tensor chosen = nonzero(check.whole(mask, check.per_node(mask, nodes), 1)).squeeze(1);
    if (chosen.numel() == 0 && mask != "val_mask") check.fail("{} chooses no node", mask);
    return chosen;
  };
  const std::vector parts{members("train_mask"), members("val_mask"), members("test_mask")};
  const Tensor labels = check.whole("labels", check.per_node("labels", nodes)[cat(parts)], int64_t{1} << 53);
  const Unique distinct = unique(labels, {.return_inverse = true});
  classes = distinct.values.numel();
  const std::vector<Tensor> ids = split(distinct.inverse, {parts[0].numel(), parts[1].numel(), parts[2].numel()});
  training = {parts[0].to(device), ids[0].to(device)};
  validation = {parts[1].to(device), ids[1].to(device)};
  test = {parts[2].to(device), ids[2].to(device)};
}

GraphArrays generate_graph() {
  constexpr int64_t kPapers = 2000;
  constexpr int64_t kFields = 5;
  constexpr int64_t kWords = 500;
  constexpr int64_t kCitations = 6000;
  const Tensor papers = arange(kPapers);
  const Tensor labels = papers % kFields;
  const Tensor is_own_word = labels.unsqueeze(1) == arange(kWords) % kFields;
  const Tensor features = rand({kPapers, kWords}) < where(is_own_word, 0.06, 0.03);
  const Tensor citing = randint(0, kPapers, {kCitations});
  const Tensor anywhere = randint(0, kPapers, {kCitations});
  const Tensor cited = where(rand({kCitations}) < 0.8, anywhere - anywhere % kFields + citing % kFields, anywhere);
  return {{"features", features},
          {"edges", stack({citing, cited})},
          {"labels", labels},
          {"train_mask", papers < 100},
          {"val_mask", (papers >= 100) & (papers < 600)},
          {"test_mask", papers >= 1000}};
}
