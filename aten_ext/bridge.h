// From tensors to what the operators take: views, a context, and results to fill.
#pragma once

#include <ATen/core/Tensor.h>
#include <percept/kit.h>
#include <percept/ops/views.h>

#include "aten_ext/checks.h"

namespace percept::aten {

using kit::run;
using ops::Context;

// Of a tensor that has passed its checks, and is only read or has just been allocated. An undefined
// one gives the absent view.
ops::AnyView any_view_of(const at::Tensor& tensor);

template <int Rank>
ops::View<Rank> view_of(const at::Tensor& tensor) {
  const ops::AnyView any = any_view_of(tensor);
  ops::View<Rank> view{any.data, any.dtype};
  std::copy_n(any.size, Rank, view.size);
  std::copy_n(any.stride, Rank, view.stride);
  return view;
}

template <int Rank>
c10::SmallVector<ops::View<Rank>, 4> views_of(at::TensorList tensors) {
  c10::SmallVector<ops::View<Rank>, 4> views;
  std::ranges::transform(tensors, std::back_inserter(views), view_of<Rank>);
  return views;
}

// Calls body(context) for the device of `tensor`, unless that is meta.
inline void compute_on(const at::Tensor& tensor, c10::function_ref<void(Context&)> body) {
  if (!tensor.is_meta()) kit::with_context(tensor.device(), body);
}

// An uninitialised, contiguous result.
at::Tensor empty_result(c10::SymIntArrayRef shape, const at::TensorOptions& options);

// One whose dimensions are in this order in memory, the outermost first.
at::Tensor empty_result(c10::SymIntArrayRef shape, at::IntArrayRef order,
                        const at::TensorOptions& options);

// One without gaps, whose dimensions are ordered in memory like those of `model`.
at::Tensor empty_result_like(const at::Tensor& model);

}  // namespace percept::aten
