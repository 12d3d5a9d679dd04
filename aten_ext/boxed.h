// For kernels that serve any operator, and so see its arguments as a stack of values.
#pragma once

#include <ATen/core/Tensor.h>
#include <ATen/core/dispatch/Dispatcher.h>
#include <torch/library.h>

#include <algorithm>
#include <span>
#include <string>
#include <vector>

namespace percept::aten {

using torch::jit::Stack;

// Of arguments, as in the schema.
using Names = std::vector<std::string>;

inline bool has(const Names& names, std::string_view name) {
  return std::ranges::find(names, name) != names.end();
}

// Of "percept::name" or "percept::name.overload".
inline c10::OperatorHandle operator_named(std::string_view name) {
  const std::size_t dot = std::min(name.find('.'), name.size());
  const std::string base(name.substr(0, dot)),
      overload(name.substr(std::min(dot + 1, name.size())));
  return c10::Dispatcher::singleton().findSchemaOrThrow(base.c_str(), overload.c_str());
}

inline std::span<c10::IValue> arguments_of(const c10::OperatorHandle& op, Stack* stack) {
  return std::span(*stack).last(op.schema().arguments().size());
}

// Visits a tensor, those of a list, or none.
template <class Visit>
void for_each_tensor(const c10::IValue& value, const Visit& visit) {
  if (value.isTensorList()) {
    for (const c10::IValue& element : value.toListRef()) for_each_tensor(element, visit);
  } else if (value.isTensor() && value.toTensor().defined()) {
    visit(value.toTensor());
  }
}

// The value with change(tensor) for each of its tensors.
template <class Change>
c10::IValue with_tensors(const c10::IValue& value, const Change& change) {
  const auto changed = [&](const at::Tensor& tensor) -> at::Tensor {
    return tensor.defined() ? change(tensor) : tensor;
  };
  if (value.isTensorList()) return c10::fmap(value.toTensorVector(), changed);
  return value.isTensor() ? c10::IValue(changed(value.toTensor())) : value;
}

// A kernel from a callable of (operator, dispatch keys, stack).
template <class Body>
torch::CppFunction boxed_kernel(Body body) {
  struct Kernel : c10::OperatorKernel {
    explicit Kernel(Body given) : body(std::move(given)) {}
    void operator()(const c10::OperatorHandle& op, c10::DispatchKeySet keys, Stack* stack) {
      body(op, keys, stack);
    }
    Body body;
  };
  return torch::CppFunction::makeFromBoxedFunctor(std::make_unique<Kernel>(std::move(body)));
}

}  // namespace percept::aten
