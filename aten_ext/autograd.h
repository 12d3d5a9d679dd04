// First and second derivatives of any operator, from a description.
//
// An operator's gradients are computed by a second one, whose arguments are `grad` (a list if the
// result is), any of the first one's arguments or results under the same names, and `bool[] wanted`
// unless it always returns all. Only what that one names is kept for the backward pass.
#pragma once

#include <ATen/core/ivalue.h>

#include <string>
#include <unordered_map>
#include <vector>

#include "aten_ext/boxed.h"

namespace percept::aten {

// Arguments or gradients, by name.
using Values = std::unordered_map<std::string, c10::IValue>;

// The tensor of that name, or an undefined one.
at::Tensor tensor_in(const Values& values, const std::string& name);

// The tensors that an operator returns for the arguments that it names.
std::vector<at::Tensor> call_by_names(const std::string& name, const Values& arguments);

struct Derivative;

struct Request {
  const Derivative& derivative;
  Values arguments;  // of the backward operator
  Names wanted;
  Values incoming = {};  // for a second derivative: what has reached each of the first ones
};

Values call_backward_operator(const Request& request);

// By the product rule over Derivative::linear_in, from calls of the same two operators.
Values differentiate_multilinear(const Request& request);

struct Derivative {
  std::string subject;   // what errors call the operator
  std::string backward;  // that operator's name
  Names of;              // the arguments that have gradients, in the order of its results

  // The result is linear in each of these groups of arguments. The gradients of any others cannot
  // be differentiated again.
  std::vector<Names> linear_in = {};

  // Each adds what one operator takes, and the arguments of the other only imply.
  void (*for_backward)(Values&) = nullptr;
  void (*for_forward)(Values&) = nullptr;

  Values (*first)(const Request&) = call_backward_operator;
  Values (*second)(const Request&) = differentiate_multilinear;

  std::string forward = {};  // set on registration
};

// Gives both operators their autograd kernels.
void register_derivative(torch::Library& library, const Derivative& derivative);

}  // namespace percept::aten
