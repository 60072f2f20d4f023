// Convolution and pooling.
#include <ops/table/row.h>

#include <algorithm>
#include <limits>

namespace reel::test {
namespace {

constexpr Typing kFloats{Gives::type_error, Gives::type_error, Gives::same, Gives::type_error};

// One spatial axis. `before` and `after` are the padding.
struct Slide {
  int64_t size, stride = 1, before = 0, dilation = 1, after = before;

  int64_t outputs(int64_t length, bool ceil_mode = false) const {
    int64_t count = 0;
    while (count * stride + (size - 1) * dilation < before + length + after) ++count;
    const bool leaves_some = (count - 1) * stride + (size - 1) * dilation + 1 < before + length + after;
    return count + int64_t{ceil_mode && leaves_some && count * stride < before + length};
  }
};
using Slides = std::vector<Slide>;

PerAxis setting(const Slides& slides, int64_t Slide::* field) {
  return slides.size() == 1 ? PerAxis(slides[0].*field) : PerAxis(slides[0].*field, slides[1].*field);
}

Ints output_shape(Ints shape, const Slides& slides, bool ceil_mode = false) {
  const size_t first = shape.size() - slides.size();
  for (size_t i = 0; i < slides.size(); ++i) shape[first + i] = slides[i].outputs(shape[first + i], ceil_mode);
  return shape;
}

enum class Lies : uint8_t { inside, on_padding, past_padding };

// Calls `visit(tap, position, lies)` for the window of output `at`, in row-major order.
void for_each_tap(const Ints& shape, const Slides& slides, const Ints& at, const auto& visit) {
  const size_t first = shape.size() - slides.size();
  Ints sizes;
  for (const Slide& slide : slides) sizes.push_back(slide.size);
  for_each_position(sizes, [&](const Ints& tap) {
    Ints position = at;
    Lies lies = Lies::inside;
    for (size_t i = 0; i < slides.size(); ++i) {
      const int64_t place = at[first + i] * slides[i].stride + tap[i] * slides[i].dilation - slides[i].before;
      position[first + i] = place;
      if (place < 0 || place >= shape[first + i]) lies = std::max(lies, Lies::on_padding);
      if (place >= shape[first + i] + slides[i].after) lies = Lies::past_padding;
    }
    visit(tap, position, lies);
  });
}

Case conv_case(const Ints& shape, int64_t outputs, const Slides& slides, int64_t groups = 1, bool has_bias = true) {
  const size_t channel_axis = shape.size() - slides.size() - 1;
  Ints weight{outputs, shape[channel_axis] / groups};
  for (const Slide& slide : slides) weight.push_back(slide.size);
  std::vector<Argument> arguments{{shape, kInsideUnit}, {weight, kInsideUnit}};
  if (has_bias) arguments.push_back({{outputs}});
  const bool is_same = std::ranges::any_of(slides, [](const Slide& slide) { return slide.before != slide.after; });
  const ConvOptions options{.stride = setting(slides, &Slide::stride),
                            .padding = is_same ? Padding("same") : Padding(setting(slides, &Slide::before)),
                            .dilation = setting(slides, &Slide::dilation),
                            .groups = groups};
  return {"", arguments,
          [=](Tensors x) {
            return (slides.size() == 1 ? conv1d : conv2d)(x[0], x[1], has_bias ? x[2] : Tensor(), options);
          },
          [=](const Arrays& x) {
            Ints result = output_shape(shape, slides);
            result[channel_axis] = outputs;
            return generate(result, [&](const Ints& at) {
              const int64_t filter = at[channel_axis];
              Value sum = has_bias ? x[2]({filter}) : 0;
              for_each_tap(shape, slides, at, [&](Ints tap, Ints position, Lies lies) {
                tap.insert(tap.begin(), {filter, 0});
                for (; lies == Lies::inside && tap[1] < weight[1]; ++tap[1]) {
                  position[channel_axis] = filter / (outputs / groups) * weight[1] + tap[1];
                  sum += x[0](position) * x[1](tap);
                }
              });
              return sum;
            });
          }};
}

// Row-major, and then with the channels adjacent in memory, which takes other kernels.
std::vector<Case> in_both_orders(size_t axes, std::vector<Case> cases) {
  for (size_t i = 0, count = cases.size(); i < count; ++i) {
    cases.push_back(cases[i]);
    cases.back().label = "channels last";
    cases.back().call = [axes, call = cases[i].call](Tensors x) {
      Shape to_end;
      Shape back;
      const int64_t channels = x[0].dim() - static_cast<int64_t>(axes) - 1;
      for (int64_t axis = 0; axis < x[0].dim(); ++axis) {
        to_end.push_back(axis < channels ? axis : axis + 1 == x[0].dim() ? channels : axis + 1);
        back.push_back(axis < channels ? axis : axis == channels ? x[0].dim() - 1 : axis - 1);
      }
      return call({x[0].permute(to_end).contiguous().permute(back)});
    };
  }
  return cases;
}

Case max_case(const Ints& shape, const Slides& slides, bool ceil_mode = false) {
  const MaxPoolOptions options{.stride = setting(slides, &Slide::stride),
                               .padding = setting(slides, &Slide::before),
                               .dilation = setting(slides, &Slide::dilation),
                               .ceil_mode = ceil_mode};
  return {"",
          {{shape}},
          [=](Tensors x) {
            return (slides.size() == 1 ? max_pool1d : max_pool2d)(x[0], setting(slides, &Slide::size), options);
          },
          [=](const Arrays& x) {
            return generate(output_shape(shape, slides, ceil_mode), [&](const Ints& at) {
              Real largest = -std::numeric_limits<Real>::infinity();
              for_each_tap(shape, slides, at, [&](const Ints& /*tap*/, const Ints& position, Lies lies) {
                if (lies == Lies::inside) largest = std::max(largest, x[0](position).real());
              });
              return Value(largest);
            });
          }};
}

Case average_case(const Ints& shape, const Slides& slides, AvgPoolOptions options = {}) {
  options.stride = setting(slides, &Slide::stride);
  options.padding = setting(slides, &Slide::before);
  return {"",
          {{shape}},
          [=](Tensors x) {
            return (slides.size() == 1 ? avg_pool1d : avg_pool2d)(x[0], setting(slides, &Slide::size), options);
          },
          [=](const Arrays& x) {
            return generate(output_shape(shape, slides, options.ceil_mode), [&](const Ints& at) {
              Value sum = 0;
              int64_t counted = 0;
              for_each_tap(shape, slides, at, [&](const Ints& /*tap*/, const Ints& position, Lies lies) {
                if (lies == Lies::inside) sum += x[0](position);
                if (lies == Lies::inside || (lies == Lies::on_padding && options.count_include_pad)) ++counted;
              });
              return sum / static_cast<Real>(options.divisor_override.value_or(counted));
            });
          }};
}

Case adaptive_case(const Ints& shape, const Ints& sizes) {
  return {"",
          {{shape}},
          [=](Tensors x) {
            return sizes.size() == 1 ? adaptive_avg_pool1d(x[0], sizes[0])
                                     : adaptive_avg_pool2d(x[0], {sizes[0], sizes[1]});
          },
          [=](const Arrays& x) {
            Array result = x[0];
            for (size_t i = 0; i < sizes.size(); ++i) {
              const size_t axis = shape.size() - sizes.size() + i;
              Ints next = result.shape;
              next[axis] = sizes[i];
              result = generate(next, [&](Ints at) {
                const int64_t part = at[axis];
                Value sum = 0;
                Real counted = 0;
                for (at[axis] = 0; at[axis] < shape[axis]; ++at[axis]) {
                  if ((at[axis] + 1) * sizes[i] <= part * shape[axis]) continue;
                  if (at[axis] * sizes[i] >= (part + 1) * shape[axis]) break;
                  sum += result(at);
                  ++counted;
                }
                return sum / counted;
              });
            }
            return result;
          }};
}

std::vector<Row> window_rows() {
  return {
      {"conv1d",
       kFloats,
       Accuracy::cancelling,
       {conv_case({2, 2, 4}, 2, {{2}}), conv_case({3, 9}, 2, {{3, 2, 1}}, 1, false),
        conv_case({2, 4, 11}, 6, {{3, 3, 4, 2}}, 2), conv_case({2, 5, 13}, 5, {{4, 1, 1, 1, 2}}, 5),
        conv_case({1, 2, 14}, 2, {{3, 4, 2, 2}}, 2), conv_case({0, 2, 5}, 3, {{2}}),
        conv_case({2, 2, 0}, 3, {{2, 1, 1}})}},
      {"conv2d",
       kFloats,
       Accuracy::cancelling,
       {conv_case({1, 2, 3, 3}, 2, {{2}, {2, 1, 1}}), conv_case({2, 1, 5, 6}, 3, {{3, 1, 1}, {3, 1, 1}}),
        conv_case({3, 6, 5}, 2, {{3, 2, 1}, {2, 1, 2, 2}}, 1, false), conv_case({2, 8, 2, 3}, 3, {{1}, {1}}),
        conv_case({1, 4, 2, 3}, 6, {{1}, {1}}, 2), conv_case({2, 3, 5, 4}, 2, {{1, 2}, {1, 3, 2}}),
        conv_case({1, 16, 3, 4}, 4, {{2, 2, 1}, {2}}, 2),
        conv_case({1, 2, 4, 5}, 2, {{2, 1, 0, 1, 1}, {2, 1, 1, 3, 2}}),
        conv_case({2, 8, 3, 7}, 8, {{3, 1, 1}, {3, 1, 1}}, 8),
        conv_case({1, 3, 5, 11}, 3, {{2, 2, 1, 2}, {3, 2}}, 3, false), conv_case({2, 2, 3, 4}, 6, {{2}, {3, 1, 1}}, 2),
        conv_case({1, 2, 3, 3}, 18, {{2}, {2}}, 2), conv_case({0, 2, 3, 3}, 2, {{2}, {2}}),
        conv_case({2, 0, 3, 3}, 2, {{2}, {2}}), conv_case({2, 2, 3, 3}, 0, {{2}, {2}})}},
      {"max_pool1d", kFloats, Accuracy::exact,
       in_both_orders(1, {max_case({2, 2, 5}, {{2, 2}}), max_case({3, 12}, {{3, 2, 1, 2}}, true),
                          max_case({1, 8, 7}, {{3, 1, 1}}), max_case({0, 2, 4}, {{2, 2}})})},
      {"max_pool2d", kFloats, Accuracy::exact,
       in_both_orders(2, {max_case({1, 2, 3, 4}, {{2, 1}, {2, 2}}), max_case({2, 5, 9}, {{3, 2, 1}, {2, 2, 1}}, true),
                          max_case({1, 8, 3, 4}, {{2, 3}, {2, 1, 1, 2}}), max_case({3, 7, 2, 2}, {{2, 2}, {2, 2}}),
                          max_case({2, 0, 2, 2}, {{2, 2}, {2, 2}})})},
      {"avg_pool1d", kFloats, Accuracy::cancelling,
       in_both_orders(1, {average_case({2, 2, 5}, {{2, 2}}), average_case({3, 12}, {{3, 2, 1}}, {.ceil_mode = true}),
                          average_case({1, 8, 9}, {{4, 1, 2}}, {.count_include_pad = false})})},
      {"avg_pool2d", kFloats, Accuracy::cancelling,
       in_both_orders(
           2, {average_case({1, 2, 3, 4}, {{2, 1, 1}, {2, 2}}),
               average_case({2, 6, 10}, {{3, 2, 1}, {3, 2}}, {.ceil_mode = true}),
               average_case({1, 8, 4, 4}, {{3, 2, 1}, {2, 3, 1}}, {.ceil_mode = true, .count_include_pad = false}),
               average_case({3, 7, 2, 3}, {{2, 2}, {2, 1}}, {.divisor_override = 3}),
               average_case({0, 2, 2, 2}, {{2, 2}, {2, 2}})})},
      {"adaptive_avg_pool1d", kFloats, Accuracy::cancelling,
       in_both_orders(1, {adaptive_case({2, 2, 5}, {3}), adaptive_case({3, 18}, {6}), adaptive_case({1, 8, 3}, {7}),
                          adaptive_case({2, 3, 4}, {1}), adaptive_case({2, 3, 4}, {0})})},
      {"adaptive_avg_pool2d", kFloats, Accuracy::cancelling,
       in_both_orders(2, {adaptive_case({1, 2, 3, 5}, {2, 2}), adaptive_case({2, 4, 17}, {5, 7}),
                          adaptive_case({2, 8, 2, 3}, {1, 1}), adaptive_case({0, 2, 3, 3}, {2, 2})})},
  };
}

const InTable kFamily(window_rows);

}  // namespace
}  // namespace reel::test
