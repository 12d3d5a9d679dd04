#include "aten_ext/norm/inputs.h"

#include <algorithm>
#include <cmath>

#include "aten_ext/bridge.h"
#include "aten_ext/norm/overlap.h"

namespace percept::aten {

using at::Tensor;

NormInputs::NormInputs(const Tensor& x, const Tensor& mean, const Tensor& variance,
                       MaybeTensor weight, MaybeTensor bias, double eps, MaybeTensor residual,
                       std::string_view activation, double negative_slope)
    : x_(x),
      mean_(mean),
      variance_(variance),
      weight_(weight.value_or(Tensor())),
      bias_(bias.value_or(Tensor())),
      residual_(residual.value_or(Tensor())),
      eps_(eps),
      negative_slope_(negative_slope) {
  const Named input{"x", x_};
  check.that(x.defined(), "x must be [N, C, ...], got an undefined tensor");
  check.that(x.dim() >= 2 && x.dim() <= 5,
             "x must be [N, C, ...] with 2 to 5 dimensions, got shape ", x.sym_sizes());
  check.floating(input);
  const auto per_channel = [&](Named values) {
    check.rank(values, 1, "[C]");
    check.floating(values);
    check.same_device(values, input);
    check.size_is(values, 0, x.sym_size(1), "one value for each channel of x");
  };
  per_channel({"running_mean", mean_});
  per_channel({"running_var", variance_});
  if (weight_.defined()) per_channel({"weight", weight_});
  if (bias_.defined()) per_channel({"bias", bias_});
  if (residual_.defined()) check.alike({"residual", residual_}, input);
  check.that(eps >= 0 && std::isfinite(eps), "eps must be finite and at least 0, got ", eps);
  check.that(std::isfinite(negative_slope), "negative_slope must be finite, got ", negative_slope);

  constexpr std::array<std::string_view, 4> kNames{"none", "relu", "leaky_relu", "silu"};
  const auto* found = std::ranges::find(kNames, activation);
  check.that(found != kNames.end(),
             "activation must be 'none', 'relu', 'leaky_relu' or 'silu', got '", activation, "'");
  activation_ = static_cast<dispatch::Activation>(found - kNames.begin());
}

std::array<Named, 6> NormInputs::tensors() const {
  return {{{"x", x_},
           {"running_mean", mean_},
           {"running_var", variance_},
           {"weight", weight_},
           {"bias", bias_},
           {"residual", residual_}}};
}

dispatch::BatchNormInputs NormInputs::arrange_like(const Tensor& dense) {
  x_ = laid_out_like(dense, x_);
  residual_ = laid_out_like(dense, residual_);
  return {channel_view(x_),
          channel_view(residual_),
          view_of<1>(mean_),
          view_of<1>(variance_),
          view_of<1>(weight_),
          view_of<1>(bias_),
          eps_,
          activation_,
          negative_slope_};
}

Tensor laid_out_like(const Tensor& dense, const Tensor& tensor) {
  if (!tensor.defined() || same_strides(dense, tensor)) return tensor;
  return empty_result_like(dense).copy_(tensor);
}

dispatch::View<3> channel_view(const Tensor& dense) {
  if (!dense.defined()) return {};
  const std::int64_t channels = dense.size(1);
  const std::int64_t inner = channels > 1 ? dense.stride(1) : dense.numel();
  return {const_cast<void*>(dense.const_data_ptr()),
          dtype_of(dense),
          {dense.numel() / (channels * inner), channels, inner},
          {channels * inner, inner, 1}};
}

}  // namespace percept::aten
