// Triangulation on the CPU. A task takes a run of pixels, with vectors along it.
#include "kernels_common/stereo/depth.h"

#include "kernels_cpu/storage.h"
#include "kernels_cpu/tasks.h"

namespace percept::cpu {
namespace {

using dispatch::triangulate_stub;
using dispatch::TriangulateArgs;

constexpr int kRun = 1024;  // its points stay in the L1 cache

template <class Real>
using Lanes = typename Vec<Real>::register_type;

template <class Real, class Stored>
void depths(const dispatch::Triangulation<Real> rig, const Stored* disparity, int count,
            Real* out) {
  for (int i = 0; i < count; i += kLanes<Real>) {
    const Lanes<Real> found = load(disparity + i, count - i);
    store(out + i, Vec<Real>(rig.depth(found)), count - i);
  }
}

template <class Real, class Stored>
void points(const dispatch::Triangulation<Real> rig, const TriangulateArgs& args,
            std::int64_t first, int count) {
  Real x[kRun] = {}, y[kRun] = {}, z[kRun];
  int row = static_cast<int>(first / args.width % args.height);
  for (std::int64_t i = 0, column = first % args.width; i < count; column = 0) {
    const auto run = static_cast<int>(std::min(count - i, args.width - column));
    for (int k = 0; k < run; ++k)
      x[i + k] = static_cast<Real>(column) + static_cast<Real>(k),
            y[i + k] = static_cast<Real>(row);
    i += run, row = row + 1 < args.height ? row + 1 : 0;
  }
  for (int i = 0; i < count; i += kLanes<Real>) {
    const Lanes<Real> found = load(args.disparity.at<const Stored>(first + i), count - i);
    const Lanes<Real> ahead = rig.finite_depth(found);
    store(x + i, Vec<Real>(rig.aside(0, Lanes<Real>(load(x + i)), ahead)));
    store(y + i, Vec<Real>(rig.aside(1, Lanes<Real>(load(y + i)), ahead)));
    store(z + i, Vec<Real>(ahead));
  }
  Real* out = args.out.at<Real>(3 * first);
  for (std::int64_t i = 0; i < count; ++i)
    out[3 * i] = x[i], out[3 * i + 1] = y[i], out[3 * i + 2] = z[i];
}

void triangulate(const TriangulateArgs& args, dispatch::Context& context) {
  const std::int64_t pixels = args.disparity.size[0];
  with_stored(args.disparity.dtype, [&]<class Stored>(Stored) {
    using Real = RealOf<Stored>;
    const dispatch::Triangulation<Real> rig(args);
    Tasks(context, dispatch::ceil_div(pixels, kRun), kRun * (args.as_points ? 4 : 1))
        .run([&](std::int64_t task, int) {
          const std::int64_t first = task * kRun;
          const auto count = static_cast<int>(std::min<std::int64_t>(kRun, pixels - first));
          if (args.as_points) return points<Real, Stored>(rig, args, first, count);
          depths(rig, args.disparity.at<const Stored>(first), count, args.out.at<Real>(first));
        });
  });
}

}  // namespace

PERCEPT_REGISTER_CPU(triangulate_stub, triangulate);

}  // namespace percept::cpu
