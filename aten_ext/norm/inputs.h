// The arguments that every form of batch_norm_act takes, and the gradients that both norms give.
#pragma once

#include <optional>
#include <string_view>

#include "aten_ext/bridge.h"
#include "ops/norm/batch_norm.h"

namespace percept::aten {

namespace batch_norm = ops::batch_norm_act;
using MaybeTensor = const std::optional<at::Tensor>&;

// Checked on construction. An absent tensor is undefined.
struct NormInputs {
  const at::Tensor &x, &running_mean, &running_var;
  at::Tensor weight, bias, residual;
  batch_norm::Params params;

  NormInputs(const at::Tensor& input, const at::Tensor& mean, const at::Tensor& variance,
             MaybeTensor scale, MaybeTensor shift, double eps, MaybeTensor addend,
             std::string_view activation, double negative_slope)
      : x(input),
        running_mean(mean),
        running_var(variance),
        weight(scale.value_or(at::Tensor())),
        bias(shift.value_or(at::Tensor())),
        residual(addend.value_or(at::Tensor())),
        params{eps, ops::activation_named(batch_norm::kName, activation), negative_slope} {
    batch_norm::check_inputs<Tensors>(*this, params);
  }

  batch_norm::Inputs views() const {
    return {any_view_of(x),     view_of<1>(running_mean), view_of<1>(running_var),
            view_of<1>(weight), view_of<1>(bias),         any_view_of(residual)};
  }

  void compute_into(const at::Tensor& out) const {
    compute_on(out, [&](Context& context) {
      batch_norm::run(context, views(), any_view_of(out), params);
    });
  }
};

// Of x, the weight, the bias and the residual: each like its model if it is wanted.
class NormGradients {
 public:
  NormGradients(const std::array<at::Tensor, 4>& models, std::array<bool, 4> wanted) {
    for (std::size_t i = 0; i < all_.size(); ++i) {
      if (wanted[i]) all_[i] = empty_result_like(models[i]);
    }
  }

  batch_norm::Gradients views() const {
    return {any_view_of(all_[0]), view_of<1>(all_[1]), view_of<1>(all_[2]), any_view_of(all_[3])};
  }

  std::vector<at::Tensor> wanted() const {
    std::vector<at::Tensor> found;
    std::ranges::copy_if(all_, std::back_inserter(found), &at::Tensor::defined);
    return found;
  }

 private:
  std::array<at::Tensor, 4> all_;
};

}  // namespace percept::aten
