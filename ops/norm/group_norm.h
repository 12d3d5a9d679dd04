// What both directions of group_norm_act share.
#pragma once

#include "kernels_common/norm/group_norm.h"
#include "ops/norm/arguments.h"

namespace percept::ops::group_norm_act {

inline constexpr char kName[] = "group_norm_act";

template <class F>
ShapeOf<F, 3> checked_moments_shape(TensorOf<F> x, typename F::Int groups) {
  const Checks<F> check(kName);
  check_norm_input<F>(check, x);
  const auto sizes = F::sizes(x);
  check.that(F::known(groups).value_or(1) > 0 && F::equal(sizes[1] % groups, 0),
             "groups must be positive and divide the ", sizes[1], " channels of x, got ", groups);
  return {sizes[0], std::move(groups), 2};
}

// `in` has the members of Inputs, as F's tensors.
template <class F>
void check_inputs(const auto& in, const typename F::Int& groups, const Params& params) {
  const Checks<F> check(kName);
  const auto shape = checked_moments_shape<F>(in.x, groups);
  check_norm_options(check, in, params);
  check_activation(check, "residual_activation", params.residual_activation);
  if (!F::is_given(in.moments)) return;
  check.shape_is({"moments", in.moments}, shape);
  check.same_device({"moments", in.moments}, {"x", in.x});
  check.that(F::dtype(in.moments) == DType::kFloat64, "moments must be float64, got ",
             F::type_name(in.moments));
}

template <class F>
struct Description {
  static constexpr const char* kName = group_norm_act::kName;
  static constexpr std::array kResults{"out"};
  Tensor<F> x, weight, bias, residual;
  Tensor<F> moments;           // for an adapter that has measured them
  typename F::Int groups = 0;  // which may be symbolic, unlike that of params
  Params params{};

  Arguments<F> arguments() {
    return {{"x", &x},
            {"groups", &groups, kRequired},
            {"weight", &weight, kOptional},
            {"bias", &bias, kOptional},
            {"eps", &params.eps},
            {"*"},
            {"activation", Choice(&params.activation, kActivations)},
            {"negative_slope", &params.negative_slope},
            {"residual", &residual, kOptional},
            {"residual_activation", Choice(&params.residual_activation, kActivations)}};
  }
  Inputs views() const { return {x, weight, bias, residual, moments}; }
  Params with_groups() const {
    Params all = params;
    all.groups = F::known(groups).value();
    return all;
  }
  void call(Binding<F>& binding) const {
    check_inputs<F>(*this, groups, params);
    const Tensor<F> out = binding.result(F::sizes(x), x);
    binding.run([&](Context& context) { run(context, views(), out, with_groups()); });
  }
};

// The shape and type of x, with the strides that the kernels read it in: no gaps, and its channels
// first or last.
AnyView layout_for(const AnyView& x);

// A view of such a layout as [N, C, P].
View<3> by_pixel(const AnyView& dense);

dispatch::GroupNormInputs kernel_inputs(Context& context, const AnyView& layout, const Inputs& in,
                                        const Params& params, bool backward);

}  // namespace percept::ops::group_norm_act
