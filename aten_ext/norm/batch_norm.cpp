// batch_norm_act with a new result, and its gradients.
#include <percept/norm.h>

#include "aten_ext/bridge.h"
#include "aten_ext/norm/derivative.h"
#include "aten_ext/norm/inputs.h"
#include "aten_ext/registration.h"

namespace percept {
namespace aten {
namespace {

using at::Tensor;
using std::string_view;

Tensor forward(const Tensor& x, const Tensor& mean, const Tensor& variance, MaybeTensor weight,
               MaybeTensor bias, double eps, MaybeTensor residual, string_view activation,
               double slope) {
  const NormInputs in(x, mean, variance, weight, bias, eps, residual, activation, slope);
  Tensor out = empty_result_like(x);
  in.compute_into(out);
  return out;
}

// Those that are wanted, of the gradients of x, the weight, the bias and the residual.
std::vector<Tensor> backward(const Tensor& grad, const Tensor& x, const Tensor& mean,
                             const Tensor& variance, MaybeTensor weight, MaybeTensor bias,
                             double eps, MaybeTensor residual, string_view activation, double slope,
                             std::array<bool, 4> wanted) {
  const NormInputs in(x, mean, variance, weight, bias, eps, residual, activation, slope);
  Checks(batch_norm::kName).gradient(grad, Tensors::sizes(x), {"x", x});
  const NormGradients grads(
      {x, in.weight.defined() ? in.weight : mean, in.bias.defined() ? in.bias : mean, x}, wanted);
  compute_on(x, [&](Context& context) {
    batch_norm::backward(context, any_view_of(grad), in.views(), grads.views(), in.params);
  });
  return grads.wanted();
}

TORCH_LIBRARY_FRAGMENT(percept, m) {
  Operator(m,
           "batch_norm_act(Tensor x, Tensor running_mean, Tensor running_var, Tensor? weight=None, "
           "Tensor? bias=None, float eps=1e-05, *, Tensor? residual=None, str activation='none', "
           "float negative_slope=0.01) -> Tensor")
      .kernel<forward>()
      .gradient(batch_norm_derivative())
      .autocast(Cast::kWidest, {"x", "residual"})
      .batch_first({"running_mean", "running_var", "weight", "bias"});

  Operator(
      m,
      "_batch_norm_act_backward(Tensor grad, Tensor x, Tensor running_mean, Tensor running_var, "
      "Tensor? weight, Tensor? bias, float eps, Tensor? residual, str activation, "
      "float negative_slope, bool[4] wanted) -> Tensor[]")
      .kernel<backward>();
}

}  // namespace
}  // namespace aten

at::Tensor batch_norm_act(const at::Tensor& x, const at::Tensor& running_mean,
                          const at::Tensor& running_var, aten::MaybeTensor weight,
                          aten::MaybeTensor bias, double eps, aten::MaybeTensor residual,
                          std::string_view activation, double negative_slope) {
  static const auto op = aten::find_operator<decltype(aten::forward)>("percept::batch_norm_act");
  return op.call(x, running_mean, running_var, weight, bias, eps, residual, activation,
                 negative_slope);
}

}  // namespace percept
