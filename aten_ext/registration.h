// What every operator needs from PyTorch's dispatcher.
#pragma once

#include <ATen/core/Tensor.h>
#include <ATen/core/dispatch/Dispatcher.h>
#include <torch/library.h>

#include <string>

namespace percept::aten {

// A typed handle for calling an operator through the dispatcher. Keep it in a static.
template <class Signature>
c10::TypedOperatorHandle<Signature> find_operator(const char* name) {
  return c10::Dispatcher::singleton().findSchemaOrThrow(name, "").typed<Signature>();
}

// Defines an operator, and then gives it its kernels:
//
//   Operator(library, "name(Tensor x) -> Tensor").kernel<forward>().gradient<autograd>();
class Operator {
  using Key = c10::DispatchKey;

 public:
  Operator(torch::Library& library, const char* schema);

  // One function serves all devices: it checks and allocates, and returns there for meta tensors.
  template <auto Function>
  Operator& kernel() {
    return on<Function>(Key::CPU, Key::CUDA, Key::Meta);
  }

  // Where a result's size depends on the data. The meta kernel is then in Python, which alone can
  // make such a size.
  template <auto Function>
  Operator& data_dependent_kernel() {
    return on<Function>(Key::CPU, Key::CUDA);
  }

  // For an operator that is written in terms of others, and so has their meta and autograd kernels.
  template <auto Function>
  Operator& composite() {
    return on<Function>(Key::CompositeImplicitAutograd);
  }

  template <auto Function>
  Operator& gradient() {
    return on<Function>(Key::Autograd);
  }

  // Differentiating the operator raises.
  Operator& no_gradient();

  // Autocast narrows the first two arguments, tensors or lists of them, as it does for a matrix
  // product. The others keep their types, and autocast is off inside the operator.
  Operator& autocast();

  template <auto Function>
  Operator& on(auto... keys) {
    (library_.impl(name_.c_str(), keys, TORCH_FN(Function)), ...);
    return *this;
  }

  // For a function of the operator's handle and the stack of its arguments.
  template <auto Function>
  Operator& boxed_on(auto... keys) {
    (library_.impl(name_.c_str(), keys, torch::CppFunction::makeFromBoxedFunction<Function>()),
     ...);
    return *this;
  }

 private:
  torch::Library& library_;
  std::string name_;
};

}  // namespace percept::aten
