// box_iou_bev, nms_bev and nms_circle.
#include "dispatch/stubs/lidar/boxes.h"

#include <percept/lidar.h>

#include "aten_ext/bridge.h"
#include "aten_ext/checks.h"
#include "aten_ext/registration.h"

namespace percept {
namespace aten {
namespace {

using at::Tensor;
using MaybeLabels = const std::optional<Tensor>&;

void check_shapes(const Checks& check, Named shapes, bool are_boxes) {
  check.rank(shapes, 2, are_boxes ? "[N, 5]" : "[N, 2]");
  check.size_is(shapes, 1, are_boxes ? 5 : 2,
                are_boxes ? "the columns x, y, length, width and yaw" : "the columns x and y");
  check.floating(shapes);
  check.size_at_most(shapes, 0, dispatch::kMaxBoxes, "length");
}

Tensor overlaps(const Tensor& a, const Tensor& b) {
  const Checks check("box_iou_bev");
  check_shapes(check, {"a", a}, true);
  check_shapes(check, {"b", b}, true);
  check.same_dtype({"b", b}, {"a", a});
  check.same_device({"b", b}, {"a", a});
  const Tensor out = empty_result({a.sym_size(0), b.sym_size(0)}, a.options().dtype(real_type(a)));
  if (!out.is_meta() && out.numel() > 0) {
    const Tensor rows = dense_as(at::kDouble, a), columns = dense_as(at::kDouble, b);
    run(dispatch::box_iou_stub, out,
        {rows.const_data_ptr<double>(), columns.const_data_ptr<double>(), view_of<2>(out)});
  }
  return out.to(a.scalar_type());
}

Tensor suppress(const Checks& check, Named shapes, const Tensor& scores, double threshold,
                MaybeLabels labels, bool padded) {
  const auto check_column = [&](Named values) {
    check.rank(values, 1, "[N]");
    check.same_size(values, shapes, 0, "length");
    check.same_device(values, shapes);
  };
  check_column({"scores", scores});
  check.floating({"scores", scores});
  Tensor classes;
  if (labels && labels->defined()) {
    check_column({"labels", *labels});
    check.integral({"labels", *labels});
    classes = dense_as(at::kLong, *labels);
  }
  if (scores.is_meta()) return empty_result(scores.sym_sizes(), scores.options().dtype(at::kLong));
  const std::int64_t count = scores.size(0);
  if (count == 0) return scores.new_empty({0}, at::kLong);

  // Sorting would put NaN first, and may tell -0 from 0.
  const Tensor keys = scores.nan_to_num(-INFINITY, INFINITY, -INFINITY).add_(0);
  const Tensor order = std::get<1>(keys.sort(/*stable=*/true, 0, /*descending=*/true)).contiguous();
  const Tensor kept = empty_result({count + 1}, order.options());
  run(dispatch::nms_stub, kept,
      {view_of<2>(shapes.tensor), order.const_data_ptr<std::int64_t>(),
       classes.defined() ? classes.const_data_ptr<std::int64_t>() : nullptr, threshold,
       kept.mutable_data_ptr<std::int64_t>()});
  return kept.resize_({padded ? count : kept[count].item<std::int64_t>()});
}

Tensor by_overlap(const Tensor& boxes, const Tensor& scores, double threshold, MaybeLabels labels,
                  bool padded) {
  const Checks check("nms_bev");
  check_shapes(check, {"boxes", boxes}, true);
  check.that(threshold >= 0 && threshold <= 1, "iou_threshold must be from 0 to 1, got ",
             threshold);
  return suppress(check, {"boxes", boxes}, scores, threshold, labels, padded);
}

Tensor by_distance(const Tensor& centers, const Tensor& scores, double radius, MaybeLabels labels,
                   bool padded) {
  const Checks check("nms_circle");
  check_shapes(check, {"centers", centers}, false);
  check.that(radius >= 0, "radius must be at least 0, got ", radius);
  return suppress(check, {"centers", centers}, scores, radius, labels, padded);
}

TORCH_LIBRARY_FRAGMENT(percept, m) {
  Operator(m, "box_iou_bev(Tensor a, Tensor b) -> Tensor").kernel<overlaps>().no_gradient();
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
