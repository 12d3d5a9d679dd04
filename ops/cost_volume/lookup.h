// The window lookup, which sample_cost_volume and the pyramids are made of.
#pragma once

#include <string_view>

#include "ops/cost_volume/lookup_kernels.h"

namespace percept::ops::lookup {

using dispatch::Anchor;

// Pyramids, the anchors other than kOffset, also divide by sqrt(C).
struct Params : sample_cost_volume::Params {
  Anchor anchor;

  static Params of(const sample_cost_volume::Params& sample) { return {sample, Anchor::kOffset}; }
  static Params of(const pyramid::Params& pyramid) {
    return {{{pyramid.stereo ? 0 : pyramid.radius, pyramid.radius}},
            pyramid.stereo ? Anchor::kStereo : Anchor::kFlow};
  }

  Order order() const { return anchor == Anchor::kFlow ? Order::kXY : Order::kYX; }

  // Errors use the names of the public operator.
  bool samples() const { return anchor == Anchor::kOffset; }
  const char* name() const { return samples() ? "sample_cost_volume" : "pyramid_lookup"; }
  const char* position_name() const { return samples() ? "offset" : "coords"; }
};

// The mode of sample_cost_volume.
bool is_bilinear(std::string_view mode);

template <class F>
void check_maps(const Checks<F>& check, Named<F> f1, Named<F> level, Anchor anchor) {
  check_feature_map(check, f1);
  check_feature_map(check, level);
  check.same_dtype(level, f1);
  check.same_device(level, f1);
  check.same_size(level, f1, 0, "batch size");
  check.same_size(level, f1, 1, "channel count");
  if (anchor == Anchor::kStereo) check.same_size(level, f1, 2, "height");
}

// [B, levels, taps y, taps x, H, W]; for Anchor::kFlow, taps x come first, as RAFT has them.
template <class F>
ShapeOf<F, 6> checked_shape(TensorOf<F> f1, const auto& levels, TensorOf<F> places,
                            const Params& params) {
  const Checks<F> check(params.name());
  const Named<F> first{"f1", f1}, position{params.position_name(), places};
  check.in_range("radius", params.radius, 0, dispatch::kMaxRadius);
  check.in_range("dilation", params.dilation, 1, dispatch::kMaxDilation);
  check.in_range("the number of levels", std::ssize(levels), 1,
                 params.samples() ? 1 : dispatch::kMaxLevels);
  for (const auto& level : levels)
    check_maps(check, first, {params.samples() ? "f2" : "each level", level}, params.anchor);

  check.rank(position, 4, "[B, 2, H, W]");
  check.that(position.size(1) == 2 || (params.anchor == Anchor::kStereo && position.size(1) == 1),
             position.name, " must be [B, 2, H, W], got shape ", position.sizes());
  check.that(F::dtype(places).has_value(), position.name, " must be floating or integer, got ",
             F::type_name(places));
  check.same_device(position, first);
  check.same_size(position, first, 0, "batch size");
  check.same_size(position, first, 2, "height");
  check.same_size(position, first, 3, "width");

  const bool x_first = params.order() == Order::kXY;
  const std::int64_t rows = 2 * params.radius.y + 1, columns = 2 * params.radius.x + 1;
  return {first.size(0), std::ssize(levels), x_first ? columns : rows, x_first ? rows : columns,
          first.size(2), first.size(3)};
}

template <class F>
void check_backward(TensorOf<F> grad, TensorOf<F> f1, const auto& levels, TensorOf<F> position,
                    const Params& params, bool wants_position) {
  const Checks<F> check(params.name());
  check.gradient(grad, checked_shape<F>(f1, levels, position, params), {"f1", f1});
  check.that(params.bilinear || !wants_position,
             "offset has no gradient in mode 'nearest'; pass offset.detach()");
}

// What the kernels take, from checked arguments.
dispatch::LookupInputs kernel_inputs(Context& context, const View<4>& f1, Levels levels,
                                     const View<4>& position, const Params& params);
View<7> kernel_volume(const View<6>& volume, const Params& params);

void run(Context& context, const View<4>& f1, Levels levels, const View<4>& position,
         const View<6>& out, const Params& params);
void backward(Context& context, const View<6>& grad, const View<4>& f1, Levels levels,
              const View<4>& position, const LookupGradients& grads, const Params& params);

}  // namespace percept::ops::lookup

namespace percept::ops::sample_cost_volume {

template <class F>
ShapeOf<F, 5> checked_shape(TensorOf<F> f1, TensorOf<F> f2, TensorOf<F> offset,
                            const Params& params) {
  const auto all =
      lookup::checked_shape<F>(f1, std::span(&f2, 1), offset, lookup::Params::of(params));
  return {all[0], all[2], all[3], all[4], all[5]};
}

}  // namespace percept::ops::sample_cost_volume

namespace percept::ops::pyramid {

template <class F>
ShapeOf<F, 4> checked_shape(TensorOf<F> f1, const auto& levels, TensorOf<F> coords,
                            const Params& params) {
  const auto all = lookup::checked_shape<F>(f1, levels, coords, lookup::Params::of(params));
  return {all[0], all[1] * all[2] * all[3], all[4], all[5]};
}

}  // namespace percept::ops::pyramid
