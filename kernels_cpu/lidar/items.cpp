// The stages with independent items, on the CPU: a task takes a run of them.
#include "dispatch/stubs/lidar/items.h"

#include "kernels_cpu/storage.h"
#include "kernels_cpu/tasks.h"

namespace percept::cpu {
namespace {

using dispatch::gates_stub;
using dispatch::point_cells_stub;
using dispatch::points_in_boxes_stub;
using dispatch::solid_iou_stub;
using dispatch::solids_stub;
using dispatch::sweeps_stub;

template <class Args>
void each_item(const Args& args, dispatch::Context& context) {
  constexpr std::int64_t kRun = 512;
  const std::int64_t count = args.count();
  Tasks(context, dispatch::ceil_div(count, kRun), kRun * Args::kCost)
      .run([&](std::int64_t task, int) {
        for (std::int64_t i = task * kRun; i < std::min((task + 1) * kRun, count); ++i)
          args(i, read_element<double>);
      });
}

}  // namespace

PERCEPT_REGISTER_CPU(sweeps_stub, each_item<dispatch::SweepsArgs>);
PERCEPT_REGISTER_CPU(point_cells_stub, each_item<dispatch::PointCellsArgs>);
PERCEPT_REGISTER_CPU(gates_stub, each_item<dispatch::GatesArgs>);
PERCEPT_REGISTER_CPU(solids_stub, each_item<dispatch::SolidsArgs>);
PERCEPT_REGISTER_CPU(solid_iou_stub, each_item<dispatch::SolidIouArgs>);
PERCEPT_REGISTER_CPU(points_in_boxes_stub, each_item<dispatch::PointsInBoxesArgs>);

}  // namespace percept::cpu
