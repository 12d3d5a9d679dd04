// The gradient of one level of a lookup. A task owns a range of rows of an image and goes through
// that image's edges in order, so the sums do not depend on the number of threads.
#pragma once

#include <algorithm>
#include <cstdint>

#include "kernels_cpu/cost_volume/edge_lists.h"
#include "kernels_cpu/cost_volume/pane.h"
#include "kernels_cpu/layout/pixels.h"
#include "kernels_cpu/tasks.h"

namespace percept::cpu {

template <class Real>
struct LevelShare {
  const PixelGrid& grid;
  Real* sums;  // of the whole image
  Range rows;
  Real* scratch;
};

// Calls add(edge, share) for each edge and each range of rows. `cost` is that of one edge.
template <class Real, class Add>
void sum_level(const dispatch::LookupBackwardArgs& args, int level, const EdgeLists& by_map,
               std::int64_t cost, std::int64_t scratch_size, dispatch::Context& context,
               const Add& add) {
  const dispatch::View<4>& out = args.grad_levels[level];
  const auto sums = PixelMap<Real>::allocate_like(out, context);
  const std::int64_t images = out.size[0], edges = args.position.size[0];
  // Pixels at the edge of a range are prepared twice, so there are no more ranges than needed.
  const std::int64_t ranges = std::min<std::int64_t>(
      dispatch::ceil_div(context.thread_count(), std::min(images, edges)), sums.height);

  Tasks tasks(context, images * ranges, (cost * edges / images + sums.batch_stride) / ranges);
  const auto scratch = tasks.scratch<Real>(scratch_size);
  tasks.run([&](std::int64_t task, int worker) {
    const std::int64_t image = task / ranges, range = task % ranges;
    const Range rows{static_cast<int>(range * sums.height / ranges),
                     static_cast<int>((range + 1) * sums.height / ranges)};
    std::fill(sums.row(image, rows.begin), sums.row(image, rows.end), Real(0));
    for (const std::int64_t edge : by_map.of(image))
      add(edge, LevelShare<Real>{sums, sums.row(image, 0), rows, scratch[worker]});
    for (int y = rows.begin; y < rows.end; ++y) {
      unpack_pixels(sums.row(image, y), static_cast<Real>(args.scale), out, image, y, 0,
                    sums.width);
    }
  });
}

}  // namespace percept::cpu
