// The path of Autoware's lidar CenterPoint, from sweeps to objects, around the caller's network.
// Every size is fixed, and `enqueue` never waits for its device, so a CUDA graph can capture it.
#pragma once

#include <percept/ops/lidar.h>

#include <functional>
#include <memory>
#include <vector>

namespace centerpoint {

namespace ops = percept::ops;

struct Settings {
  std::int64_t sweeps = 2, points_per_sweep = 150'000;
  std::int64_t point_features = 3, center_axes = 2;  // with the time lag, 9 features for a point
  ops::VoxelGrid grid{{0.32, 0.32, 10}, {-76.8, -76.8, -4, 76.8, 76.8, 6}};
  std::int64_t max_points = 32, max_voxels = 40'000, pillar_channels = 32, downsampling = 1;

  std::int64_t pedestrian = 4, max_boxes = 1000;
  std::vector<double> yaw_norm_thresholds{0.3, 0.3, 0.3, 0.3, 0};  // one for each class
  std::vector<double> distance_bins{50, 200};
  std::vector<double> score_thresholds = std::vector(10, 0.35);
  bool variance = false;
  double circle_radius = 0.5, search_distance = 10, iou_threshold = 0.1;
};

// Each queues its work on the context's stream.
struct Network {
  std::function<void(ops::Context&, const ops::View<3>& points, const ops::View<2>& pillars)>
      encoder;
  std::function<void(ops::Context&, const ops::View<4>& canvas, const ops::decode_centers::Heads&)>
      head;
};

struct Object {
  std::int64_t label;
  float score;
  std::vector<float> box;  // x, y, z, length, width, height, yaw, velocity, and any variances
};

class Detector {
 public:
  // Gives memory for the device. The host must be able to reach it, if `is_shared`.
  using Allocate = std::function<std::shared_ptr<void>(std::size_t bytes, bool is_shared)>;

  Detector(Settings settings, Network network, Allocate allocate);

  // Fill these before each run. A sweep's spare rows are NaN.
  std::vector<ops::View<2>> clouds;
  ops::View<3> poses;  // [sweeps, 3, 4], into the newest sweep's frame
  ops::View<1> lags;

  void enqueue(ops::Context& context);

  // These are for when that work has ended.
  std::int64_t pillar_count() const;
  std::vector<Object> objects() const;

 private:
  template <class T, std::size_t Rank>
  auto make(const std::int64_t (&shape)[Rank], bool is_shared = false) {
    blocks_.push_back(allocate_(ops::numel(std::to_array(shape)) * sizeof(T), is_shared));
    return ops::contiguous(static_cast<T*>(blocks_.back().get()), shape);
  }

  Settings settings_;
  Network network_;
  Allocate allocate_;
  std::vector<std::shared_ptr<void>> blocks_;

  ops::View<2> points_, cells_, pillars_;
  ops::voxelize::Results voxels_;
  ops::View<3> features_;
  ops::View<4> canvas_;
  ops::decode_centers::Heads heads_;
  ops::decode_centers::Results boxes_;
  ops::View<1> kept_;
};

}  // namespace centerpoint
