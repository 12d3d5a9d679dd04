// ATen does the work. This is an operator of its own because avg_pool2d refuses empty results, and
// because tracing through it, or through views, ties a graph to the parity of the sizes.
#include "aten_ext/cost_volume/pooling.h"

#include <ATen/ops/avg_pool2d.h>
#include <ATen/ops/empty.h>

#include <limits>

#include "aten_ext/cost_volume/feature_maps.h"
#include "aten_ext/registration.h"

namespace percept::aten {
namespace {

using at::Tensor;

Tensor empty_map(const Tensor& like, c10::SymInt height, c10::SymInt width) {
  return at::empty_symint({like.sym_size(0), like.sym_size(1), std::move(height), std::move(width)},
                          like.options(), at::MemoryFormat::ChannelsLast);
}

// A view as [B, C, H / rows, rows, W / 2, 2].
Tensor windows(const Tensor& map, std::int64_t rows) {
  const std::int64_t height = map.size(2) / rows, width = map.size(3) / 2;
  return map.narrow(3, 0, 2 * width)
      .unflatten(3, {width, 2})
      .narrow(2, 0, rows * height)
      .unflatten(2, {height, rows});
}

// A channels-last map with 16 bytes of channels as one element, if they divide. A strided copy is
// bound by its index arithmetic, which is per element.
Tensor in_wide_elements(const Tensor& map) {
  if (map.size(1) * map.element_size() % 16 != 0) return map;
  const Tensor wide = map.permute({0, 2, 3, 1}).flatten().view(at::kComplexDouble);
  return wide.view({map.size(0), map.size(2), map.size(3), -1}).permute({0, 3, 1, 2});
}

void check_arguments(Named map, std::int64_t rows) {
  const Checks check("_pool_level");
  check_feature_map(check, map);
  check.in_range("rows", rows, 1, 2);
}

Tensor pool_forward(const Tensor& map, std::int64_t rows) {
  check_arguments({"map", map}, rows);
  Tensor out = empty_map(map, map.sym_size(2) / rows, map.sym_size(3) / 2);
  if (out.is_meta() || out.numel() == 0) return out;
  if (map.numel() > std::numeric_limits<int>::max())
    return out.copy_(windows(map, rows).mean({3, 5}));
  const Tensor pooled = at::avg_pool2d(map, {rows, 2});
  return pooled.strides() == out.strides() ? pooled : out.copy_(pooled);
}

Tensor pool_backward(const Tensor& grad, c10::SymInt height, c10::SymInt width, std::int64_t rows) {
  check_arguments({"grad", grad}, rows);
  Tensor out = empty_map(grad, std::move(height), std::move(width));
  if (out.is_meta()) return out;
  out.slice(2, out.size(2) / rows * rows).zero_();
  out.slice(3, out.size(3) / 2 * 2).zero_();
  if (grad.numel() == 0) return out;
  const Tensor shares = in_wide_elements(grad.div(2 * rows));
  windows(in_wide_elements(out), rows).copy_(shares.unsqueeze(3).unsqueeze(5));
  return out;
}

void keep_size(Values& call) {
  const Tensor map = tensor_in(call, "map");
  call["height"] = map.sym_size(2), call["width"] = map.sym_size(3);
}

TORCH_LIBRARY_FRAGMENT(percept, m) {
  Operator(m, "_pool_level(Tensor map, int rows) -> Tensor")
      .kernel<pool_forward>()
      .gradient({.subject = "a pyramid",
                 .backward = "_pool_level_backward",
                 .of = {"map"},
                 .linear_in = {{"map"}},
                 .for_backward = keep_size})
      .batch_first();

  Operator(m, "_pool_level_backward(Tensor grad, SymInt height, SymInt width, int rows) -> Tensor")
      .kernel<pool_backward>()
      .batch_first();
}

}  // namespace

Tensor pool_level(const Tensor& map, std::int64_t rows) {
  static const auto op = find_operator<decltype(pool_forward)>("percept::_pool_level");
  return op.call(map, rows);
}

}  // namespace percept::aten
