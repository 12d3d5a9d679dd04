// What both directions of batch_norm_act share.
#pragma once

#include <percept/ops/norm.h>

#include <cmath>
#include <string_view>

#include "dispatch/stubs/norm/batch_norm.h"
#include "ops/layout.h"

namespace percept::ops {

// "none", "relu", "leaky_relu" or "silu".
Activation activation_named(const char* op, std::string_view name);

namespace batch_norm_act {

inline constexpr char kName[] = "batch_norm_act";

// `in` has the members of Inputs, as F's tensors.
template <class F>
void check_inputs(const auto& in, const Params& params) {
  const Checks<F> check(kName);
  TensorOf<F> tensor = in.x;
  const Named<F> x{"x", tensor};
  check.exists(x, "[N, C, ...]");
  check.that(x.sizes().size() >= 2 && x.sizes().size() <= 5,
             "x must be [N, C, ...] with 2 to 5 dimensions, got shape ", x.sizes());
  check.floating(x);
  const auto per_channel = [&](Named<F> values) {
    check.rank(values, 1, "[C]");
    check.floating(values);
    check.same_device(values, x);
    check.size_is(values, 0, x.size(1), "one value for each channel of x");
  };
  per_channel({"running_mean", in.running_mean});
  per_channel({"running_var", in.running_var});
  if (F::is_given(in.weight)) per_channel({"weight", in.weight});
  if (F::is_given(in.bias)) per_channel({"bias", in.bias});
  if (F::is_given(in.residual)) check.alike({"residual", in.residual}, x);
  check.that(params.eps >= 0 && std::isfinite(params.eps),
             "eps must be finite and at least 0, got ", params.eps);
  check.that(std::isfinite(params.negative_slope), "negative_slope must be finite, got ",
             params.negative_slope);
  check.in_range("activation", static_cast<int>(params.activation), 0,
                 static_cast<int>(Activation::kSilu));
}

// A view without gaps as [outer, C, inner].
View<3> by_channel(const AnyView& dense);

// That of `view` if it has the strides of `dense`, else that of a copy that has.
View<3> by_channel_like(Context& context, const AnyView& dense, const AnyView& view);

dispatch::BatchNormInputs kernel_inputs(Context& context, const AnyView& dense, const Inputs& in,
                                        const Params& params);

}  // namespace batch_norm_act
}  // namespace percept::ops
