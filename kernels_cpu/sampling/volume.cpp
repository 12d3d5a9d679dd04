// The lookup in stored volumes on the CPU. A task is a segment of a row, which it takes through
// each level and group with vectors across the pixels.
#include "kernels_cpu/sampling/volume_windows.h"

namespace percept::cpu {
namespace {

using dispatch::lookup_volume_stub;

void look_up(const dispatch::VolumeArgs& args, dispatch::Context& context) {
  const std::int64_t groups = args.out.size[2], plane = args.out.stride[3];
  const int taps = args.taps();
  with_stored(args.out.dtype, [&]<class Stored>(Stored) {
    using Real = RealOf<Stored>;
    VolumeTiles<Real> tiles(args, context, args.levels * groups * taps);
    const auto buffers = tiles.tasks.template scratch<Real>(VolumeWindows<Stored>::room(args));
    tiles.tasks.run([&](std::int64_t task, int worker) {
      const Segment at = tiles.segments[task];
      Real* points = buffers[worker];
      for (int level = 0; level < args.levels; ++level) {
        const VolumeWindows<Stored> windows(args, level, at);
        for (std::int64_t group = 0; group < groups; ++group) {
          Stored* out = args.out.at<Stored>(at.batch, level, group, 0, at.y, at.x);
          for (int x = 0; x < at.count; x += kLanes<Real>) {
            windows.gather(group, x, points);
            const Vec<Real> far = windows.fractions(x), near = Real(1) - far;
            for (int k = 0; k < taps; ++k) {
              const Real* point = points + k * kLanes<Real>;
              store(out + k * plane + x,
                    mul_add(far, load(point + kLanes<Real>), near * load(point)), at.count - x);
            }
          }
        }
      }
    });
  });
}

}  // namespace

PERCEPT_REGISTER_CPU(lookup_volume_stub, look_up);

}  // namespace percept::cpu
