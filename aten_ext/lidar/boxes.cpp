// Overlaps, points in boxes, and suppression.
#include <percept/lidar.h>

#include "aten_ext/bridge.h"
#include "aten_ext/registration.h"
#include "ops/lidar/solids.h"

namespace percept {
namespace aten {
namespace {

using at::Tensor;
using MaybeLabels = const std::optional<Tensor>&;

Tensor overlaps(const Tensor& a, const Tensor& b) {
  const auto shape = ops::box_iou_bev::checked_shape<Tensors>(a, b);
  Tensor out = empty_result(shape, a.options());
  compute_on(out, [&](Context& context) {
    ops::box_iou_bev::run(context, view_of<2>(a), view_of<2>(b), view_of<2>(out));
  });
  return out;
}

Tensor solid_overlaps(const Tensor& a, const Tensor& b, bool aligned) {
  const auto shape = ops::box_iou_3d::checked_shape<Tensors>(a, b, aligned);
  Tensor out = empty_result(shape, a.options());
  compute_on(out, [&](Context& context) {
    ops::box_iou_3d::run(context, view_of<2>(a), view_of<2>(b), view_of<2>(out), aligned);
  });
  return out;
}

Tensor first_boxes(const Tensor& points, const Tensor& boxes) {
  const auto shape = ops::points_in_boxes::checked_shape<Tensors>(points, boxes);
  Tensor out = empty_result(shape, points.options().dtype(at::kInt));
  compute_on(out, [&](Context& context) {
    ops::points_in_boxes::run(context, view_of<3>(points), view_of<3>(boxes), view_of<2>(out));
  });
  return out;
}

template <auto CheckedShape, auto Run>
Tensor suppress(const Tensor& shapes, const Tensor& scores, double threshold, MaybeLabels labels,
                bool padded) {
  const Tensor classes = labels.value_or(Tensor());
  const auto shape = CheckedShape(shapes, scores, classes, threshold);
  const auto options = scores.options().dtype(at::kLong);
  if (scores.is_meta()) return empty_result(scores.sym_sizes(), options);
  const Tensor kept = empty_result(shape, options);
  compute_on(kept, [&](Context& context) {
    Run(context, view_of<2>(shapes), view_of<1>(scores), view_of<1>(classes), view_of<1>(kept),
        threshold);
  });
  return kept.resize_({padded ? scores.size(0) : kept[-1].item<std::int64_t>()});
}

constexpr auto by_overlap = suppress<ops::nms_bev::checked_shape<Tensors>, ops::nms_bev::run>;
constexpr auto by_distance =
    suppress<ops::nms_circle::checked_shape<Tensors>, ops::nms_circle::run>;

TORCH_LIBRARY_FRAGMENT(percept, m) {
  Operator(m, "box_iou_bev(Tensor a, Tensor b) -> Tensor").kernel<overlaps>().no_gradient();
  Operator(m, "box_iou_3d(Tensor a, Tensor b, *, bool aligned=False) -> Tensor")
      .kernel<solid_overlaps>()
      .no_gradient();
  Operator(m, "points_in_boxes(Tensor points, Tensor boxes) -> Tensor")
      .kernel<first_boxes>()
      .no_gradient()
      .batch_first();
  Operator(m,
           "nms_bev(Tensor boxes, Tensor scores, float iou_threshold, "
           "Tensor? labels=None, *, bool padded=False) -> Tensor")
      .data_dependent_kernel<by_overlap>()
      .no_gradient();
  Operator(m,
           "nms_circle(Tensor centers, Tensor scores, float radius, "
           "Tensor? labels=None, *, bool padded=False) -> Tensor")
      .data_dependent_kernel<by_distance>()
      .no_gradient();
}

}  // namespace
}  // namespace aten

at::Tensor box_iou_bev(const at::Tensor& a, const at::Tensor& b) {
  static const auto op = aten::find_operator<decltype(box_iou_bev)>("percept::box_iou_bev");
  return op.call(a, b);
}

at::Tensor box_iou_3d(const at::Tensor& a, const at::Tensor& b, bool aligned) {
  static const auto op = aten::find_operator<decltype(box_iou_3d)>("percept::box_iou_3d");
  return op.call(a, b, aligned);
}

at::Tensor points_in_boxes(const at::Tensor& points, const at::Tensor& boxes) {
  static const auto op = aten::find_operator<decltype(points_in_boxes)>("percept::points_in_boxes");
  return op.call(points, boxes);
}

at::Tensor nms_bev(const at::Tensor& boxes, const at::Tensor& scores, double iou_threshold,
                   aten::MaybeLabels labels, bool padded) {
  static const auto op = aten::find_operator<decltype(nms_bev)>("percept::nms_bev");
  return op.call(boxes, scores, iou_threshold, labels, padded);
}

at::Tensor nms_circle(const at::Tensor& centers, const at::Tensor& scores, double radius,
                      aten::MaybeLabels labels, bool padded) {
  static const auto op = aten::find_operator<decltype(nms_circle)>("percept::nms_circle");
  return op.call(centers, scores, radius, labels, padded);
}

}  // namespace percept
