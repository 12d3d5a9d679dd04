#include "detector.h"

#include <percept/ops/cpu_context.h>

#include <cmath>

namespace centerpoint {
namespace {

// `count` columns of a matrix, from `first` on.
template <class T>
ops::View<2> columns(ops::View<2> matrix, std::int64_t first, std::int64_t count) {
  matrix.data = matrix.at<T>(0, first), matrix.size[1] = count;
  return matrix;
}

}  // namespace

Detector::Detector(Settings settings, Network network, Allocate allocate)
    : settings_(std::move(settings)), network_(std::move(network)), allocate_(std::move(allocate)) {
  const Settings& s = settings_;
  const auto cells_along = [&](int axis) {
    return std::lround((s.grid.point_range[axis + 3] - s.grid.point_range[axis]) /
                       s.grid.voxel_size[axis]);
  };
  const std::int64_t features = s.point_features + 1, copies = s.variance ? 2 : 1;
  const auto head = [&](std::int64_t channels) {
    return make<float>(
        {1, channels, cells_along(1) / s.downsampling, cells_along(0) / s.downsampling});
  };
  while (std::ssize(clouds) < s.sweeps)
    clouds.push_back(make<float>({s.points_per_sweep, s.point_features}, true));
  poses = make<float>({s.sweeps, 3, 4}, true), lags = make<float>({s.sweeps}, true);
  points_ = make<float>({s.sweeps * s.points_per_sweep, features});
  voxels_ = {make<float>({s.max_voxels, s.max_points, features}),
             make<std::int32_t>({s.max_voxels, 3}), make<std::int32_t>({s.max_voxels}, true)};
  features_ = make<float>({s.max_voxels, s.max_points, features + 3 + s.center_axes});
  pillars_ = make<float>({s.max_voxels, s.pillar_channels});
  cells_ = make<std::int32_t>({s.max_voxels, 4}, true);
  std::fill_n(cells_.at<std::int32_t>(), cells_.numel(), 0);  // the batch column stays so
  canvas_ = make<float>({1, s.pillar_channels, cells_along(1), cells_along(0)});
  heads_ = {head(std::ssize(s.yaw_norm_thresholds)),
            head(2 * copies),
            head(copies),
            head(3 * copies),
            head(2 * copies),
            head(2 * copies)};
  boxes_ = {make<float>({1, s.max_boxes, 9 * copies}, true), make<float>({1, s.max_boxes}, true),
            make<std::int64_t>({1, s.max_boxes}, true)};
  kept_ = make<std::int64_t>({s.max_boxes + 1}, true);
}

void Detector::enqueue(ops::Context& context) {
  const Settings& s = settings_;
  ops::merge_sweeps::run(context, clouds, poses, lags, points_);
  ops::voxelize::run(context, points_, voxels_, {s.grid, s.max_points, s.max_voxels});
  ops::pillar_features::run(context, voxels_.voxels, voxels_.coords, voxels_.counts, features_,
                            s.grid, {.center_axes = s.center_axes});
  network_.encoder(context, features_, pillars_);
  ops::copy(context, voxels_.coords, columns<std::int32_t>(cells_, 1, 3));
  ops::scatter_pillars::run(context, pillars_, cells_, canvas_);
  network_.head(context, canvas_, heads_);

  const auto factor = static_cast<double>(s.downsampling);
  ops::decode_centers::run(
      context, heads_, boxes_,
      {.cell_size = {factor * s.grid.voxel_size[0], factor * s.grid.voxel_size[1]},
       .origin = {s.grid.point_range[0], s.grid.point_range[1]},
       .top_k = s.max_boxes,
       .sizes = ops::decode_centers::Sizes::kWlh,
       .yaw = ops::decode_centers::Yaw::kAutoware,
       .variance = s.variance,
       .one_class = true,
       .score_thresholds = s.score_thresholds,
       .distance_bins = s.distance_bins,
       .yaw_norm_thresholds = s.yaw_norm_thresholds});
  const auto rows = ops::contiguous(boxes_.boxes.at<float>(), {s.max_boxes, boxes_.boxes.size[2]});
  ops::nms_circle::run(context, columns<float>(rows, 0, 2),
                       ops::contiguous(boxes_.scores.at<float>(), {s.max_boxes}), {}, kept_,
                       s.circle_radius);
}

std::int64_t Detector::pillar_count() const {
  const std::int32_t* counts = voxels_.counts.at<std::int32_t>();
  return std::find(counts, counts + settings_.max_voxels, 0) - counts;
}

// Autoware's second suppression runs on the host, and is not greedy: a box that has lost still
// suppresses. Pedestrians meet only each other.
std::vector<Object> Detector::objects() const {
  std::vector<Object> found;
  std::vector<float> from_above;
  for (std::int64_t i = 0; i < *kept_.at<std::int64_t>(settings_.max_boxes); ++i) {
    const std::int64_t row = *kept_.at<std::int64_t>(i),
                       label = *boxes_.labels.at<std::int64_t>(0, row);
    if (label < 0) break;
    const float* box = boxes_.boxes.at<float>(0, row);
    found.push_back({label, *boxes_.scores.at<float>(0, row), {box, box + boxes_.boxes.size[2]}});
    from_above.insert(from_above.end(), {box[0], box[1], box[3], box[4], box[6]});
  }
  const std::int64_t count = std::ssize(found);
  const auto boxes = ops::contiguous(from_above.data(), {count, 5});
  std::vector<float> iou(count * count);
  ops::CpuContext host(1);
  ops::box_iou_bev::run(host, boxes, boxes, ops::contiguous(iou.data(), {count, count}));

  std::vector<Object> objects;
  for (std::int64_t i = 0; i < count; ++i) {
    const auto loses_to = [&](std::int64_t j) {
      const Object &a = found[i], &b = found[j];
      return (a.label == settings_.pedestrian) == (b.label == settings_.pedestrian) &&
             std::hypot(a.box[0] - b.box[0], a.box[1] - b.box[1]) <= settings_.search_distance &&
             iou[i * count + j] > settings_.iou_threshold;
    };
    bool has_lost = false;
    for (std::int64_t better = 0; better < i; ++better) has_lost |= loses_to(better);
    if (!has_lost) objects.push_back(found[i]);
  }
  return objects;
}

}  // namespace centerpoint
