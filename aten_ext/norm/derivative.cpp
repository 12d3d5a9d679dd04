// How batch_norm_act is differentiated. The activation keeps it from being multilinear, so its
// second derivative is written out, in PyTorch's operators.
#include "aten_ext/norm/derivative.h"

#include <ATen/TensorOperators.h>
#include <ATen/ops/ones_like.h>
#include <ATen/ops/where.h>
#include <ATen/ops/zeros_like.h>

namespace percept::aten {
namespace {

using at::Tensor;

void keep_what_is_needed(Values& call) {
  TORCH_CHECK(!tensor_in(call, "running_mean").requires_grad() &&
                  !tensor_in(call, "running_var").requires_grad(),
              "batch_norm_act: the statistics are frozen, but running_mean or running_var requires "
              "a gradient");
  if (call["activation"].toStringView() == "none") call["residual"] = c10::IValue();
}

// Without an activation, the residual's gradient is the incoming one.
Values first_derivative(const Request& given) {
  Request request = given;
  const Tensor grad = tensor_in(request.arguments, "grad");
  const bool passes = !tensor_in(request.arguments, "residual").defined() &&
                      std::erase(request.wanted, "residual") > 0;
  Values grads = call_backward_operator(request);
  if (passes) grads["residual"] = grad;
  return grads;
}

// The activation's first and second derivative at z.
std::pair<Tensor, Tensor> slope_and_bend(const Values& call, const Tensor& z) {
  const std::string_view activation = call.at("activation").toStringView();
  if (activation == "silu") {
    const Tensor s = z.sigmoid();
    return {s * (1 + z * (1 - s)), s * (1 - s) * (2 + z * (1 - 2 * s))};
  }
  const double below = activation == "none"   ? 1
                       : activation == "relu" ? 0
                                              : call.at("negative_slope").toDouble();
  return {at::where(z > 0, at::ones_like(z), below), at::zeros_like(z)};
}

// What has reached the gradients is a move of the arguments. It moves the activation's input z by
// dz, and this is the gradient of the sum of grad * slope(z) * dz.
Values second_derivative(const Request& request) {
  const Values &call = request.arguments, &moves = request.incoming;
  const Tensor x = tensor_in(call, "x");
  const at::ScalarType real = c10::promoteTypes(x.scalar_type(), at::kFloat);
  c10::SymDimVector per_channel(x.dim(), 1);
  per_channel[1] = x.sym_size(1);
  const auto read = [&](const Values& values, const char* name, double absent = 0) {
    const Tensor given = tensor_in(values, name);
    if (!given.defined()) return x.new_full({}, absent, x.options().dtype(real));
    return (given.dim() == 1 ? given.reshape_symint(per_channel) : given).to(real);
  };
  const Tensor scale = (read(call, "running_var") + call.at("eps").toDouble()).rsqrt();
  const Tensor weight = read(call, "weight", 1), grad = read(call, "grad");
  const Tensor normal = (read(call, "x") - read(call, "running_mean")) * scale;
  const Tensor z = normal * weight + read(call, "bias") + read(call, "residual");
  const Tensor d_normal = read(moves, "x") * scale, d_weight = read(moves, "weight");
  const Tensor dz =
      d_normal * weight + normal * d_weight + read(moves, "bias") + read(moves, "residual");
  const auto [slope, bend] = slope_and_bend(call, z);
  const Tensor of_dz = grad * slope, of_z = grad * bend * dz;

  const Values all{{"grad", slope * dz},
                   {"x", (of_z * weight + of_dz * d_weight) * scale},
                   {"weight", of_z * normal + of_dz * d_normal},
                   {"bias", of_z},
                   {"residual", of_z}};
  Values grads;
  for (const std::string& name : request.wanted) {
    const Tensor own = tensor_in(call, name), terms = tensor_in(all, name);
    const Tensor sum = own.dim() == 1 ? terms.sum_to_size_symint(per_channel).flatten() : terms;
    grads[name] = sum.to(own.scalar_type());
  }
  return grads;
}

}  // namespace

Derivative batch_norm_derivative() {
  return {.subject = "batch_norm_act",
          .backward = "_batch_norm_act_backward",
          .of = {"x", "weight", "bias", "residual"},
          .for_backward = keep_what_is_needed,
          .first = first_derivative,
          .second = second_derivative};
}

}  // namespace percept::aten
