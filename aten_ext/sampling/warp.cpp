// sample_patches, warp and splat.
#include "ops/sampling/warp.h"

#include <ATen/Context.h>
#include <percept/warp.h>

#include "aten_ext/bridge.h"
#include "aten_ext/registration.h"
#include "aten_ext/sampling/splat_derivative.h"
#include "ops/taps.h"

namespace percept {
namespace aten {
namespace {

using at::Tensor;

// Contiguous or channels-last, as `model` is.
Tensor warp_result(c10::SymIntArrayRef shape, const Tensor& model) {
  return empty_result(shape, model.options().memory_format(model.suggest_memory_format()));
}

// Undefined unless it is wanted.
Tensor warp_gradient(const Tensor& of, bool wanted) {
  return wanted ? warp_result(of.sym_sizes(), of) : Tensor();
}

std::vector<Tensor> warp_gradients(std::vector<Tensor> grads) {
  std::erase_if(grads, [](const Tensor& grad) { return !grad.defined(); });
  return grads;
}

ops::sample_patches::Params patches_params(at::IntArrayRef radius, std::string_view padding,
                                           std::string_view order) {
  const char* op = ops::sample_patches::kName;
  return {pair_of(op, "radius", radius), ops::padding_named(op, padding),
          ops::order_named(op, order), at::globalContext().deterministicAlgorithms()};
}

Tensor patches_forward(const Tensor& input, const Tensor& coords, at::IntArrayRef radius,
                       std::string_view padding, std::string_view order) {
  const auto params = patches_params(radius, padding, order);
  const auto shape = ops::sample_patches::checked_shape<Tensors>(input, coords, params);
  Tensor out = empty_result(shape, input.options());
  compute_on(out, [&](Context& context) {
    ops::sample_patches::run(context, view_of<4>(input), view_of<3>(coords), view_of<4>(out),
                             params);
  });
  return out;
}

std::vector<Tensor> patches_backward(const Tensor& grad, const Tensor& input, const Tensor& coords,
                                     at::IntArrayRef radius, std::string_view padding,
                                     std::string_view order, std::array<bool, 2> wanted) {
  const auto params = patches_params(radius, padding, order);
  const auto shape = ops::sample_patches::checked_shape<Tensors>(input, coords, params);
  Checks(ops::sample_patches::kName).gradient(grad, shape, {"input", input});
  const Tensor of_input = warp_gradient(input, wanted[0]);
  const Tensor of_coords = warp_gradient(coords, wanted[1]);
  compute_on(grad, [&](Context& context) {
    ops::sample_patches::backward(context, view_of<4>(grad), view_of<4>(input), view_of<3>(coords),
                                  {view_of<4>(of_input), view_of<3>(of_coords)}, params);
  });
  return warp_gradients({of_input, of_coords});
}

ops::warp::Params warp_params(std::string_view padding) {
  return {ops::padding_named(ops::warp::kName, padding),
          at::globalContext().deterministicAlgorithms()};
}

Tensor warp_forward(const Tensor& input, const Tensor& flow, std::string_view padding) {
  const auto params = warp_params(padding);
  const auto shape = ops::warp::checked_shape<Tensors>(input, flow);
  Tensor out = warp_result(shape, input);
  compute_on(out, [&](Context& context) {
    ops::warp::run(context, view_of<4>(input), view_of<4>(flow), view_of<4>(out), params);
  });
  return out;
}

std::vector<Tensor> warp_backward(const Tensor& grad, const Tensor& input, const Tensor& flow,
                                  std::string_view padding, std::array<bool, 2> wanted) {
  const auto params = warp_params(padding);
  const auto shape = ops::warp::checked_shape<Tensors>(input, flow);
  Checks(ops::warp::kName).gradient(grad, shape, {"input", input});
  const Tensor of_input = warp_gradient(input, wanted[0]), of_flow = warp_gradient(flow, wanted[1]);
  compute_on(grad, [&](Context& context) {
    ops::warp::backward(context, view_of<4>(grad), view_of<4>(input), view_of<4>(flow),
                        {view_of<4>(of_input), view_of<4>(of_flow)}, params);
  });
  return warp_gradients({of_input, of_flow});
}

ops::splat::Params splat_params(std::optional<std::string_view> normalize, double eps) {
  return {ops::splat::normalize_named(normalize), eps,
          at::globalContext().deterministicAlgorithms()};
}

Tensor splat_forward(const Tensor& input, const Tensor& flow,
                     const std::optional<Tensor>& optional_weight,
                     std::optional<std::string_view> normalize, double eps) {
  const auto params = splat_params(normalize, eps);
  const Tensor weight = optional_weight.value_or(Tensor());
  const auto shape = ops::splat::checked_shape<Tensors>(input, flow, weight, params);
  Tensor out = warp_result(shape, input);
  compute_on(out, [&](Context& context) {
    ops::splat::run(context, view_of<4>(input), view_of<4>(flow), view_of<4>(weight),
                    view_of<4>(out), params);
  });
  return out;
}

std::vector<Tensor> splat_backward(const Tensor& grad, const Tensor& input, const Tensor& flow,
                                   const std::optional<Tensor>& optional_weight,
                                   std::optional<std::string_view> normalize, double eps,
                                   std::array<bool, 3> wanted) {
  const auto params = splat_params(normalize, eps);
  const Tensor weight = optional_weight.value_or(Tensor());
  const auto shape = ops::splat::checked_shape<Tensors>(input, flow, weight, params);
  const Checks check(ops::splat::kName);
  check.gradient(grad, shape, {"input", input});
  check.that(weight.defined() || !wanted[2], "an absent weight has no gradient");
  const Tensor of_input = warp_gradient(input, wanted[0]), of_flow = warp_gradient(flow, wanted[1]);
  const Tensor of_weight = warp_gradient(weight, wanted[2]);
  compute_on(grad, [&](Context& context) {
    ops::splat::backward(
        context, view_of<4>(grad), view_of<4>(input), view_of<4>(flow), view_of<4>(weight),
        {view_of<4>(of_input), view_of<4>(of_flow), view_of<4>(of_weight)}, params);
  });
  return warp_gradients({of_input, of_flow, of_weight});
}

TORCH_LIBRARY_FRAGMENT(percept, m) {
  Operator(m,
           "sample_patches(Tensor input, Tensor coords, int[2] radius=0, *, "
           "str padding=\"zeros\", str order=\"yx\") -> Tensor")
      .kernel<patches_forward>()
      .gradient({.subject = "sample_patches",
                 .backward = "_sample_patches_backward",
                 .of = {"input", "coords"},
                 .linear_in = {{"input"}}})
      .batch_first();

  Operator(m,
           "_sample_patches_backward(Tensor grad, Tensor input, Tensor coords, int[2] radius, "
           "str padding, str order, bool[2] wanted) -> Tensor[]")
      .kernel<patches_backward>()
      .batch_first();

  Operator(m, "warp(Tensor input, Tensor flow, *, str padding=\"zeros\") -> Tensor")
      .kernel<warp_forward>()
      .gradient({.subject = "warp",
                 .backward = "_warp_backward",
                 .of = {"input", "flow"},
                 .linear_in = {{"input"}}})
      .batch_first();

  Operator(m,
           "_warp_backward(Tensor grad, Tensor input, Tensor flow, str padding, bool[2] wanted) "
           "-> Tensor[]")
      .kernel<warp_backward>()
      .batch_first();

  Operator(m,
           "splat(Tensor input, Tensor flow, Tensor? weight=None, *, str? normalize=None, "
           "float eps=1e-07) -> Tensor")
      .kernel<splat_forward>()
      .gradient({.subject = "splat",
                 .backward = "_splat_backward",
                 .of = {"input", "flow", "weight"},
                 .linear_in = {{"input"}, {"weight"}},
                 .second = differentiate_splat_gradients})
      .batch_first();

  Operator(m,
           "_splat_backward(Tensor grad, Tensor input, Tensor flow, Tensor? weight, "
           "str? normalize, float eps, bool[3] wanted) -> Tensor[]")
      .kernel<splat_backward>()
      .batch_first();
}

}  // namespace
}  // namespace aten

at::Tensor sample_patches(const at::Tensor& input, const at::Tensor& coords, Pair radius,
                          std::string_view padding, std::string_view order) {
  static const auto op =
      aten::find_operator<decltype(aten::patches_forward)>("percept::sample_patches");
  return op.call(input, coords, radius, padding, order);
}

at::Tensor warp(const at::Tensor& input, const at::Tensor& flow, std::string_view padding) {
  static const auto op = aten::find_operator<decltype(aten::warp_forward)>("percept::warp");
  return op.call(input, flow, padding);
}

at::Tensor splat(const at::Tensor& input, const at::Tensor& flow,
                 const std::optional<at::Tensor>& weight, std::optional<std::string_view> normalize,
                 double eps) {
  static const auto op = aten::find_operator<decltype(aten::splat_forward)>("percept::splat");
  return op.call(input, flow, weight, normalize, eps);
}

}  // namespace percept
