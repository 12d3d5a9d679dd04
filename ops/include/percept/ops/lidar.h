// The stages around a lidar detector, without a framework. docs/lidar.md defines them.
#pragma once

#include <percept/ops/views.h>

#include <functional>

namespace percept::ops {

struct VoxelGrid {
  std::array<double, 3> voxel_size;   // (x, y, z)
  std::array<double, 6> point_range;  // the low corner, and then the high one
};

// Float32 clouds [N, F], their poses [sweeps, 3 or 4, 4] and lags [sweeps] -> [all N, F + 1].
// A transposed pose is refused on the CPU, and gives NaN on a GPU.
namespace merge_sweeps {
using Clouds = Span<const View<2>>;
PERCEPT_EXPORT Shape<2> result_shape(Clouds clouds, const View<3>& poses, const View<1>& lags);
PERCEPT_EXPORT void run(Context& context, Clouds clouds, const View<3>& poses, const View<1>& lags,
                        const View<2>& out, double ego_radius = 0);
}  // namespace merge_sweeps

// Float32 points [N, F] -> int32 [N, 3], as (z, y, x).
namespace point_cells {
PERCEPT_EXPORT void run(Context& context, const View<2>& points, const View<2>& coords,
                        const VoxelGrid& grid);
}  // namespace point_cells

// Groups float32 points [N, F] by cell.
namespace voxelize {
struct Params {
  VoxelGrid grid;
  std::int64_t max_points, max_voxels;
};
struct Results {
  View<3> voxels;  // [V, max_points, F], float32
  View<2> coords;  // [V, 3], int32, as (z, y, x)
  View<1> counts;  // [V], int32
};
// That of the voxels, where V is max_voxels.
PERCEPT_EXPORT Shape<3> result_shape(const View<2>& points, const Params& params);
// Pads the results to max_voxels rows.
PERCEPT_EXPORT void run(Context& context, const View<2>& points, const Results& out,
                        const Params& params);
// Waits for a GPU, to ask once for results with as many rows as there are voxels.
PERCEPT_EXPORT void run(Context& context, const View<2>& points,
                        const std::function<Results(std::int64_t rows)>& allocate,
                        const Params& params);
}  // namespace voxelize

// The same for several clouds, one after another. Each has its own max_voxels, and the coords are
// [V, 4], as (b, z, y, x).
namespace voxelize_batch {
using merge_sweeps::Clouds;
using voxelize::Params;
using voxelize::Results;
PERCEPT_EXPORT Shape<3> result_shape(Clouds clouds, const Params& params);
PERCEPT_EXPORT void run(Context& context, Clouds clouds, const Results& out, const Params& params);
PERCEPT_EXPORT void run(Context& context, Clouds clouds,
                        const std::function<Results(std::int64_t rows)>& allocate,
                        const Params& params);
}  // namespace voxelize_batch

// Joins the features [N, C] that share a row of integer coords [N, K].
namespace reduce_voxels {
enum class Reduction : std::uint8_t { kMean, kMax, kSum };
inline constexpr const char* kReductions[] = {"mean", "max", "sum"};
constexpr const char* word_of(Reduction reduction) {
  return kReductions[static_cast<int>(reduction)];
}
struct Params {
  Reduction reduce = Reduction::kMax;
};
struct Results {
  View<2> features;  // [V, C]
  View<2> coords;    // [V, K], ascending
  View<1> voxels;    // [N], int64: each point's row of those, or -1
};
// Pads the results to N rows, with zeros and the coords -1.
PERCEPT_EXPORT void run(Context& context, const View<2>& features, const View<2>& coords,
                        const Results& out, const Params& params = {});
// Waits for a GPU, to ask once for results with as many rows as there are voxels.
PERCEPT_EXPORT void run(Context& context, const View<2>& features, const View<2>& coords,
                        const std::function<Results(std::int64_t rows)>& allocate,
                        const Params& params = {});
// `voxels` is that result of `run`, and `grad` may be padded or not.
PERCEPT_EXPORT void backward(Context& context, const View<2>& grad, const View<2>& features,
                             const View<1>& voxels, const View<2>& grad_features,
                             const Params& params = {});
}  // namespace reduce_voxels

// voxels [V, P, F], integer coords [V, 3 or 4] and counts [V] -> [V, P, F + 3 + center_axes].
namespace pillar_features {
struct Layout {
  std::int64_t center_axes = 3;
  bool relative = false;  // the offsets from the centre also replace the point's own coordinates
};
PERCEPT_EXPORT Shape<3> result_shape(const View<3>& voxels, const View<2>& coords,
                                     const View<1>& counts, const VoxelGrid& grid,
                                     const Layout& layout = {});
PERCEPT_EXPORT void run(Context& context, const View<3>& voxels, const View<2>& coords,
                        const View<1>& counts, const View<3>& out, const VoxelGrid& grid,
                        const Layout& layout = {});
}  // namespace pillar_features

// features [V, C] and integer coords [V, 4] as (b, z, y, x) -> a canvas [B, C, ny, nx], whose shape
// gives the batch and the grid.
namespace scatter_pillars {
PERCEPT_EXPORT void run(Context& context, const View<2>& features, const View<2>& coords,
                        const View<4>& canvas);
PERCEPT_EXPORT void backward(Context& context, const View<4>& grad, const View<2>& coords,
                             const View<2>& grad_features);
}  // namespace scatter_pillars

namespace decode_centers {
// Each is [B, channels, H, W].
struct Heads {
  View<4> heatmap, offset, height, dims, rotation;
  View<4> velocity = {};
};
enum class Sizes : std::uint8_t { kLwh, kWlh };
inline constexpr const char* kSizes[] = {"lwh", "wlh"};
constexpr const char* word_of(Sizes sizes) { return kSizes[static_cast<int>(sizes)]; }
enum class Yaw : std::uint8_t { kSinCos, kCosSin, kAutoware };
inline constexpr const char* kYaws[] = {"sin_cos", "cos_sin", "autoware"};
constexpr const char* word_of(Yaw yaw) { return kYaws[static_cast<int>(yaw)]; }
struct Params {
  std::array<double, 2> cell_size, origin;  // (x, y)
  std::int64_t top_k = 500;
  Sizes sizes = Sizes::kLwh;
  Yaw yaw = Yaw::kSinCos;
  bool variance = false;  // each head has as many channels again, and so has a box

  // The gates. With any of them, the rows that are left over have zeros, and the label -1.
  bool one_class = false;
  Span<const double> score_thresholds = {};     // [distance bins, classes]
  Span<const double> distance_bins = {};        // where each ends; by default one, without end
  Span<const double> yaw_norm_thresholds = {};  // [classes]
};
struct Results {
  View<3> boxes;   // [B, top_k, 7, 9, 14 or 18]; float64 if the heat map is, else float32
  View<2> scores;  // [B, top_k], of that type
  View<2> labels;  // [B, top_k], int64
};
// That of the boxes.
PERCEPT_EXPORT Shape<3> result_shape(const Heads& heads, const Params& params);
PERCEPT_EXPORT void run(Context& context, const Heads& heads, const Results& out,
                        const Params& params);
}  // namespace decode_centers

// [N, 5] and [M, 5] -> [N, M]. A box is (x, y, length, width, yaw).
namespace box_iou_bev {
PERCEPT_EXPORT void run(Context& context, const View<2>& a, const View<2>& b, const View<2>& out);
}  // namespace box_iou_bev

// [N, 7] and [M, 7] -> [N, M], or if they are aligned [N, 1]. A box is (x, y, z, length, width,
// height, yaw), around its centre.
namespace box_iou_3d {
PERCEPT_EXPORT void run(Context& context, const View<2>& a, const View<2>& b, const View<2>& out,
                        bool aligned = false);
}  // namespace box_iou_3d

// points [B, N, 3 or more] and such boxes [B, M, 7] -> int32 [B, N]: each one's first box, or -1.
namespace points_in_boxes {
PERCEPT_EXPORT void run(Context& context, const View<3>& points, const View<3>& boxes,
                        const View<2>& out);
}  // namespace points_in_boxes

// Both fill `kept`, which is int64 [N + 1], with the indices that are kept, best first, then with
// -1, and last with their number. Integer `labels` [N] may be absent. A row with a negative one is
// never kept, and nor is a box of zeros with the score 0.
namespace nms_bev {
PERCEPT_EXPORT void run(Context& context, const View<2>& boxes, const View<1>& scores,
                        const View<1>& labels, const View<1>& kept, double iou_threshold);
}  // namespace nms_bev

namespace nms_circle {
PERCEPT_EXPORT void run(Context& context, const View<2>& centers, const View<1>& scores,
                        const View<1>& labels, const View<1>& kept, double radius);
}  // namespace nms_circle

}  // namespace percept::ops
