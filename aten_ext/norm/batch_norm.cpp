// batch_norm_act with a new result, and its gradients.
#include <ATen/autocast_mode.h>
#include <percept/norm.h>

#include "aten_ext/autograd.h"
#include "aten_ext/bridge.h"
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
  NormInputs in(x, mean, variance, weight, bias, eps, residual, activation, slope);
  Tensor out = empty_result_like(x);
  if (out.is_meta() || out.numel() == 0) return out;
  run(dispatch::batch_norm_stub, x, {in.arrange_like(out), channel_view(out)});
  return out;
}

// Those that are wanted, of the gradients of x, the weight, the bias and the residual.
std::vector<Tensor> backward(const Tensor& grad, const Tensor& x, const Tensor& mean,
                             const Tensor& variance, MaybeTensor weight, MaybeTensor bias,
                             double eps, MaybeTensor residual, string_view activation, double slope,
                             std::array<bool, 4> wanted) {
  NormInputs in(x, mean, variance, weight, bias, eps, residual, activation, slope);
  in.check.gradient(grad, x.sym_sizes(), {"x", x});
  const Tensor models[] = {x, weight.value_or(mean), bias.value_or(mean), x};
  std::array<Tensor, 4> grads;
  std::vector<Tensor> found;
  for (std::size_t i = 0; i < grads.size(); ++i) {
    if (wanted[i]) found.push_back(grads[i] = empty_result_like(models[i]));
  }
  if (x.is_meta()) return found;
  if (x.numel() == 0) {
    for (Tensor& sum : found) sum.zero_();
    return found;
  }
  const Tensor dense = x.is_non_overlapping_and_dense() ? x : empty_result_like(x);
  run(dispatch::batch_norm_backward_stub, x,
      {in.arrange_like(dense), channel_view(laid_out_like(dense, grad)), channel_view(grads[0]),
       channel_view(grads[3]), view_of<1>(grads[1]), view_of<1>(grads[2])});
  return found;
}

struct BatchNorm : torch::autograd::Function<BatchNorm> {
  using Settings = std::tuple<double, std::string, double, bool>;

  static Tensor forward(AutogradContext* context, const Tensor& x, MaybeTensor weight,
                        MaybeTensor bias, MaybeTensor residual, const Tensor& mean,
                        const Tensor& variance, const Settings& settings) {
    const auto& [eps, activation, slope, has_residual] = settings;
    // Without an activation, the residual's gradient is the incoming one.
    const Tensor needed = has_residual && activation != "none" ? *residual : Tensor();
    context->save_for_backward(
        {x, weight.value_or(Tensor()), bias.value_or(Tensor()), needed, mean, variance});
    save_settings(context, settings);
    const at::AutoDispatchBelowADInplaceOrView below_autograd;
    return batch_norm_act(x, mean, variance, weight, bias, eps, residual, activation, slope);
  }

  static variable_list backward(AutogradContext* context, const variable_list& grad) {
    static const auto op =
        find_operator<decltype(aten::backward)>("percept::_batch_norm_act_backward");
    const variable_list saved = context->get_saved_variables();
    const auto [eps, activation, slope, has_residual] = saved_settings<Settings>(context);
    std::array<bool, 4> wanted{};
    std::optional<Tensor> given[4];
    // Autograd numbers only the tensors that were given.
    for (std::size_t i = 0, edge = 0; i < wanted.size(); ++i) {
      if (!saved[i].defined()) continue;
      given[i] = saved[i];
      wanted[i] = context->needs_input_grad(edge++);
    }
    const variable_list found = op.call(grad[0], saved[0], saved[4], saved[5], given[1], given[2],
                                        eps, given[3], activation, slope, wanted);
    variable_list grads(7);
    for (std::size_t i = 0, next = 0; i < wanted.size(); ++i) {
      if (wanted[i]) grads[i] = found[next++];
    }
    if (has_residual && !given[3]) grads[3] = grad[0];
    return grads;
  }
};

Tensor autograd(const Tensor& x, const Tensor& mean, const Tensor& variance, MaybeTensor weight,
                MaybeTensor bias, double eps, MaybeTensor residual, string_view activation,
                double slope) {
  const NormInputs in(x, mean, variance, weight, bias, eps, residual, activation, slope);
  in.check.that(!at::GradMode::is_enabled() || !(mean.requires_grad() || variance.requires_grad()),
                "the statistics are frozen, but running_mean or running_var requires a gradient");
  const bool has_residual = residual && residual->defined();
  return BatchNorm::apply(x, weight, bias, residual, mean, variance,
                          BatchNorm::Settings{eps, activation, slope, has_residual});
}

Tensor autocast(const Tensor& x, const Tensor& mean, const Tensor& variance, MaybeTensor weight,
                MaybeTensor bias, double eps, MaybeTensor residual, string_view activation,
                double slope) {
  const c10::impl::ExcludeDispatchKeyGuard autocast_off(c10::autocast_dispatch_keyset);
  const auto [wide, added] = in_the_wider_type(x, residual);
  return batch_norm_act(wide, mean, variance, weight, bias, eps, added, activation, slope);
}

TORCH_LIBRARY_FRAGMENT(percept, m) {
  Operator(m,
           "batch_norm_act(Tensor x, Tensor running_mean, Tensor running_var, Tensor? weight=None, "
           "Tensor? bias=None, float eps=1e-05, *, Tensor? residual=None, str activation='none', "
           "float negative_slope=0.01) -> Tensor")
      .kernel<forward>()
      .gradient<autograd>()
      .on<autocast>(c10::DispatchKey::AutocastCPU, c10::DispatchKey::AutocastCUDA);

  Operator(
      m,
      "_batch_norm_act_backward(Tensor grad, Tensor x, Tensor running_mean, Tensor running_var, "
      "Tensor? weight, Tensor? bias, float eps, Tensor? residual, str activation, "
      "float negative_slope, bool[4] wanted) -> Tensor[]")
      .kernel<backward>()
      .no_gradient();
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
