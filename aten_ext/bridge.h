// percept/kit.h, and the tensors that the operators hand to their kernels.
#pragma once

#include <ATen/core/Tensor.h>
#include <percept/kit.h>

namespace percept::aten {

using kit::dtype_of;
using kit::run;
using kit::view_of;

// An uninitialised, contiguous result.
at::Tensor empty_result(c10::SymIntArrayRef shape, const at::TensorOptions& options);

// One without gaps, whose dimensions are ordered in memory like those of `model`.
at::Tensor empty_result_like(const at::Tensor& model);

// The tensor itself if it is contiguous and of that type, else a copy that is.
inline at::Tensor dense_as(at::ScalarType type, const at::Tensor& tensor) {
  if (tensor.scalar_type() == type && tensor.is_contiguous()) return tensor;
  return empty_result(tensor.sym_sizes(), tensor.options().dtype(type)).copy_(tensor);
}

// Of any integers. Those beyond int32 saturate, so that none wraps round into a valid index.
inline at::Tensor dense_int32(const at::Tensor& integers) {
  return dense_as(at::kInt,
                  integers.dtype() == at::kLong ? integers.clamp(INT32_MIN, INT32_MAX) : integers);
}

// What a floating tensor is computed in.
inline at::ScalarType real_type(const at::Tensor& tensor) {
  return tensor.dtype() == at::kDouble ? at::kDouble : at::kFloat;
}

// The tensor itself if its last dimension has unit stride, else a contiguous copy.
inline at::Tensor with_dense_rows(const at::Tensor& tensor) {
  return tensor.stride(-1) == 1 ? tensor : tensor.clone(at::MemoryFormat::Contiguous);
}

}  // namespace percept::aten
