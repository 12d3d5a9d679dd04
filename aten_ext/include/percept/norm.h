// The fused norms. docs/norms.md defines them.
#pragma once

#include <ATen/core/Tensor.h>
#include <percept/export.h>
#include <percept/ops/norm.h>

#include <optional>
#include <string_view>

namespace percept {

// activation((x - mean) / sqrt(var + eps) * weight + bias + residual) over dimension 1, in the
// memory format of x. The activation is "none", "relu", "leaky_relu" or "silu".
PERCEPT_API at::Tensor batch_norm_act(
    const at::Tensor& x, const at::Tensor& running_mean, const at::Tensor& running_var,
    const std::optional<at::Tensor>& weight = {}, const std::optional<at::Tensor>& bias = {},
    double eps = ops::batch_norm_act::Params{}.eps, const std::optional<at::Tensor>& residual = {},
    std::string_view activation = ops::word_of(ops::batch_norm_act::Params{}.activation),
    double negative_slope = ops::batch_norm_act::Params{}.negative_slope);

// The same into `out`, which may be x or the residual. It has no gradient.
PERCEPT_API at::Tensor& batch_norm_act_out(
    at::Tensor& out, const at::Tensor& x, const at::Tensor& running_mean,
    const at::Tensor& running_var, const std::optional<at::Tensor>& weight = {},
    const std::optional<at::Tensor>& bias = {}, double eps = ops::batch_norm_act::Params{}.eps,
    const std::optional<at::Tensor>& residual = {},
    std::string_view activation = ops::word_of(ops::batch_norm_act::Params{}.activation),
    double negative_slope = ops::batch_norm_act::Params{}.negative_slope);

// residual_activation(activation(group_norm(x)) + residual), in the memory format of x.
PERCEPT_API at::Tensor group_norm_act(
    const at::Tensor& x, std::int64_t groups, const std::optional<at::Tensor>& weight = {},
    const std::optional<at::Tensor>& bias = {}, double eps = ops::group_norm_act::Params{}.eps,
    std::string_view activation = ops::word_of(ops::group_norm_act::Params{}.activation),
    double negative_slope = ops::group_norm_act::Params{}.negative_slope,
    const std::optional<at::Tensor>& residual = {},
    std::string_view residual_activation =
        ops::word_of(ops::group_norm_act::Params{}.residual_activation));

}  // namespace percept
