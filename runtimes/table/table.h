// The operators that every runtime gets. Models name them, their attributes and the order of their
// inputs, so none of those ever changes; docs/runtimes.md lists them.
#pragma once

#include "runtimes/table/node.h"

#define PERCEPT_FOR_EACH_ROW(ROW) \
  ROW(correlation)                \
  ROW(sample_cost_volume)         \
  ROW(pyramid_lookup)             \
  ROW(lookup_correlation)         \
  ROW(groupwise_cost_volume)      \
  ROW(concat_cost_volume)         \
  ROW(lookup_volume)              \
  ROW(convex_upsample)            \
  ROW(sample_patches)             \
  ROW(warp)                       \
  ROW(splat)                      \
  ROW(stereo_match)               \
  ROW(semi_global)                \
  ROW(batch_norm_act)             \
  ROW(group_norm_act)             \
  ROW(voxelize)                   \
  ROW(pillar_features)            \
  ROW(scatter_pillars)            \
  ROW(decode_centers)             \
  ROW(box_iou_bev)                \
  ROW(nms_bev)                    \
  ROW(nms_circle)

namespace percept::runtimes {

using Row = void (*)(Node&);

namespace table {
#define PERCEPT_DECLARE_ROW(name) void name(Node& node);
PERCEPT_FOR_EACH_ROW(PERCEPT_DECLARE_ROW)
#undef PERCEPT_DECLARE_ROW
}  // namespace table

}  // namespace percept::runtimes
