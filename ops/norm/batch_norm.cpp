#include "ops/norm/batch_norm.h"

#include "ops/norm/overlap.h"

namespace percept::ops::batch_norm_act {

View<3> by_channel(const AnyView& dense) {
  if (!dense) return {};
  const std::int64_t channels = dense.size[1],
                     inner = channels > 1 ? dense.stride[1] : dense.numel();
  return reshaped(dense, Shape<3>{dense.numel() / (channels * inner), channels, inner});
}

dispatch::BatchNormInputs kernel_inputs(Context& context, const AnyView& dense, const Inputs& in,
                                        const Params& params) {
  return {by_channel(arranged_like(context, dense, in.x)),
          by_channel(arranged_like(context, dense, in.residual)),
          in.running_mean,
          in.running_var,
          in.weight,
          in.bias,
          params.eps,
          for_kernels(params.activation),
          params.negative_slope};
}

void run(Context& context, const Inputs& in, const AnyView& out, const Params& params) {
  const Call call(context);
  const Checks check(kName);
  check_inputs<Views>(in, params);
  check.alike({"out", out}, {"x", in.x});
  if (out.numel() == 0) return;
  check_no_repeats(check, {"out", out});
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

}  // namespace percept::ops::batch_norm_act
