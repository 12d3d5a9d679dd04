#include "ops/layout.h"

#include <algorithm>

#include "kernels_common/layout/copy.h"
#include "ops/dimensions.h"
#include "ops/overlap.h"

namespace percept::ops {
namespace {

AnyView packed_in_order(AnyView view, const std::array<int, 6>& order) {
  std::int64_t stride = 1;
  for (int i = 5; i >= 0; stride *= view.size[order[i--]]) view.stride[order[i]] = stride;
  return view;
}

AnyView packed_channels_last(const AnyView& volume) {
  std::array<int, 6> order{0, 1, 2, 3, 4, 5};
  std::rotate(order.begin() + 1, order.begin() + volume.rank - 2, order.begin() + volume.rank);
  return packed_in_order(volume, order);
}

void move_elements(Context& context, const AnyView& source, const AnyView& target, int fill) {
  if (target.numel() == 0) return;
  View<6> views[] = {target, source};
  merge_dimensions(views);
  dispatch::CopyArgs args{views[1], views[0], fill};
  auto &size = args.target.size, &from = args.source.stride, &to = args.target.stride;
  for (int dim = 0; dim < 4 && from[5] > 1; ++dim) {
    if (from[dim] != 1) continue;
    for (auto* values : {size, from, to}) std::swap(values[dim], values[4]);
  }
  std::copy_n(size, 6, args.source.size);
  dispatch::copy_stub(context, args);
}

}  // namespace

bool same_strides(const AnyView& a, const AnyView& b) {
  for (int dim = 0; dim < a.rank; ++dim) {
    if (a.size[dim] > 1 && a.stride[dim] != b.stride[dim]) return false;
  }
  return true;
}

bool is_contiguous(const AnyView& view) {
  return view.numel() == 0 || same_strides(view, packed_in_order(view, {0, 1, 2, 3, 4, 5}));
}

bool is_channels_last(const AnyView& volume) {
  return volume.numel() == 0 || same_strides(volume, packed_channels_last(volume));
}

bool has_no_gaps(const AnyView& view) {
  return view.numel() == 0 || same_strides(view, packed_in_order(view, memory_order(view)));
}

bool has_nested_strides(const AnyView& view) {
  const std::array<int, 6> order = memory_order(view);
  std::int64_t passed = 0;
  for (int i = 5; i >= 0 && view.numel() > 0; --i) {
    const int dim = order[i];
    if (view.size[dim] > 1 && view.stride[dim] <= passed) return false;
    passed += (view.size[dim] - 1) * view.stride[dim];
  }
  return true;
}

void check_result_type(const Checks<>& check, Named<Views> result, Checks<>::Sizes shape,
                       DType dtype) {
  check.shape_is(result, shape);
  check.that(result.tensor.dtype == dtype, result.name, " must be ", name_of(dtype), ", got ",
             name_of(result.tensor.dtype));
}

void check_result(const Checks<>& check, Named<Views> result, Checks<>::Sizes shape, DType dtype) {
  check_result_type(check, result, shape, dtype);
  check.that(is_contiguous(result.tensor), result.name, " must be contiguous, got strides ",
             Checks<>::Sizes(result.tensor.stride, shape.size()));
}

AnyView checked_in_either_layout(const Checks<>& check, Named<Views> result, Checks<>::Sizes shape,
                                 DType dtype) {
  check_result_type(check, result, shape, dtype);
  if (is_contiguous(result.tensor)) return packed_in_order(result.tensor, {0, 1, 2, 3, 4, 5});
  check.that(is_channels_last(result.tensor), result.name,
             " must be contiguous or channels-last, got strides ",
             Checks<>::Sizes(result.tensor.stride, shape.size()));
  return packed_channels_last(result.tensor);
}

void* scratch_for(Context& context, DType dtype, Checks<>::Sizes shape) {
  std::int64_t bytes = element_size(dtype);
  for (const std::int64_t size : shape) {
    if (__builtin_mul_overflow(bytes, size, &bytes)) return context.scratch<char>(-1);  // throws
  }
  return context.scratch<char>(bytes);
}

AnyView scratch_like(Context& context, const AnyView& model) {
  AnyView view = packed_in_order(model, memory_order(model));
  view.data = scratch_for(context, model.dtype, model.size);
  return view;
}

void fill(Context& context, const AnyView& target, int value) {
  move_elements(context, {}, target, value);
}

void copy(Context& context, const AnyView& source, const AnyView& target) {
  const Checks check("copy");
  check.exists({"source", source}, "a tensor");
  check.shape_is({"target", target}, Views::sizes(source));
  check.that(is_floating(target.dtype) || !is_floating(source.dtype),
             "target must be floating, as source is, got ", name_of(target.dtype));
  check.that(has_nested_strides(target),
             "target must not repeat an element or interleave its dimensions");
  check_apart(check, {{"target", target}}, {{"source", source, InPlace::kAllowed}});
  move_elements(context, source, target, 0);
}

}  // namespace percept::ops
