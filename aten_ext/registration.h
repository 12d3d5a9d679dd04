// What every operator needs from PyTorch's dispatcher.
#pragma once

#include <ATen/core/Tensor.h>
#include <ATen/core/dispatch/Dispatcher.h>
#include <torch/library.h>

#include <string>
#include <string_view>

namespace percept::aten {

void define(torch::Library& library, const char* schema);

// A typed handle for calling an operator through the dispatcher. Keep it in a static.
template <class Signature>
c10::TypedOperatorHandle<Signature> find_operator(const char* name) {
  return c10::Dispatcher::singleton().findSchemaOrThrow(name, "").typed<Signature>();
}

// One function serves all devices: it checks and allocates, and returns there for meta tensors.
template <auto Function>
void register_for_devices(torch::Library& library, const char* name) {
  for (const auto key : {c10::DispatchKey::CPU, c10::DispatchKey::CUDA, c10::DispatchKey::Meta}) {
    library.impl(name, torch::dispatch(key, TORCH_FN(Function)));
  }
}

template <auto Function>
void register_autograd(torch::Library& library, const char* name) {
  library.impl(name, torch::dispatch(c10::DispatchKey::Autograd, TORCH_FN(Function)));
}

// For an operator that is written in terms of others, and so has their meta and autograd kernels.
template <auto Function>
void register_composite(torch::Library& library, const char* name) {
  library.impl(name,
               torch::dispatch(c10::DispatchKey::CompositeImplicitAutograd, TORCH_FN(Function)));
}

// Differentiating the operator raises.
void register_no_gradient(torch::Library& library, const char* name);

// All of the above for an operator that has no gradient, and whose types autocast leaves alone.
template <auto Function>
void define_without_gradient(torch::Library& library, const char* schema) {
  const std::string name(schema, std::string_view(schema).find('('));
  define(library, schema);
  register_for_devices<Function>(library, name.c_str());
  register_no_gradient(library, name.c_str());
}

// The same where a result's size depends on the data. Its meta kernel is in Python, which alone can
// make such a size.
template <auto Function>
void define_data_dependent(torch::Library& library, const char* schema) {
  const std::string name(schema, std::string_view(schema).find('('));
  define(library, schema);
  for (const auto key : {c10::DispatchKey::CPU, c10::DispatchKey::CUDA}) {
    library.impl(name.c_str(), torch::dispatch(key, TORCH_FN(Function)));
  }
  register_no_gradient(library, name.c_str());
}

// Autocast narrows the first two arguments, tensors or lists of them, as it does for a matrix
// product. The others keep their types, and autocast is off inside the operator.
void register_autocast(torch::Library& library, const char* name);

}  // namespace percept::aten
