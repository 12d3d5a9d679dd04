// For an operator of your own: from tensors to what a stub takes. See docs/write-a-kernel.md.
#pragma once

#include <ATen/core/Tensor.h>
#include <c10/util/FunctionRef.h>
#include <percept/dispatch/context.h>
#include <percept/dispatch/view.h>
#include <percept/export.h>

#include <algorithm>

namespace percept::kit {

// Throws unless the tensor is floating.
PERCEPT_API dispatch::DType dtype_of(const at::Tensor& tensor);

// For a tensor that the kernel only reads, or has just been allocated; call mutable_data_ptr() on
// any other first. An undefined tensor gives the absent view.
template <int Rank>
dispatch::View<Rank> view_of(const at::Tensor& tensor) {
  dispatch::View<Rank> view;
  if (!tensor.defined()) return view;
  TORCH_CHECK(tensor.dim() == Rank, "expected ", Rank, " dimensions, got shape ", tensor.sizes());
  // The mutable accessor would copy a copy-on-write tensor.
  view.data = const_cast<void*>(tensor.const_data_ptr());
  view.dtype = dtype_of(tensor);
  std::ranges::copy(tensor.sizes(), view.size);
  std::ranges::copy(tensor.strides(), view.stride);
  return view;
}

// Makes `device` current, and lends `body` PyTorch's stream, allocator and threads.
PERCEPT_API void with_context(c10::Device device, c10::function_ref<void(dispatch::Context&)> body);

// Runs a stub on the device of `tensor`.
template <class Stub>
void run(const Stub& stub, const at::Tensor& tensor, const typename Stub::Args& args) {
  with_context(tensor.device(), [&](dispatch::Context& context) { stub(context, args); });
}

}  // namespace percept::kit
