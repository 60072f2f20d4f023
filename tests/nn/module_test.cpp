#include <support/test.h>

#include <sstream>

namespace reel::test {
namespace {

using Names = std::vector<std::string>;

Names names_of(const auto& entries) {
  Names names;
  for (const auto& entry : entries) names.push_back(entry.first);
  return names;
}

struct Net : nn::Module {
  nn::Linear fc = register_module("fc", nn::Linear(4, 2));
  const Tensor scale = register_parameter("scale", rand({2}) + 1);
  const Tensor steps = register_buffer("steps", zeros({}, int64));
  const Tensor cache = register_buffer("cache", ones({2}), false);

  Tensor forward(const Tensor& x) const { return fc(x) * scale + cache; }
};

struct Tied : nn::Module {
  nn::Embedding embed = register_module("embed", nn::Embedding(5, 3));
  nn::Linear head = register_module("head", nn::Linear(embed.weight));
};

// Each would part what forward uses from what is registered.
static_assert(!std::is_assignable_v<decltype((std::declval<nn::Linear&>().weight)), Tensor>);
static_assert(!std::is_assignable_v<nn::Linear&, nn::Linear> && !std::is_assignable_v<Net&, const Net&>);

}  // namespace

TEST_CASE("A module lists what it holds in order, its own first", "[nn]") {
  const Net net;
  CHECK(names_of(net.named_parameters()) == Names{"scale", "fc.weight", "fc.bias"});
  CHECK(names_of(net.named_buffers()) == Names{"steps", "cache"});
  CHECK(names_of(net.named_children()) == Names{"fc"});
  CHECK(names_of(net.state_dict()) == Names{"fc.bias", "fc.weight", "scale", "steps"});
  CHECK(net.parameters()[1].is_same(net.fc.weight));
  CHECK(net.buffers()[1].is_same(net.cache));
  CHECK(net.children()[0].parameters()[0].is_same(net.fc.weight));
  CHECK((net.scale.requires_grad() && !net.cache.requires_grad() && !net.state_dict()["scale"].requires_grad()));

  nn::Module outer;
  outer.register_module("a", net);
  outer.register_module("b", net);
  CHECK(outer.parameters().size() == 3);
  CHECK(outer.children().size() == 1);
  CHECK(outer.state_dict().size() == 8);
  outer.register_module("list", nn::ModuleList<nn::Linear>{nn::Linear(1, 2, false)});
  CHECK(to_string(outer) ==
        "Module(\n  (a): Net(\n    (fc): Linear(4, 2)\n  )\n  (b): Net(\n    (fc): Linear(4, 2)\n  )\n"
        "  (list): ModuleList(\n    (0): Linear(1, 2, bias=false)\n  )\n)");
  std::ostringstream text;
  text << Net();
  CHECK(text.str() == "Net(\n  (fc): Linear(4, 2)\n)");
}

TEST_CASE("Copies, moves and slices of a module are the same module", "[nn]") {
  Net net;
  const nn::Module slice = net;  // NOLINT(performance-unnecessary-copy-initialization)
  const Net moved = std::move(net);
  slice.eval();
  CHECK_FALSE((moved.is_training() || moved.fc.is_training()));
  moved.train();
  CHECK(slice.children()[0].is_training());
  slice.to(float64);
  CHECK(moved.forward(ones({4}, float64)).dtype() == float64);
}

TEST_CASE("Bad registrations are refused and change nothing", "[nn]") {
  Net net;
  CHECK_ERROR(ValueError, "register_parameter*\"\"*empty", net.register_parameter("", ones({1})));
  CHECK_ERROR(ValueError, "register_buffer*a.b", net.register_buffer("a.b", ones({1})));
  CHECK_ERROR(ValueError, "\"fc\"*already", net.register_parameter("fc", ones({1})));
  CHECK_ERROR(ValueError, "\"cache\"*already", net.register_module("cache", nn::ReLU()));
  CHECK_ERROR(ValueError, "\"w\"*tracked*detach", net.register_parameter("w", net.scale * 2));
  CHECK_ERROR(TypeError, "\"w\"*int64*buffer", net.register_parameter("w", arange(3)));
  CHECK_ERROR(ValueError, "cycle", net.register_module("self", net));
  CHECK_ERROR(ValueError, "cycle", net.fc.register_module("parent", net));
  CHECK(net.state_dict().size() == 4);
  CHECK_FALSE(net.register_parameter("none", {}).defined());

  const Tensor w = net.register_parameter("w", ones({1}).expand({3}));
  nn::init::zeros_(w[0]);
  CHECK_THAT(net.state_dict()["w"], IsEqual(tensor({0.F, 1.F, 1.F})));
}

TEST_CASE("Freezing and zero_grad reach every parameter", "[nn]") {
  const Net net;
  net.fc.requires_grad_(false);
  sum(net.forward(ones({4}))).backward();
  CHECK((net.scale.has_grad() && !net.fc.weight.has_grad()));
  net.requires_grad_();
  sum(net.forward(ones({4}))).backward();
  CHECK(net.fc.bias.has_grad());
  CHECK_FALSE(net.cache.requires_grad());
  net.zero_grad();
  CHECK_FALSE((net.scale.has_grad() || net.fc.bias.has_grad()));
}

TEST_CASE("Gradients and older graphs outlast a freeze", "[nn]") {
  nn::Module holder;
  const Tensor w = holder.register_parameter("w", ones({1, 1}));
  sum(w).backward();
  const Tensor earlier = sum(w * 2), while_frozen = sum(w * 100);
  holder.requires_grad_(false);
  CHECK_FALSE(w.has_grad());
  while_frozen.backward();
  CHECK_FALSE(nn::Linear(w).weight.requires_grad());
  holder.requires_grad_();
  earlier.backward();
  CHECK(w.grad().item<float>() == 3);

  holder.requires_grad_(false);
  holder.to(test_device(), float64);
  CHECK_FALSE(w.requires_grad());
  CHECK_THAT(w.requires_grad_().grad(), IsEqual(doubles({3}, {1, 1})));

  holder.requires_grad_(false);
  holder.zero_grad();
  CHECK_FALSE(w.requires_grad_().has_grad());

  w.requires_grad_(false);
  const Tensor source = leaf({4});
  sum(w.mul_(source)).backward();
  CHECK((!w.is_leaf() && source.grad().item<double>() == 1));
}

TEST_CASE("A load refuses integers that would wrap, and needs no count of batches", "[nn]") {
  nn::Module holder;
  const Tensor count = holder.register_buffer("count", zeros({}, int32));
  CHECK_ERROR(ValueError, "count*int32 cannot hold", holder.load_state_dict({{"count", tensor(int64_t{1} << 33)}}));
  holder.load_state_dict({{"count", tensor(int64_t{5})}});
  CHECK(count.item<int>() == 5);

  nn::BatchNorm1d norm(2);
  StateDict state = norm.state_dict();
  state.erase("num_batches_tracked");
  CHECK(norm.load_state_dict(state).missing_keys.empty());
}

TEST_CASE("to() converts in place, with gradients, hooks and optimizers following", "[nn]") {
  const Net net;
  optim::SGD optimizer(net.parameters(), {.lr = 0.5});
  int calls = 0;
  net.scale.register_hook([&](const Tensor& /*gradient*/) { ++calls; });
  sum(net.forward(ones({4}))).backward();
  const Tensor bias = net.fc.bias.detach().to(float64);
  const Tensor scale = net.scale.detach().to(float64);

  net.to(test_device(), float64);
  CHECK((net.steps.dtype() == int64 && net.steps.device() == test_device()));
  CHECK((net.cache.dtype() == float64 && net.fc.bias.is_leaf() && net.fc.bias.grad().device() == test_device()));
  sum(net.forward(ones({4}, float64, test_device()))).backward();
  CHECK(calls == 2);
  optimizer.step();
  CHECK_THAT(net.fc.bias.detach(), IsClose(bias - scale));
  CHECK_ERROR(TypeError, "to*floating*int32", net.to(int32));
}

TEST_CASE("to() keeps a gradient of rows as rows", "[nn]") {
  const nn::Embedding table(20000, 8);
  sum(table(tensor({3, 3, 7}))).backward();
  table.to(test_device(), float64);
  optim::SGD optimizer(table.parameters(), {.lr = 1});
  CHECK(peak_of([&] { optimizer.step(); }) < 200000);
  CHECK_THAT(table.weight.grad().narrow(0, 3, 5).select(1, 0), IsEqual(doubles({2, 0, 0, 0, 1})));
}

TEST_CASE("to() refuses to leave a view behind, and backward refuses an older graph", "[nn]") {
  const Net net;
  {
    const Tensor view = net.fc.bias[0];
    CHECK_ERROR(ValueError, "to*fc.bias*view", net.to(float64));
    CHECK(net.scale.dtype() == float32);
    net.to(Device::cpu());
  }
  const Tensor loss = sum(net.forward(ones({4})));
  net.to(test_device(), float64);
  CHECK_ERROR(Error, "moved or cast*again", grad(loss, {net.fc.weight}, {.retain_graph = true}));
  CHECK_ERROR(Error, "backward*moved or cast*again", loss.backward());
  CHECK_FALSE((net.scale.has_grad() || net.fc.weight.has_grad()));
}

TEST_CASE("A state loads whole or not at all", "[nn]") {
  const Net source;
  source.steps.fill_(7);
  Net net;
  net.to(test_device(), float64);
  const Tensor before = net.scale.detach().clone();
  StateDict state = source.state_dict();
  state["fc.bias"] = ones({3});
  CHECK_ERROR(ValueError, "fc.bias*[3]*[2]", net.load_state_dict(state, false));
  state.erase("fc.bias");
  state["other"] = ones({1});
  CHECK_ERROR(ValueError, "missing*fc.bias*unexpected*other", net.load_state_dict(state));
  CHECK_THAT(net.scale.detach(), IsEqual(before));

  const auto [missing, unexpected] = net.load_state_dict(state, false);
  CHECK((missing == Names{"fc.bias"} && unexpected == Names{"other"}));
  CHECK_THAT(net.fc.weight.detach(), IsEqual(source.fc.weight.detach().to(float64)));
  CHECK(net.steps.item<int64_t>() == 7);
  CHECK(net.fc.weight.requires_grad());
}

TEST_CASE("Tied weights are one parameter, which loads under either name", "[nn]") {
  Tied model;
  model.to(test_device());
  CHECK(model.head.weight.is_same(model.embed.weight));
  CHECK(names_of(model.named_parameters()) == Names{"embed.weight"});
  CHECK(names_of(model.state_dict()) == Names{"embed.weight", "head.weight"});
  for (const char* const key : {"embed.weight", "head.weight"}) {
    const Tensor values = randn({5, 3});
    model.load_state_dict({{key, values}});
    CHECK_THAT(model.head.weight.detach(), IsEqual(values));
  }
  const Tensor unknown = full({5, 3}, kNaN);
  model.load_state_dict({{"embed.weight", unknown}, {"head.weight", unknown.clone()}});
  CHECK_ERROR(ValueError, "embed.weight and head.weight*differ",
              model.load_state_dict({{"embed.weight", ones({5, 3})}, {"head.weight", zeros({5, 3})}}));
  CHECK_ERROR(ValueError, "missing keys: embed.weight", model.load_state_dict({}));
  CHECK_THAT(model.head.weight.detach(), IsEqual(unknown));
}

TEST_CASE("A ModuleList numbers its modules, and its copies share it", "[nn]") {
  nn::ModuleList<nn::Linear> list(2, [] { return nn::Linear(2, 2, false); });
  const nn::ModuleList<nn::Linear> copy = list;
  list.push_back(nn::Linear(2, 1, false));
  CHECK(names_of(copy.named_parameters()) == Names{"0.weight", "1.weight", "2.weight"});
  Tensor x = ones({2});
  for (const nn::Linear& layer : copy) x = layer(x);
  CHECK_THAT(x, IsEqual(copy[-1](copy[1](copy[0](ones({2}))))));
  CHECK_ERROR(IndexError, "ModuleList*3*3 modules", copy[3]);
}

TEST_CASE("A dropped module frees everything", "[nn]") {
  const int64_t before = live_bytes();
  {
    const Tied model;
    sum(model.head(model.embed(tensor({1, 2})))).backward();
    model.to(test_device(), float64);
  }
  CHECK(live_bytes() == before);
}

}  // namespace reel::test
