// Every row of the op table, through a Program and through a captured step, against the same op run eagerly.
#include <ops/table/driver.h>

#include <map>
#include <set>

namespace reel::test {
namespace {

DType usual_dtype(const Row& row) { return row.typing.result(float32) ? float32 : int32; }

bool mentions(const Error& error, std::string_view words) {
  return std::string_view(error.what()).find(words) != std::string_view::npos;
}

// Which sizes become symbols.
using Choice = bool (*)(size_t argument, size_t axis);

// A case as a program. A size of 1 stays a number, since it may stretch.
class Built {
 public:
  Built(const Case& call, const Tensors& examples, Choice is_symbol = nullptr) {
    for (const Tensor& example : examples) {
      Ints shape = example.shape();
      for (size_t axis = 0; is_symbol != nullptr && axis < shape.size(); ++axis) {
        if (shape[axis] != 1 && is_symbol(inputs.size(), axis)) shape[axis] = -1;
      }
      inputs.push_back(program.input(std::to_string(inputs.size()), shape, example.dtype()));
    }
    output = call.call(inputs);
    // Its shape is made from the symbols alone.
    inferred = zeros(output.shape(), bool_) | program.read(tensor(false));
  }

  Tensors run(const Tensors& values, const Tensors& fetches) const {
    std::map<std::string, Tensor> feeds;
    for (const Tensor& value : values) feeds.emplace(std::to_string(feeds.size()), value);
    manual_seed(5);  // As the cases of dropout do.
    return program.run(feeds, fetches);
  }

  void check_gives(const Tensors& values, const Tensor& expected) const {
    const Tensors results = run(values, {output, inferred});
    CHECK(output.dtype() == expected.dtype());
    CHECK(results[0].device() == expected.device());
    CHECK_THAT(results[0], IsEqual(expected));
    CHECK(results[1].shape() == expected.shape());
  }

  Program program;
  Tensors inputs;
  Tensor output, inferred;
};

// With as many symbols as the op, and the case itself, can do with.
Built with_symbols(const Case& call, const Tensors& examples) {
  for (const Choice choice : std::initializer_list<Choice>{[](size_t, size_t) { return true; },
                                                           [](size_t argument, size_t) { return argument == 0; },
                                                           [](size_t, size_t axis) { return axis == 0; }}) {
    try {
      return {call, examples, choice};
    } catch (const ValueError& error) {
      if (!mentions(error, "cannot be a symbol")) throw;
    }
  }
  return {call, examples};
}

// The case with every size `from` changed, and indices that any axis has.
Case resized(Case call, int64_t from, int64_t to) {
  for (Argument& argument : call.arguments) {
    std::ranges::replace(argument.shape, from, to);
    if (argument.kind == Argument::Kind::index) argument.range = {0, 1};
  }
  return call;
}

// A program refuses what the op does, and beyond that only a feed that does not fit one of its numbers, or a symbol
// that would have to stretch.
void check_resized(const Built& built, const Case& call, const Tensors& values, bool may_stretch) {
  Tensor expected;
  try {
    expected = call.call(values);
    synchronize();
  } catch (const Error&) {
    CHECK_ERROR(Error, "", built.run(values, {built.output}));
    return;
  }
  try {
    built.check_gives(values, expected);
  } catch (const ValueError& error) {
    if (!may_stretch || !mentions(error, " needs ")) throw;
  }
}

}  // namespace

TEST_CASE("Every op gives a Program its dtype and shape, or refuses the dtype at once", "[program][table]") {
  for_each_row([](const Row& row) {
    for (const DType dtype : {bool_, int32, bfloat16, float64, complex64}) {
      for (const Case& call : row.cases) {
        const Tensors values = draw(call, dtype);
        INFO(describe(call, values));
        if (!row.typing.result(dtype)) {
          CHECK_ERROR(TypeError, row.name + "*" + name_of(dtype), Built(call, values));
          continue;
        }
        const Built built(call, values);
        built.check_gives(values, call.call(values));
      }
    }
  });
}

TEST_CASE("Every op infers its shape from symbols, which 0 and 1 fit too", "[program][table]") {
  for_each_row([](const Row& row) {
    const DType dtype = usual_dtype(row);
    for (const Case& call : row.cases) {
      const Tensors values = draw(call, dtype);
      INFO(describe(call, values));
      const Built built = with_symbols(call, values);
      INFO(built.program);
      const Tensor expected = call.call(values);
      if (row.name == "squeeze" && built.output.dim() != expected.dim()) {
        CHECK_ERROR(ValueError, "squeeze needs*= 1", built.run(values, {built.output}));
        continue;
      }
      built.check_gives(values, expected);

      std::set<int64_t> sizes;
      for (const Argument& argument : call.arguments) sizes.insert(argument.shape.begin(), argument.shape.end());
      for (const Tensor& input : built.inputs) {
        for (const int64_t size : input.shape()) sizes.erase(size);  // Those that stayed numbers.
      }
      for (const int64_t from : sizes) {
        for (const int64_t to : {int64_t{0}, int64_t{1}, from + 3}) {
          CAPTURE(from, to);
          check_resized(built, call, draw(resized(call, from, to), dtype), to == 1);
        }
      }
    }
  });
}

TEST_CASE("A Program gives every op's gradients", "[program][table]") {
  for_each_row([](const Row& row) {
    if (!is_differentiable(row, float32)) return;
    const Case& call = row.cases.front();
    const Tensors values = draw(call, float32);
    const Tensors leaves = each(values, tracked);
    const Tensor output = call.call(leaves);
    const Built built(call, values);
    Tensors wanted = built.inputs;
    std::erase_if(wanted, [](const Tensor& x) { return !is_inexact(x.dtype()); });
    const Tensors fetches =
        grad(built.output, wanted, {.seed = on_device(Random().distinct(output.shape(), output.dtype()))});
    check_all_close(built.run(values, fetches), gradients(output, leaves), {0, 0});
  });
}

TEST_CASE("Every op and its gradients replay to the same bits, or are refused while recording", "[program][table]") {
  for_each_row([](const Row& row) {
    const DType dtype = usual_dtype(row);
    for (const Case& call : row.cases) {
      const auto eager = [&](const Tensors& values) {
        Tensors leaves = each(values, tracked);
        const Tensor output = call.call(leaves);
        std::erase_if(leaves, [](const Tensor& x) { return !x.requires_grad(); });
        Tensors results = output.requires_grad() ? grad(sum(abs(output)), leaves) : Tensors{};
        results.push_back(output.detach());
        return results;
      };
      const auto step = capture(eager);
      for (uint64_t turn = 0; turn < 4; ++turn) {
        const Tensors values = draw(call, dtype, Random(turn));
        INFO(describe(call, values) << ", call " << turn);
        try {
          check_all_close(step(values), eager(values), {0, 0, true});
        } catch (const Error& error) {
          // Their shapes depend on values, except that the cases of dropout set the seed.
          const std::set<std::string> refused{"bincount",          "masked_select", "nonzero",
                                              "repeat_interleave", "unique",        "dropout"};
          const bool has_mask = row.name.starts_with("index") && std::ranges::contains(values, bool_, &Tensor::dtype);
          if (turn > 0 || !(has_mask || refused.contains(row.name)) || !mentions(error, "capture: ")) throw;
          break;
        }
        if (turn == 3) CHECK(step.stats().replayed == 2);
      }
    }
  });
}

}  // namespace reel::test
