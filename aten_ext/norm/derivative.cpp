// How the norms are differentiated. The activations keep them from being multilinear, so their
// second derivatives are written out, in PyTorch's operators.
//
// What has reached the first gradients is a move of the arguments. It moves each value v by dv, and
// the second derivative is the gradient of the sum of grad * d_out.
#include "aten_ext/norm/derivative.h"

#include <ATen/TensorOperators.h>
#include <ATen/ops/ones_like.h>
#include <ATen/ops/where.h>
#include <ATen/ops/zeros_like.h>

namespace percept::aten {
namespace {

using at::Tensor;

// Without an activation after the addition, the residual's gradient is the incoming one.
void drop_linear_residual(Values& call, const char* last_activation) {
  if (call[last_activation].toStringView() == "none") call["residual"] = c10::IValue();
}

Values first_derivative(const Request& given) {
  Request request = given;
  const Tensor grad = tensor_in(request.arguments, "grad");
  const bool passes = !tensor_in(request.arguments, "residual").defined() &&
                      std::erase(request.wanted, "residual") > 0;
  Values grads = call_backward_operator(request);
  if (passes) grads["residual"] = grad;
  return grads;
}

// An activation's value and its first two derivatives.
struct Activated {
  Tensor value, slope, bend;
};

// The terms of a second derivative, in float32 or wider and ready to broadcast against x.
class Terms {
 public:
  explicit Terms(const Request& request)
      : request_(request), x_(tensor_in(request.arguments, "x")), per_channel_(x_.dim(), 1) {
    per_channel_[1] = x_.sym_size(1);
  }

  Tensor argument(const char* name, double absent = 0) const {
    return read(request_.arguments, name, absent);
  }
  Tensor move(const char* name) const { return read(request_.incoming, name, 0); }
  double eps() const { return request_.arguments.at("eps").toDouble(); }

  Activated activated(const char* name, const Tensor& z) const {
    const std::string_view activation = request_.arguments.at(name).toStringView();
    if (activation == "silu") {
      const Tensor s = z.sigmoid();
      return {z * s, s * (1 + z * (1 - s)), s * (1 - s) * (2 + z * (1 - 2 * s))};
    }
    const double below = activation == "none" ? 1
                         : activation == "relu"
                             ? 0
                             : request_.arguments.at("negative_slope").toDouble();
    const Tensor slope = at::where(z > 0, at::ones_like(z), below);
    return {z * slope, slope, at::zeros_like(z)};
  }

  // Those that are wanted, each in the shape and type of its argument.
  Values gradients(const Values& all) const {
    Values grads;
    for (const std::string& name : request_.wanted) {
      const Tensor own = tensor_in(request_.arguments, name), terms = tensor_in(all, name);
      const Tensor sum = own.dim() == 1 ? terms.sum_to_size_symint(per_channel_).flatten() : terms;
      grads[name] = sum.to(own.scalar_type());
    }
    return grads;
  }

 private:
  Tensor read(const Values& values, const char* name, double absent) const {
    const at::ScalarType real = c10::promoteTypes(x_.scalar_type(), at::kFloat);
    const Tensor given = tensor_in(values, name);
    if (!given.defined()) return x_.new_full({}, absent, x_.options().dtype(real));
    return (given.dim() == 1 ? given.reshape_symint(per_channel_) : given).to(real);
  }

  const Request& request_;
  Tensor x_;
  c10::SymDimVector per_channel_;
};

Values batch_norm_second_derivative(const Request& request) {
  const Terms terms(request);
  const Tensor scale = (terms.argument("running_var") + terms.eps()).rsqrt();
  const Tensor weight = terms.argument("weight", 1), grad = terms.argument("grad");
  const Tensor normal = (terms.argument("x") - terms.argument("running_mean")) * scale;
  const Tensor z = normal * weight + terms.argument("bias") + terms.argument("residual");
  const Tensor d_normal = terms.move("x") * scale, d_weight = terms.move("weight");
  const Tensor dz =
      d_normal * weight + normal * d_weight + terms.move("bias") + terms.move("residual");
  const Activated out = terms.activated("activation", z);
  const Tensor of_dz = grad * out.slope, of_z = grad * out.bend * dz;
  return terms.gradients({{"grad", out.slope * dz},
                          {"x", (of_z * weight + of_dz * d_weight) * scale},
                          {"weight", of_z * normal + of_dz * d_normal},
                          {"bias", of_z},
                          {"residual", of_z}});
}

Values group_norm_second_derivative(const Request& request) {
  const Terms terms(request);
  const Tensor x = terms.argument("x");
  const c10::SymInt groups = tensor_in(request.arguments, "moments").sym_size(1);
  const auto mean = [&](const Tensor& v) {  // of each element's group
    const Tensor grouped =
        v.expand_as(x).unflatten_symint(1, {groups, x.sym_size(1) / groups}).flatten(2);
    return grouped.mean(2, true).expand_as(grouped).reshape_as(x);
  };
  const Tensor roughly = x - mean(x), centred = roughly - mean(roughly);
  const Tensor scale = (mean(centred * centred) + terms.eps()).rsqrt(), normal = centred * scale;
  // The Jacobian of `normal`, which is symmetric.
  const auto jacobian = [&](const Tensor& v) {
    return (v - mean(v) - normal * mean(normal * v)) * scale;
  };

  const Tensor weight = terms.argument("weight", 1), d_weight = terms.move("weight");
  const Tensor dx = terms.move("x"), d_normal = jacobian(dx), grad = terms.argument("grad");
  const Tensor dz = d_normal * weight + normal * d_weight + terms.move("bias");
  const Activated y = terms.activated("activation", normal * weight + terms.argument("bias"));
  const Activated out =
      terms.activated("residual_activation", y.value + terms.argument("residual"));
  const Tensor d_sum = y.slope * dz + terms.move("residual");

  const Tensor of_d_sum = grad * out.slope, of_sum = grad * out.bend * d_sum;
  const Tensor of_dz = of_d_sum * y.slope, of_z = of_sum * y.slope + of_d_sum * y.bend * dz;
  const Tensor of_d_normal = of_dz * weight, of_dx = jacobian(of_d_normal);
  const Tensor of_jacobian =
      normal * mean(of_dx * dx) + of_dx * mean(normal * dx) + d_normal * mean(normal * of_d_normal);
  return terms.gradients({{"grad", out.slope * d_sum},
                          {"x", jacobian(of_z * weight + of_dz * d_weight) - of_jacobian * scale},
                          {"weight", of_z * normal + of_dz * d_normal},
                          {"bias", of_z},
                          {"residual", of_sum}});
}

void keep_for_batch_norm(Values& call) {
  TORCH_CHECK(!tensor_in(call, "running_mean").requires_grad() &&
                  !tensor_in(call, "running_var").requires_grad(),
              "batch_norm_act: the statistics are frozen, but running_mean or running_var requires "
              "a gradient");
  drop_linear_residual(call, "activation");
}

}  // namespace

Derivative batch_norm_derivative() {
  return {.subject = "batch_norm_act",
          .backward = "_batch_norm_act_backward",
          .of = {"x", "weight", "bias", "residual"},
          .for_backward = keep_for_batch_norm,
          .first = first_derivative,
          .second = batch_norm_second_derivative};
}

Derivative group_norm_derivative() {
  return {.subject = "group_norm_act",
          .backward = "_group_norm_act_backward",
          .of = {"x", "weight", "bias", "residual"},
          .for_backward = [](Values& call) { drop_linear_residual(call, "residual_activation"); },
          .first = first_derivative,
          .second = group_norm_second_derivative};
}

}  // namespace percept::aten
