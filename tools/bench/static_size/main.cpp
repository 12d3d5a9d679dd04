// Makes the calls in CALLS. It is linked, and never run.
#include <percept/ops/cost_volume.h>
#include <percept/ops/cpu_context.h>
#include <percept/ops/lidar.h>
#include <percept/ops/stereo.h>

namespace ops = percept::ops;

inline void voxelize(ops::Context& c) { ops::voxelize::run(c, {}, ops::voxelize::Results{}, {}); }
inline void pillar_features(ops::Context& c) { ops::pillar_features::run(c, {}, {}, {}, {}, {}); }
inline void scatter_pillars(ops::Context& c) { ops::scatter_pillars::run(c, {}, {}, {}); }
inline void decode_centers(ops::Context& c) { ops::decode_centers::run(c, {}, {}, {}); }
inline void box_iou_bev(ops::Context& c) { ops::box_iou_bev::run(c, {}, {}, {}); }
inline void nms_bev(ops::Context& c) { ops::nms_bev::run(c, {}, {}, {}, {}, 0); }
inline void nms_circle(ops::Context& c) { ops::nms_circle::run(c, {}, {}, {}, {}, 0); }
inline void correlation(ops::Context& c) { ops::correlation::run(c, {}, {}, {}, {}); }
inline void stereo_match(ops::Context& c) { ops::stereo_match::run(c, {}, {}, {}, {}); }

int main() {
  [](auto... calls) {
    if constexpr (sizeof...(calls) > 0) {
      ops::CpuContext context;
      (calls(context), ...);
    }
  }(CALLS);
}
