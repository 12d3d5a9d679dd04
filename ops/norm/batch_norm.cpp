#include "ops/norm/batch_norm.h"

#include "ops/norm/overlap.h"

namespace percept::ops {

Activation activation_named(const char* op, std::string_view name) {
  constexpr std::array<std::string_view, 4> kNames{"none", "relu", "leaky_relu", "silu"};
  const auto* found = std::ranges::find(kNames, name);
  Checks(op).that(found != kNames.end(),
                  "activation must be 'none', 'relu', 'leaky_relu' or 'silu', got '", name, "'");
  return static_cast<Activation>(found - kNames.begin());
}

namespace batch_norm_act {

View<3> by_channel(const AnyView& dense) {
  if (!dense) return {};
  const std::int64_t channels = dense.size[1],
                     inner = channels > 1 ? dense.stride[1] : dense.numel();
  return reshaped(dense, Shape<3>{dense.numel() / (channels * inner), channels, inner});
}

View<3> by_channel_like(Context& context, const AnyView& dense, const AnyView& view) {
  if (!view || same_strides(dense, view)) return by_channel(view);
  const AnyView arranged = scratch_like(context, dense);
  copy(context, view, arranged);
  return by_channel(arranged);
}

dispatch::BatchNormInputs kernel_inputs(Context& context, const AnyView& dense, const Inputs& in,
                                        const Params& params) {
  static_assert(static_cast<int>(Activation::kSilu) ==
                static_cast<int>(dispatch::Activation::kSilu));
  return {by_channel_like(context, dense, in.x),
          by_channel_like(context, dense, in.residual),
          in.running_mean,
          in.running_var,
          in.weight,
          in.bias,
          params.eps,
          static_cast<dispatch::Activation>(params.activation),
          params.negative_slope};
}

void run(Context& context, const Inputs& in, const AnyView& out, const Params& params) {
  const Call call(context);
  const Checks check(kName);
  check_inputs<Views>(in, params);
  check.alike({"out", out}, {"x", in.x});
  if (out.numel() == 0) return;
  check.that(has_nested_strides(out),
             "out must not repeat an element or interleave its dimensions, got shape ",
             Views::sizes(out), " and strides ", Checks<>::Sizes(out.stride, out.rank));
  const auto check_apart = [&](const char* name, const AnyView& input) {
    check.that(!input || overlap_of(out, input) != Overlap::kPartial, "out partly overlaps ", name,
               "; it must be x, the residual, or apart from every input");
  };
  check_apart("x", in.x), check_apart("residual", in.residual);
  check_apart("running_mean", in.running_mean), check_apart("running_var", in.running_var);
  check_apart("weight", in.weight), check_apart("bias", in.bias);

  const AnyView dense = has_no_gaps(out) ? out : scratch_like(context, in.x);
  dispatch::batch_norm_stub(context,
                            {kernel_inputs(context, dense, in, params), by_channel(dense)});
  copy_unless_same(context, dense, out);
}

}  // namespace batch_norm_act
}  // namespace percept::ops
