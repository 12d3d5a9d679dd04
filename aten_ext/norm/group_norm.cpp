// group_norm_act and its gradients. The moments come from an operator of their own, so that the
// backward pass is given them. They have no gradient: that of x includes what passes through them.
#include "ops/norm/group_norm.h"

#include <ATen/core/LegacyTypeDispatch.h>
#include <percept/norm.h>

#include "aten_ext/bridge.h"
#include "aten_ext/norm/derivative.h"
#include "aten_ext/norm/inputs.h"
#include "aten_ext/registration.h"

namespace percept {
namespace aten {
namespace {

namespace group_norm = ops::group_norm_act;
using at::Tensor;
using std::string_view;

// Checked on construction. An absent tensor is undefined.
struct GroupInputs {
  const Tensor &x, &moments;
  Tensor weight, bias, residual;
  group_norm::Params params;

  GroupInputs(const Tensor& input, const Tensor& measured, MaybeTensor scale, MaybeTensor shift,
              double eps, string_view activation, double slope, MaybeTensor addend,
              string_view last)
      : x(input),
        moments(measured),
        weight(scale.value_or(Tensor())),
        bias(shift.value_or(Tensor())),
        residual(addend.value_or(Tensor())),
        params{0, eps, ops::activation_named(group_norm::kName, activation), slope,
               ops::activation_named(group_norm::kName, last, "residual_activation")} {
    Checks(group_norm::kName).rank({"moments", moments}, 3, "[N, groups, 2]");
    group_norm::check_inputs<Tensors>(*this, moments.sym_size(1), params);
    if (!x.is_meta()) params.groups = moments.size(1);
  }

  group_norm::Inputs views() const {
    return {any_view_of(x), view_of<1>(weight), view_of<1>(bias), any_view_of(residual),
            view_of<3>(moments)};
  }
};

Tensor group_moments(const Tensor& x, c10::SymInt groups) {
  Tensor moments = empty_result(group_norm::checked_moments_shape<Tensors>(x, std::move(groups)),
                                x.options().dtype(at::kDouble));
  compute_on(x, [&](Context& context) {
    group_norm::measure(context, any_view_of(x), view_of<3>(moments));
  });
  return moments;
}

void without_history(const c10::OperatorHandle& op, Stack* stack) {
  const at::AutoDispatchBelowADInplaceOrView below_autograd;
  op.callBoxed(stack);
}

Tensor group_forward(const Tensor& x, const Tensor& moments, MaybeTensor weight, MaybeTensor bias,
                     double eps, string_view activation, double slope, MaybeTensor residual,
                     string_view last) {
  const GroupInputs in(x, moments, weight, bias, eps, activation, slope, residual, last);
  Tensor out = empty_result_like(x);
  compute_on(out, [&](Context& context) {
    group_norm::run(context, in.views(), any_view_of(out), in.params);
  });
  return out;
}

// Those that are wanted, of the gradients of x, the weight, the bias and the residual.
std::vector<Tensor> group_backward(const Tensor& grad, const Tensor& x, const Tensor& moments,
                                   MaybeTensor weight, MaybeTensor bias, double eps,
                                   string_view activation, double slope, MaybeTensor residual,
                                   string_view last, std::array<bool, 4> wanted) {
  const GroupInputs in(x, moments, weight, bias, eps, activation, slope, residual, last);
  const Checks check(group_norm::kName);
  check.gradient(grad, Tensors::sizes(x), {"x", x});
  if (wanted[1]) check.exists({"weight", in.weight}, "[C]");
  if (wanted[2]) check.exists({"bias", in.bias}, "[C]");
  const NormGradients grads({x, in.weight, in.bias, x}, wanted);
  compute_on(x, [&](Context& context) {
    group_norm::backward(context, any_view_of(grad), in.views(), grads.views(), in.params);
  });
  return grads.wanted();
}

Tensor measure_and_normalize(const Tensor& x, c10::SymInt groups, MaybeTensor weight,
                             MaybeTensor bias, double eps, string_view activation, double slope,
                             MaybeTensor residual, string_view last) {
  static const auto measure = find_operator<decltype(group_moments)>("percept::_group_moments");
  static const auto normalize = find_operator<decltype(group_forward)>("percept::_group_norm_act");
  Checks(group_norm::kName).exists({"x", x}, "[N, C, ...]");
  const Tensor moments = measure.call(x, std::move(groups));
  return normalize.call(x, moments, weight, bias, eps, activation, slope, residual, last);
}

TORCH_LIBRARY_FRAGMENT(percept, m) {
  Operator(m,
           "group_norm_act(Tensor x, SymInt groups, Tensor? weight=None, Tensor? bias=None, "
           "float eps=1e-05, *, str activation='none', float negative_slope=0.01, "
           "Tensor? residual=None, str residual_activation='none') -> Tensor")
      .composite<measure_and_normalize>()
      .autocast(Cast::kWidest, {"x", "residual"})
      .batch_first({"weight", "bias"});

  Operator(m, "_group_moments(Tensor x, SymInt groups) -> Tensor")
      .kernel<group_moments>()
      .boxed_on<without_history>(c10::DispatchKey::Autograd)
      .batch_first();

  const std::string arguments =
      "Tensor x, Tensor moments, Tensor? weight, Tensor? bias, float eps, str activation, "
      "float negative_slope, Tensor? residual, str residual_activation";
  Operator(m, "_group_norm_act(" + arguments + ") -> Tensor")
      .kernel<group_forward>()
      .gradient(group_norm_derivative())
      .batch_first({"weight", "bias"});

  Operator(m,
           "_group_norm_act_backward(Tensor grad, " + arguments + ", bool[4] wanted) -> Tensor[]")
      .kernel<group_backward>();
}

}  // namespace
}  // namespace aten

at::Tensor group_norm_act(const at::Tensor& x, std::int64_t groups, aten::MaybeTensor weight,
                          aten::MaybeTensor bias, double eps, std::string_view activation,
                          double negative_slope, aten::MaybeTensor residual,
                          std::string_view residual_activation) {
  static const auto op =
      aten::find_operator<decltype(aten::measure_and_normalize)>("percept::group_norm_act");
  return op.call(x, groups, weight, bias, eps, activation, negative_slope, residual,
                 residual_activation);
}

}  // namespace percept
