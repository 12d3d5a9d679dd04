// The fused norms. docs/batch-norm.md and docs/group-norm.md define them.
#pragma once

#include <ATen/core/Tensor.h>
#include <percept/export.h>

#include <optional>
#include <string_view>

namespace percept {

// activation((x - mean) / sqrt(var + eps) * weight + bias + residual) over dimension 1, in the
// memory format of x. The activation is "none", "relu", "leaky_relu" or "silu".
PERCEPT_API at::Tensor batch_norm_act(const at::Tensor& x, const at::Tensor& running_mean,
                                      const at::Tensor& running_var,
                                      const std::optional<at::Tensor>& weight = {},
                                      const std::optional<at::Tensor>& bias = {}, double eps = 1e-5,
                                      const std::optional<at::Tensor>& residual = {},
                                      std::string_view activation = "none",
                                      double negative_slope = 0.01);

// The same into `out`, which may be x or the residual. It has no gradient.
PERCEPT_API at::Tensor& batch_norm_act_out(
    at::Tensor& out, const at::Tensor& x, const at::Tensor& running_mean,
    const at::Tensor& running_var, const std::optional<at::Tensor>& weight = {},
    const std::optional<at::Tensor>& bias = {}, double eps = 1e-5,
    const std::optional<at::Tensor>& residual = {}, std::string_view activation = "none",
    double negative_slope = 0.01);

// residual_activation(activation(group_norm(x)) + residual), in the memory format of x.
PERCEPT_API at::Tensor group_norm_act(const at::Tensor& x, std::int64_t groups,
                                      const std::optional<at::Tensor>& weight = {},
                                      const std::optional<at::Tensor>& bias = {}, double eps = 1e-5,
                                      std::string_view activation = "none",
                                      double negative_slope = 0.01,
                                      const std::optional<at::Tensor>& residual = {},
                                      std::string_view residual_activation = "none");

}  // namespace percept
