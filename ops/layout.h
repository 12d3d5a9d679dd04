// From the views that a caller gives to those that a kernel takes.
#pragma once

#include <percept/ops/views.h>

#include "ops/checks.h"

namespace percept::ops {

// Spans one call of an operator, whose scratch memory it then gives back.
class Call {
 public:
  explicit Call(Context& context) : context_(context), mark_(context.scratch_mark()) {
    context.poll();
  }
  ~Call() { context_.release_scratch(mark_); }
  Call(const Call&) = delete;
  Call& operator=(const Call&) = delete;

 private:
  Context& context_;
  std::size_t mark_;
};

// What a floating type is computed in.
inline DType real_type(DType dtype) { return dtype == DType::kFloat64 ? dtype : DType::kFloat32; }

template <int Rank>
Shape<Rank> shape_of(const View<Rank>& view) {
  return std::to_array(view.size);
}

// A contiguous view with the usual strides on its dimensions of size 1 too, which kernels may read.
template <int Rank>
View<Rank> packed(const View<Rank>& dense) {
  return contiguous(dense.data, dense.dtype, shape_of(dense));
}

// The strides of dimensions of size 1 never count.
bool is_contiguous(const AnyView& view);
bool is_channels_last(const AnyView& volume);  // of [B, channels..., H, W]
bool has_no_gaps(const AnyView& view);
bool same_strides(const AnyView& a, const AnyView& b);

// Whether each stride passes all the narrower ones together, as in every slice of a dense tensor.
// Then no element occurs twice.
bool has_nested_strides(const AnyView& view);

// `result` has this shape and type.
void check_result_type(const Checks<>& check, Named<Views> result, Checks<>::Sizes shape,
                       DType dtype);
// It is contiguous too.
void check_result(const Checks<>& check, Named<Views> result, Checks<>::Sizes shape, DType dtype);

// Or else it is channels-last. Returns it with the usual strides on dimensions of size 1 too.
AnyView checked_in_either_layout(const Checks<>& check, Named<Views> result, Checks<>::Sizes shape,
                                 DType dtype);
template <int Rank>
View<Rank> checked_volume(const Checks<>& check, const char* name, View<Rank> result,
                          const Shape<std::size_t{Rank}>& shape, DType dtype) {
  std::copy_n(checked_in_either_layout(check, {name, result}, shape, dtype).stride, Rank,
              result.stride);
  return result;
}

void fill(Context& context, const AnyView& target, int value = 0);

// Scratch memory for that many elements.
void* scratch_for(Context& context, DType dtype, Checks<>::Sizes shape);

template <std::size_t Rank>
auto scratch_view(Context& context, DType dtype, const Shape<Rank>& shape) {
  return contiguous(scratch_for(context, dtype, shape), dtype, shape);
}

// Without gaps, and with its dimensions ordered in memory like those of `model`.
AnyView scratch_like(Context& context, const AnyView& model);

// The view itself if it is contiguous and of that type, else scratch memory that is.
template <int Rank>
View<Rank> dense_place(Context& context, DType dtype, const View<Rank>& view) {
  return view.dtype == dtype && is_contiguous(view) ? packed(view)
                                                    : scratch_view(context, dtype, shape_of(view));
}

// For a view and what stands in for it, which may be itself.
inline void copy_unless_same(Context& context, const AnyView& source, const AnyView& target) {
  if (source.data != target.data) copy(context, source, target);
}

// The view itself if it is contiguous and of that type, else a copy that is.
template <int Rank>
View<Rank> dense_as(Context& context, DType dtype, const View<Rank>& view) {
  const View<Rank> dense = dense_place(context, dtype, view);
  copy_unless_same(context, view, dense);
  return dense;
}

// The view itself if it is of that type, else a contiguous copy that is.
template <int Rank>
View<Rank> converted(Context& context, DType dtype, const View<Rank>& view) {
  return view.dtype == dtype ? view : dense_as(context, dtype, view);
}

// The view itself if its last dimension has unit stride, else a contiguous copy.
template <int Rank>
View<Rank> with_dense_rows(Context& context, View<Rank> view) {
  if (view.size[Rank - 1] == 1) view.stride[Rank - 1] = 1;
  return view.stride[Rank - 1] == 1 ? view : dense_as(context, view.dtype, view);
}

// A contiguous view in another shape.
template <std::size_t Rank>
auto reshaped(const AnyView& dense, const Shape<Rank>& shape) {
  return contiguous(dense.data, dense.dtype, shape);
}

// The same for any view, whose dimension `dim` is cut into several: those of `shape` from there on.
template <std::size_t Rank, int Fewer>
auto unflattened(const View<Fewer>& view, int dim, const Shape<Rank>& shape) {
  auto result = contiguous(view.data, view.dtype, shape);
  const int last = dim + static_cast<int>(Rank) - Fewer;
  std::copy_n(view.stride, dim, result.stride);
  std::copy(view.stride + dim, view.stride + Fewer, result.stride + last);
  for (int i = last; i > dim; --i) result.stride[i - 1] = result.stride[i] * shape[i];
  return result;
}

// With a new dimension of size 1 at `dim`.
template <int Rank>
View<Rank + 1> unsqueezed(const View<Rank>& view, int dim) {
  View<Rank + 1> result{view.data, view.dtype};
  result.size[dim] = 1;
  for (int i = 0; i < Rank; ++i)
    result.size[i + (i >= dim)] = view.size[i], result.stride[i + (i >= dim)] = view.stride[i];
  return result;
}

// The part `index` of `parts` equal ones along `dim`. An absent view stays so.
template <int Rank>
View<Rank> part_of(View<Rank> view, int dim, std::int64_t index, std::int64_t parts) {
  view.size[dim] /= parts;
  if (view && view.numel() > 0)
    view.data = view.template at<char>() +
                index * view.size[dim] * view.stride[dim] * element_size(view.dtype);
  return view;
}

}  // namespace percept::ops
