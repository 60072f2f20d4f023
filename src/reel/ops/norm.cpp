#include <reel/core/norm_calls.h>
#include <reel/ops/arithmetic.h>
#include <reel/ops/comparison.h>
#include <reel/ops/elementwise.h>
#include <reel/ops/norm.h>
#include <reel/ops/precision.h>
#include <reel/ops/reduction.h>
#include <reel/ops/unary.h>
#include <reel/ops/view.h>
#include <reel/ops/write.h>

#include <algorithm>

namespace reel {
namespace {

struct Settings {
  NormKind kind;
  NormSizes sizes;  // Of the axes in row-major order, however they lie in memory.
  double eps;
};

// Whether axis 1 is innermost in memory, and the others lie around it in order, with no gaps.
bool is_channels_last(const Tensor& x) {
  if (x.is_contiguous() || x.dim() < 3) return false;
  Shape order{0};
  for (int axis = 2; axis < x.dim(); ++axis) order.push_back(axis);
  order.push_back(1);
  return x.impl().layout.permuted(order).is_contiguous();
}

// From here on `x` is contiguous or has its channels last.
Tensor allocate_like(const Op& op, const Tensor& x) {
  return x.is_contiguous() ? op.output(x.shape(), x.dtype()) : allocate_strided(x.impl().layout, x.dtype(), x.device());
}

// A parameter as the kernels take it, or an empty handle.
Tensor packed(const Op& op, const Tensor& parameter, DType dtype) {
  const bool is_ready = !parameter.defined() || (parameter.is_contiguous() && parameter.dtype() == dtype);
  return is_ready ? parameter : copy_of(op, parameter, dtype);
}

void* data_or_null(const Tensor& x) { return x.defined() ? x.address() : nullptr; }

Normalization problem_of(const Tensor& x, const Tensor& weight, const Tensor& standards, Settings settings) {
  NormSizes& sizes = settings.sizes;
  if (!x.is_contiguous()) sizes.outer *= std::exchange(sizes.inner, 1);
  return {settings.kind, sizes, x.dtype(), x.address(), data_or_null(weight), standards.address()};
}

// Can be differentiated again, unlike the fused kernel.
void pass_composed(Backward& pass, const Tensor& x, const Tensor& weight, const Tensor& standards, Settings settings) {
  const NormSizes& sizes = settings.sizes;
  const int64_t members = sizes.channels_per_group();
  const auto in_groups = [&](const Tensor& any) {
    return reshape(any.to(standards.dtype()), {sizes.samples, sizes.outer, sizes.groups, members, sizes.inner});
  };
  const auto average = [](const Tensor& any) { return mean(any, {1, 3, 4}, true); };
  const auto stored = [&](int member) {
    return reshape(select(standards, 1, member), {sizes.samples, 1, sizes.groups, 1, 1});
  };
  const bool is_fixed = settings.kind == NormKind::fixed;
  const bool centers = !is_fixed && settings.kind != NormKind::root_mean_square;

  Tensor deviation = in_groups(x) - stored(0);
  if (centers) deviation = deviation - average(deviation);
  const Tensor scale = is_fixed ? stored(2) : rsqrt(average(square(deviation)) + settings.eps);
  const Tensor standardized = deviation * scale;
  Tensor gradient = in_groups(pass.grad());
  if (pass.wants(2)) pass.pass(2, reshape(sum(gradient, {0, 1, 4}), pass.input(2).shape));
  if (pass.wants(1)) pass.pass(1, reshape(sum(gradient * standardized, {0, 1, 4}), pass.input(1).shape));
  if (!pass.wants(0)) return;
  if (weight.defined()) gradient = gradient * reshape(weight.to(standards.dtype()), {sizes.groups, members, 1});
  if (centers) gradient = gradient - average(gradient);
  if (!is_fixed) gradient = gradient - standardized * average(gradient * standardized);
  pass.pass(0, reshape(gradient * scale, x.shape()));
}

void pass_fused(Backward& pass, const Tensor& x, const Tensor& weight, const Tensor& standards, Settings settings) {
  const Op op(pass.node().name(), pass.grad());
  Tensor gradient = pass.last_grad();
  const bool lies_alike = x.is_contiguous() ? gradient.is_contiguous() : is_channels_last(gradient);
  if (!lies_alike) {
    Tensor copy = allocate_like(op, x);
    copy_elements(copy, gradient);
    gradient = std::move(copy);
  }
  const void* const incoming = gradient.address();
  std::array<Tensor, 3> results{claim(gradient) ? reuse(gradient) : allocate_like(op, x)};
  for (size_t input = 1; input < results.size(); ++input) {
    if (pass.wants(input)) results[input] = op.output(pass.input(input).shape, standards.dtype());
  }
  op.launch(NormGradientCall{problem_of(x, packed(op, weight, standards.dtype()), standards, settings), incoming,
                             results[0].address(), data_or_null(results[1]), data_or_null(results[2])});
  for (size_t input = 0; input < results.size(); ++input) {
    if (pass.wants(input)) pass.pass(input, std::move(results[input]));
  }
}

// The inputs are x, the weight and the bias.
Tensor normalized(const char* name, const std::array<Tensor, 3>& inputs, Settings settings,
                  RunningStatistics running = {}) {
  Op op(name, inputs, 1);
  const auto& [x, weight, bias] = inputs;
  Tensor out = allocate_like(op, x);
  if (!has_data(x)) {
    op.record_zero_gradient();
    return op.finish(std::move(out));
  }
  const DType wide = accumulation_dtype(x.dtype());
  const Tensor standards = op.output({settings.sizes.sets(), 3}, wide);
  op.record([](Backward& pass,
               const auto&... saved) { is_recording ? pass_composed(pass, saved...) : pass_fused(pass, saved...); },
            x, weight, standards, settings);
  op.launch(NormCall{problem_of(x, packed(op, weight, wide), standards, settings), out.address(),
                     data_or_null(packed(op, bias, wide)), settings.eps, running});
  return op.finish(std::move(out));
}

void check_input(const char* name, const Tensor& x, double eps) {
  if (!x.defined()) Tensor::throw_empty(name);
  if (!is_floating(x.dtype())) fail<TypeError>(name, "not defined for {}; cast it to a float", name_of(x.dtype()));
  if (!(eps >= 0)) fail<ValueError>(name, "eps is {}, not 0 or more", eps);
}

void check_parameter(const char* name, const char* role, const Tensor& parameter, const Shape& shape, const Tensor& x) {
  if (!parameter.defined()) return;
  if (!is_floating(parameter.dtype()))
    fail<TypeError>(name, "the {} is {}, not floating", role, name_of(parameter.dtype()));
  if (!sizes::match(parameter.shape(), shape)) {
    fail<ValueError>(name, "the {} has shape {}, but an input of shape {} needs {}", role, to_string(parameter.shape()),
                     to_string(x.shape()), to_string(shape));
  }
  if (parameter.device() != x.device()) {
    fail<ValueError>(name, "the {} is on {} and the input on {}; move one with to()", role,
                     to_string(parameter.device()), to_string(x.device()));
  }
}

Tensor normalized_rows(const char* name, NormKind kind, const Tensor& x, const Shape& shape, const Tensor& weight,
                       const Tensor& bias, double eps) {
  REEL_DEFER(normalized_rows, name, kind, x, shape, weight, bias, eps);
  if (const autocast::Wide cast; cast) return normalized_rows(name, kind, cast(x), shape, weight, bias, eps);
  check_input(name, x, eps);
  const int rank = x.shape().rank();
  const int first = rank - shape.rank();
  bool fits = !shape.empty() && first >= 0;
  for (int axis = 0; fits && axis < shape.rank(); ++axis) fits = sizes::match(shape[axis], x.shape()[first + axis]);
  if (!fits) {
    fail<ValueError>(name, "the normalized shape {} is not one or more trailing axes of the input's {}",
                     to_string(shape), to_string(x.shape()));
  }
  check_parameter(name, "weight", weight, shape, x);
  check_parameter(name, "bias", bias, shape, x);
  const NormSizes sizes{sizes::product(name, x.shape(), 0, first), 1, sizes::product(name, x.shape(), first, rank), 1,
                        1};
  return normalized(name, {x.contiguous(), weight, bias}, {kind, sizes, eps});
}

Shape implied_shape(const Tensor& x, const Tensor& weight, const Tensor& bias) {
  if (weight.defined()) return weight.shape();
  if (bias.defined()) return bias.shape();
  return x.defined() && x.dim() > 0 ? Shape{x.shape().back()} : Shape{};
}

// Checks what batch and group normalization have in common, and returns `x` in an order that their kernels read.
Tensor readable_channels(const char* name, const Tensor& x, const Tensor& weight, const Tensor& bias, double eps) {
  check_input(name, x, eps);
  if (x.dim() < 2) fail<ValueError>(name, "the input has shape {}, not [batch, channels, ...]", to_string(x.shape()));
  check_parameter(name, "weight", weight, {x.shape()[1]}, x);
  check_parameter(name, "bias", bias, {x.shape()[1]}, x);
  return is_channels_last(x) ? x : x.contiguous();
}

void check_running(const char* name, const Tensor& x, const Tensor& mean, const Tensor& variance,
                   const BatchNormOptions& options) {
  check_parameter(name, "running_mean", mean, {x.shape()[1]}, x);
  check_parameter(name, "running_var", variance, {x.shape()[1]}, x);
  if (mean.defined() != variance.defined())
    fail<ValueError>(name, "give both running_mean and running_var, or neither");
  if (!mean.defined() && !options.training) {
    fail<ValueError>(name, "outside training it needs running statistics; give them, or set .training = true");
  }
  if (!mean.defined()) return;
  if (is_recording && (mean.requires_grad() || variance.requires_grad())) {
    fail<ValueError>(name, "the running statistics are tracked, but have no gradient; detach them");
  }
  if (!options.training) return;
  if (options.momentum && !(*options.momentum >= 0 && *options.momentum <= 1)) {
    fail<ValueError>(name, "the momentum is {}, not between 0 and 1", *options.momentum);
  }
  check_writable(name, mean);
  check_writable(name, variance);
  if (may_overlap(mean, variance)) fail<ValueError>(name, "running_mean and running_var share memory; clone one");
  const Tensor& batches = options.num_batches_tracked;
  if (!batches.defined() && !options.momentum)
    fail<ValueError>(name, "without a momentum it needs num_batches_tracked");
  if (batches.defined() && (batches.dtype() != int64 || batches.numel() != 1 || batches.device() != x.device())) {
    fail<ValueError>(name, "num_batches_tracked must be one int64 on {}", to_string(x.device()));
  }
}

// 1 / max(the p-norm along `axis`, eps), with a finite gradient where the norm is 0.
Tensor inverse_norm(const Tensor& x, double p, int axis, double eps) {
  if (p == 2 && eps * eps >= std::numeric_limits<float>::min()) {
    return rsqrt(clamp(sum(square(x), axis, true), eps * eps, None));
  }
  if (std::isinf(p)) return reciprocal(clamp(max(abs(x), axis, true), eps, None));
  const Tensor is_zero = x == 0;
  const Tensor powers = sum(where(is_zero, 0, pow(where(is_zero, 1, abs(x)), p)), axis, true);
  const Tensor is_null = powers == 0;
  return reciprocal(clamp(where(is_null, 0, pow(where(is_null, 1, powers), 1 / p)), eps, None));
}

}  // namespace

Tensor detail::layer_norm(const Tensor& x, const Shape& normalized_shape, const Tensor& weight, const Tensor& bias,
                          double eps) {
  return normalized_rows("layer_norm", NormKind::rows, x, normalized_shape, weight, bias, eps);
}

Tensor layer_norm(const Tensor& x, const Tensor& weight, const Tensor& bias, double eps) {
  return detail::layer_norm(x, implied_shape(x, weight, bias), weight, bias, eps);
}

Tensor detail::rms_norm(const Tensor& x, const Shape& normalized_shape, const Tensor& weight,
                        std::optional<double> eps) {
  const bool is_double = x.defined() && x.dtype() == float64;
  const double epsilon = is_double ? std::numeric_limits<double>::epsilon() : std::numeric_limits<float>::epsilon();
  return normalized_rows("rms_norm", NormKind::root_mean_square, x, normalized_shape, weight, {},
                         eps.value_or(epsilon));
}

Tensor rms_norm(const Tensor& x, const Tensor& weight, std::optional<double> eps) {
  return detail::rms_norm(x, implied_shape(x, weight, {}), weight, eps);
}

Tensor batch_norm(const Tensor& x, const Tensor& running_mean, const Tensor& running_var,
                  const BatchNormOptions& options) {
  REEL_DEFER(batch_norm, x, running_mean, running_var, options);
  constexpr const char* kName = "batch_norm";
  const Tensor input = readable_channels(kName, x, options.weight, options.bias, options.eps);
  check_running(kName, x, running_mean, running_var, options);
  const Shape& shape = x.shape();
  const NormSizes sizes{1, shape[0], shape[1], sizes::product(kName, shape, 2, shape.rank()), shape[1]};
  if (options.training && sizes.outer == 1 && sizes.inner == 1) {
    fail<ValueError>(
        kName, "an input of shape {} has one value per channel, too few to train on; drop that batch, or use eval()",
        to_string(shape));
  }
  const Settings settings{options.training ? NormKind::channels : NormKind::fixed, sizes, options.eps};
  const std::array inputs{input, options.weight, options.bias};
  if (in_shape_pass() && options.training) {
    for (const Tensor* const kept : {&running_mean, &running_var, &options.num_batches_tracked}) {
      if (kept->defined()) kept->zero_();  // Tells the program what is written to.
    }
  }
  if (!running_mean.defined() || !has_data(x) || (options.training && is_recomputing)) {
    return normalized(kName, inputs, settings);
  }

  // The kernel works on copies of statistics that are of another dtype or layout, or lie in memory that it reads.
  const Op op(kName, x.device());
  const auto working = [&](const Tensor& kept) {
    const bool is_read =
        std::ranges::any_of(inputs, [&](const Tensor& any) { return any.defined() && may_overlap(any, kept); });
    return is_read ? copy_of(op, kept, accumulation_dtype(x.dtype())) : packed(op, kept, accumulation_dtype(x.dtype()));
  };
  const Tensor mean = working(running_mean);
  const Tensor variance = working(running_var);
  const Tensor& batches = options.num_batches_tracked;
  const bool averages = options.training && !options.momentum;
  Tensor out = normalized(kName, inputs, settings,
                          {mean.address(), variance.address(), options.momentum.value_or(0),
                           averages ? static_cast<const int64_t*>(batches.address()) : nullptr});
  if (!options.training) return out;
  for (const auto& [kept, updated] : {std::pair{&running_mean, &mean}, {&running_var, &variance}}) {
    if (!updated->is_same(*kept)) copy_elements(*kept, *updated, Target::existing);
    kept->impl().storage->bump_version();
  }
  if (batches.defined()) batches.add_(1);
  return out;
}

Tensor group_norm(const Tensor& x, int64_t num_groups, const GroupNormOptions& options) {
  REEL_DEFER(group_norm, x, num_groups, options);
  constexpr const char* kName = "group_norm";
  if (const autocast::Wide cast; cast) return group_norm(cast(x), num_groups, options);
  const Tensor input = readable_channels(kName, x, options.weight, options.bias, options.eps);
  const Shape& shape = x.shape();
  if (!sizes::at_most(1, num_groups) || !sizes::divides(num_groups, shape[1])) {
    fail<ValueError>(kName, "{} channels do not divide into {} groups", sizes::text(shape[1]), sizes::text(num_groups));
  }
  const NormSizes sizes{shape[0], 1, shape[1], sizes::product(kName, shape, 2, shape.rank()), num_groups};
  return normalized(kName, {input, options.weight, options.bias}, {NormKind::channels, sizes, options.eps});
}

Tensor normalize(const Tensor& x, const NormalizeOptions& options) {
  REEL_DEFER(normalize, x, options);
  if (const autocast::Wide cast; cast) return normalize(cast(x), options);
  const Op op("normalize", x);
  check_input(op.name(), x, options.eps);
  if (!(options.p > 0)) op.fail<ValueError>("p is {}, not positive", options.p);
  const int axis = op.lane_axis(options.axis, x);
  if (!has_data(x)) return x.clone();
  const Tensor wide = x.to(accumulation_dtype(x.dtype()));
  return (wide * inverse_norm(wide, options.p, axis, options.eps)).to(x.dtype());
}

Tensor cosine_similarity(const Tensor& x1, const Tensor& x2, Axis axis, double eps) {
  REEL_DEFER(cosine_similarity, x1, x2, axis, eps);
  if (const autocast::Wide cast; cast) return cosine_similarity(cast(x1), cast(x2), axis, eps);
  const Op op("cosine_similarity", x1, x2);
  const DType dtype = promote(x1.dtype(), x2.dtype());
  check_input(op.name(), dtype == x1.dtype() ? x1 : x2, eps);
  Shape shape = x1.shape();
  if (!sizes::broadcast(shape, x2.shape())) {
    op.fail<ValueError>("the shapes {} and {} do not broadcast", to_string(x1.shape()), to_string(x2.shape()));
  }
  const int along = op.axis(axis, shape.rank());
  // Each length is taken once, and not once for every vector that it meets.
  const auto vectors = [&](const Tensor& x) {
    Shape own = x.shape();
    while (own.rank() < shape.rank()) own = own.with_new(0, 1);
    own[along] = shape[along];
    const Tensor wide = x.to(accumulation_dtype(dtype));
    return own == x.shape() ? wide : expand(wide, own);
  };
  const Tensor a = vectors(x1);
  const Tensor b = vectors(x2);
  return squeeze(sum(a * b, along, true) * inverse_norm(a, 2, along, eps) * inverse_norm(b, 2, along, eps), along)
      .to(dtype);
}

}  // namespace reel
