// The arguments that every form of batch_norm_act takes.
#pragma once

#include <ATen/core/Tensor.h>

#include <array>
#include <optional>
#include <string_view>

#include "aten_ext/checks.h"
#include "dispatch/stubs/norm/batch_norm.h"

namespace percept::aten {

using MaybeTensor = const std::optional<at::Tensor>&;

// Checked on construction. An absent tensor is undefined.
class NormInputs {
 public:
  NormInputs(const at::Tensor& x, const at::Tensor& mean, const at::Tensor& variance,
             MaybeTensor weight, MaybeTensor bias, double eps, MaybeTensor residual,
             std::string_view activation, double negative_slope);

  std::array<Named, 6> tensors() const;

  // For the kernels: x and the residual become copies unless they are laid out like `dense`.
  dispatch::BatchNormInputs arrange_like(const at::Tensor& dense);

  const Checks check{"batch_norm_act"};

 private:
  at::Tensor x_, mean_, variance_, weight_, bias_, residual_;
  double eps_, negative_slope_;
  dispatch::Activation activation_;
};

// The tensor itself if it has the strides of `dense`, else a copy that has.
at::Tensor laid_out_like(const at::Tensor& dense, const at::Tensor& tensor);

// A tensor without gaps as [outer, C, inner].
dispatch::View<3> channel_view(const at::Tensor& dense);

}  // namespace percept::aten
