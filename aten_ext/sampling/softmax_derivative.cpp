#include "aten_ext/sampling/softmax_derivative.h"

#include <ATen/TensorOperators.h>
#include <ATen/ops/zeros_like.h>

namespace percept::aten {

// The operator is bilinear in the input and p = softmax(z), whose Jacobian J v = p (v - <p, v>) is
// symmetric. So what has reached the weights' gradient, v, reaches that of p as J v, and the
// bilinear rule gives all but one term: J itself moves with z.
Values differentiate_through_softmax(const Request& request, const char* input,
                                     c10::SymIntArrayRef grouped, int dim) {
  using at::Tensor;
  const Values& call = request.arguments;
  if (!call.at("softmax").toBool()) return differentiate_multilinear(request);
  const Tensor z = tensor_in(call, "weights");
  const at::ScalarType real = c10::promoteTypes(
      c10::promoteTypes(tensor_in(call, input).scalar_type(), z.scalar_type()), at::kFloat);
  const auto in_groups = [&](const Tensor& w) { return w.to(real).reshape_symint(grouped); };
  const auto as_given = [&](const Tensor& w) { return w.reshape_symint(z.sym_sizes()); };
  const Tensor p = in_groups(z).softmax(dim);
  const auto centred = [&](const Tensor& v) { return v - (p * v).sum(dim, true); };

  Request bilinear = request;
  bilinear.arguments["softmax"] = false;
  bilinear.arguments["weights"] = as_given(p);
  for (const char* name : {"grad", input})
    bilinear.arguments[name] = tensor_in(call, name).to(real);
  if (const Tensor u = tensor_in(request.incoming, input); u.defined())
    bilinear.incoming[input] = u.to(real);
  Tensor v = tensor_in(request.incoming, "weights");
  if (v.defined()) {
    v = centred(in_groups(v));
    bilinear.incoming["weights"] = as_given(p * v);
  }
  Values grads = differentiate_multilinear(bilinear);

  if (has(request.wanted, "weights")) {
    Tensor of_p = tensor_in(grads, "weights");
    of_p = of_p.defined() ? in_groups(of_p) : at::zeros_like(p);
    if (v.defined()) {
      const Values first =
          call_backward_operator({request.derivative, bilinear.arguments, {"weights"}});
      of_p = of_p + v * centred(in_groups(tensor_in(first, "weights")));
    }
    grads["weights"] = as_given(p * centred(of_p));
  }
  for (auto& [name, grad] : grads) grad = grad.toTensor().to(tensor_in(call, name).scalar_type());
  return grads;
}

}  // namespace percept::aten
