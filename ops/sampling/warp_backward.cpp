#include "ops/overlap.h"
#include "ops/sampling/bilinear.h"

namespace percept::ops {
namespace {

using bilinear::Sites;

// Each is absent if it is not wanted.
struct Wanted {
  View<4> input, positions, weights = {};

  void clear(Context& context) const {
    for (const View<4>& grad : {input, positions, weights}) fill(context, grad);
  }
};

View<4> checked_gradient(const Checks<>& check, const char* name, const View<4>& grad,
                         const View<4>& of) {
  return Views::is_given(grad) ? checked_volume(check, name, grad, shape_of(of), of.dtype)
                               : View<4>{};
}

// Runs the gather, and with it finds the slopes that are wanted.
void gather_with_slopes(Context& context, dispatch::BilinearGatherArgs gather, const Wanted& wanted,
                        bool deterministic) {
  const Sites& sites = gather.sites;
  if (!wanted.positions && !wanted.weights) {
    if (gather.out) dispatch::bilinear_gather_stub(context, {sites, gather.image, gather.out});
    return;
  }
  const DType real = real_type(gather.image.dtype);
  const auto like = [&](const View<4>& view) {
    return scratch_view(context, real, shape_of(view));
  };
  const auto in_real = [&](const View<4>& grad) {
    return !grad || grad.dtype == real ? grad : like(grad);
  };
  const dispatch::SlopeMaps slopes{in_real(wanted.positions), in_real(wanted.weights)};
  gather.image = bilinear::image_to_read(context, gather.image, sites);
  if (sites.taps == 0 && !sites.divisor.totals) {
    gather.slopes = slopes;
    dispatch::bilinear_gather_stub(context, gather);
  } else {
    const Shape<4> by_corner{gather.image.size[0], dispatch::kCorners, sites.height, sites.width};
    gather.dots = scratch_view(context, real, by_corner);
    dispatch::bilinear_gather_stub(context, gather);
    const View<4> scattered = sites.divisor.totals ? like(sites.divisor.totals) : View<4>{};
    if (scattered) bilinear::scatter(context, {sites, gather.dots, scattered, deterministic, true});
    dispatch::bilinear_slopes_stub(context, {sites, gather.dots, scattered, slopes});
  }
  copy_unless_same(context, slopes.of_positions, wanted.positions);
  copy_unless_same(context, slopes.of_weights, wanted.weights);
}

// For the two operators that read.
void gather_backward(Context& context, const Sites& sites, const View<4>& grad,
                     const View<4>& input, const Wanted& wanted, bool deterministic) {
  if (wanted.input) bilinear::scatter(context, {sites, grad, wanted.input, deterministic});
  gather_with_slopes(context, {sites, input, {}, grad}, wanted, deterministic);
}

}  // namespace

void sample_patches::backward(Context& context, const View<4>& grad, const View<4>& input,
                              const View<3>& coords, const Gradients& grads, const Params& params) {
  const Call call(context);
  const Checks check(kName);
  check.gradient(grad, result_shape(input, coords, params), {"input", input});
  Wanted wanted{checked_gradient(check, "the gradient of input", grads.input, input), {}};
  if (Views::is_given(grads.coords)) {
    check_result(check, {"the gradient of coords", grads.coords}, coords.size, coords.dtype);
    wanted.positions = bilinear::as_row(grads.coords);
  }
  check_apart(check,
              {{"the gradient of input", grads.input}, {"the gradient of coords", grads.coords}},
              {{"grad", grad}, {"input", input}, {"coords", coords}});
  if (grad.numel() == 0 || input.numel() == 0) return wanted.clear(context);
  gather_backward(context, bilinear::sites_of_patches(context, coords, input, params),
                  bilinear::as_row(context, grad), input, wanted, params.deterministic);
}

void warp::backward(Context& context, const View<4>& grad, const View<4>& input,
                    const View<4>& flow, const Gradients& grads, const Params& params) {
  const Call call(context);
  const Checks check(kName);
  check.gradient(grad, result_shape(input, flow), {"input", input});
  const Wanted wanted{checked_gradient(check, "the gradient of input", grads.input, input),
                      checked_gradient(check, "the gradient of flow", grads.flow, flow)};
  check_apart(check, {{"the gradient of input", grads.input}, {"the gradient of flow", grads.flow}},
              {{"grad", grad}, {"input", input}, {"flow", flow}});
  if (grad.numel() == 0 || input.numel() == 0) return wanted.clear(context);
  gather_backward(context, bilinear::sites_of_flow(context, flow, input, params.padding), grad,
                  input, wanted, params.deterministic);
}

void splat::backward(Context& context, const View<4>& grad, const View<4>& input,
                     const View<4>& flow, const View<4>& weight, const Gradients& grads,
                     const Params& params) {
  const Call call(context);
  const Checks check(kName);
  check.gradient(grad, result_shape(input, flow, weight, params), {"input", input});
  check.that(Views::is_given(weight) || !Views::is_given(grads.weight),
             "an absent weight has no gradient");
  const Wanted wanted{checked_gradient(check, "the gradient of input", grads.input, input),
                      checked_gradient(check, "the gradient of flow", grads.flow, flow),
                      checked_gradient(check, "the gradient of weight", grads.weight, weight)};
  check_apart(check,
              {{"the gradient of input", grads.input},
               {"the gradient of flow", grads.flow},
               {"the gradient of weight", grads.weight}},
              {{"grad", grad}, {"input", input}, {"flow", flow}, {"weight", weight}});
  if (grad.numel() == 0) return wanted.clear(context);
  gather_with_slopes(
      context,
      {bilinear::sites_of_splat(context, input, flow, weight, params), grad, wanted.input, input},
      wanted, params.deterministic);
}

}  // namespace percept::ops
