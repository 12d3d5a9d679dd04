// group_norm_act and its gradients. Where the backward pass gains by being given the moments, they
// come from an operator of their own. They have no gradient: that of x includes what passes through
// them. Elsewhere they are an empty [N, groups, 0], and each pass measures what it needs.
#include "ops/norm/group_norm.h"

#include <ATen/core/LegacyTypeDispatch.h>
#include <percept/norm.h>

#include "aten_ext/described.h"
#include "aten_ext/norm/derivative.h"
#include "aten_ext/norm/results.h"

namespace percept {
namespace aten {
namespace {

namespace group_norm = ops::group_norm_act;
using at::Tensor;
using std::string_view;
using GroupNorm = group_norm::Description<Tensors>;

// With the moments in the place of the number of groups.
struct MeasuredGroupNorm : GroupNorm {
  Arguments arguments() {
    Arguments all = GroupNorm::arguments();
    all[1] = {"moments", &moments};
    return all;
  }
  GroupNorm counted() const {
    Checks(kName).rank({"moments", moments}, 3, "[N, groups, 2]");
    GroupNorm op = *this;
    op.groups = moments.sym_size(1);
    if (Tensors::known(moments.sym_size(2)) == 0) op.moments = {};
    return op;
  }
  void call(Call& binding) const { counted().call(binding); }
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

Gradients group_backward(const MeasuredGroupNorm& measured, const Viewable& grad,
                         std::array<bool, 4> wanted) {
  const GroupNorm op = measured.counted();
  group_norm::check_inputs<Tensors>(op, op.groups, op.params);
  const Checks check(group_norm::kName);
  check.gradient(grad, Tensors::sizes(op.x), {"x", op.x});
  if (wanted[1]) check.exists({"weight", op.weight}, "[C]");
  if (wanted[2]) check.exists({"bias", op.bias}, "[C]");
  Gradients grads = norm_gradients({op.x, op.weight, op.bias, op.x}, wanted);
  compute_on(grad, [&](Context& context) {
    group_norm::backward(context, grad, op.views(), {grads[0], grads[1], grads[2], grads[3]},
                         op.with_groups());
  });
  return grads;
}

// For the backward pass. Sizes that are left open may be large.
bool has_small_groups(const Tensor& x, const c10::SymInt& groups) {
  const auto images = Tensors::known(x.sym_size(0)), channels = Tensors::known(x.sym_size(1));
  const auto elements = Tensors::known(x.sym_numel()), count = Tensors::known(groups);
  if (!images || !channels || !elements || !count || elements == 0) return false;
  dispatch::GroupedMap map{
      {nullptr, *Tensors::dtype(x), {*images, *channels, *elements / *images / *channels}, {}},
      *count,
      nullptr};
  map.x.stride[1] = Tensors::known(x.sym_stride(1)).value_or(0);
  return map.has_small_groups(
      x.is_cuda() ? dispatch::DeviceType::kCuda : dispatch::DeviceType::kCpu, true);
}

Tensor measure_and_normalize(const Tensor& x, c10::SymInt groups, MaybeTensor weight,
                             MaybeTensor bias, double eps, string_view activation, double slope,
                             MaybeTensor residual, string_view last) {
  static const auto measure = find_operator<decltype(group_moments)>("percept::_group_moments");
  static const auto normalize =
      find_operator<Tensor(const Tensor&, const Tensor&, MaybeTensor, MaybeTensor, double,
                           string_view, double, MaybeTensor, string_view)>(
          "percept::_group_norm_act");
  auto shape = group_norm::checked_moments_shape<Tensors>(x, groups);
  shape[2] = 0;
  const auto learns = [](MaybeTensor tensor) { return tensor && tensor->requires_grad(); };
  const bool records = at::GradMode::is_enabled() &&
                       (x.requires_grad() || learns(weight) || learns(bias) || learns(residual));
  const Tensor moments = records && !has_small_groups(x, groups)
                             ? measure.call(x, std::move(groups))
                             : x.new_empty_symint(shape, x.options().dtype(at::kDouble));
  return normalize.call(x, moments, weight, bias, eps, activation, slope, residual, last);
}

TORCH_LIBRARY_FRAGMENT(percept, m) {
  Operator(m, schema_of<GroupNorm>())
      .composite<measure_and_normalize>()
      .autocast(Cast::kWidest, {"x", "residual"})
      .batch_first({"weight", "bias"});

  Operator(m, "_group_moments(Tensor x, SymInt groups) -> Tensor")
      .kernel<group_moments>()
      .boxed_on<without_history>(c10::DispatchKey::Autograd)
      .batch_first();

  const std::string arguments =
      schema_of_arguments(MeasuredGroupNorm().arguments(), Defaults::kWithout);
  Operator(m, "_group_norm_act(" + arguments + ") -> Tensor")
      .kernel(read_and_call<MeasuredGroupNorm>, in_layout_of_x)
      .gradient(group_norm_derivative())
      .batch_first({"weight", "bias"});
  define_backward(m, group_backward);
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
