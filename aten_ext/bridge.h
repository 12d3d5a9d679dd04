// From tensors to what a stub takes: views and a context.
#pragma once

#include <ATen/core/Tensor.h>
#include <c10/core/Allocator.h>
#include <c10/core/DeviceGuard.h>
#include <c10/util/SmallVector.h>

#include <algorithm>

#include "dispatch/context.h"
#include "dispatch/view.h"

namespace percept::aten {

dispatch::DType dtype_of(const at::Tensor& tensor);

// For a tensor that the kernel only reads, or has just been allocated. An undefined tensor gives
// the absent view.
template <int Rank>
dispatch::View<Rank> view_of(const at::Tensor& tensor) {
  dispatch::View<Rank> view;
  if (!tensor.defined()) return view;
  TORCH_INTERNAL_ASSERT(tensor.dim() == Rank);
  // The mutable accessor would copy a copy-on-write tensor.
  view.data = const_cast<void*>(tensor.const_data_ptr());
  view.dtype = dtype_of(tensor);
  std::ranges::copy(tensor.sizes(), view.size);
  std::ranges::copy(tensor.strides(), view.stride);
  return view;
}

// An uninitialised, contiguous result.
at::Tensor empty_result(c10::SymIntArrayRef shape, const at::TensorOptions& options);

// The tensor itself if its last dimension has unit stride, else a contiguous copy.
inline at::Tensor with_dense_rows(const at::Tensor& tensor) {
  return tensor.stride(-1) == 1 ? tensor : tensor.clone(at::MemoryFormat::Contiguous);
}

// Lends a kernel PyTorch's current stream, allocator and threads, and keeps `device` current.
class TorchContext final : public dispatch::Context {
 public:
  explicit TorchContext(c10::Device device);

  int thread_count() const override;

 private:
  void* allocate(std::size_t bytes) override;
  void run_ranges(std::int64_t count, std::int64_t grain, RangeFunction function,
                  const void* state) override;

  c10::DeviceGuard guard_;
  c10::SmallVector<c10::DataPtr, 4> scratch_;
};

// Runs a stub on the device of `tensor`.
template <class Stub>
void run(const Stub& stub, const at::Tensor& tensor, const typename Stub::Args& args) {
  TorchContext context(tensor.device());
  stub(context, args);
}

}  // namespace percept::aten
