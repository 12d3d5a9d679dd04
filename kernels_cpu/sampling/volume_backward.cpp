// The gradients of the lookup in stored volumes on the CPU, in the tasks of the forward pass. A
// column of a volume belongs to one pixel, so its gradient is cleared and, while that is in the
// cache, given its window. Nothing is added across tasks.
#include "kernels_cpu/sampling/volume_windows.h"

namespace percept::cpu {
namespace {

using dispatch::lookup_volume_backward_stub;
using dispatch::lookup_volume_position_grad_stub;

template <class Stored>
PERCEPT_INLINE void clear(Stored* first, std::int64_t count, std::int64_t stride) {
  constexpr int kWidth = sizeof(Vec<float>) / sizeof(Stored);
  if (stride == 1 && count >= kWidth) {
    for (std::int64_t i = 0; i < count; i += kWidth) {
      __builtin_memset(first + std::min(i, count - kWidth), 0, sizeof(Vec<float>));
    }
  } else {
    for (std::int64_t i = 0; i < count; ++i) first[i * stride] = Stored{};
  }
}

// The gradient of one level and group. `spread` has room for a vector of each point.
template <class Stored>
void fill_columns(const dispatch::VolumeBackwardArgs& args, const VolumeWindows<Stored>& windows,
                  const Segment& at, int level, std::int64_t group, Stored* spread) {
  using Real = RealOf<Stored>;
  constexpr int kWidth = kLanes<Real>;
  const auto& volume = args.volumes[level];
  const int depth = static_cast<int>(volume.size[2]), taps = args.taps();
  const std::int64_t along = volume.stride[2], across = volume.stride[4];
  Stored* columns = volume.at<Stored>(at.batch, group, 0, at.y, at.x);
  for (int d = 0; along > across && d < depth; ++d) clear(columns + d * along, at.count, across);
  for (int x = 0; x < at.count; x += kWidth) {
    const Stored* grads = args.grad.at<Stored>(at.batch, level, group, 0, at.y, at.x + x);
    const Vec<Real> far = windows.fractions(x), near = Real(1) - far;
    Vec<Real> carried(0);
    for (int k = 0; k < taps; ++k) {
      const Vec<Real> grad =
          load(grads + k * args.grad.stride[3], at.count - x, args.grad.stride[5]);
      store(spread + k * kWidth, mul_add(near, grad, carried));
      carried = far * grad;
    }
    store(spread + taps * kWidth, carried);
    for (int lane = 0; lane < std::min(kWidth, at.count - x); ++lane) {
      Stored* column = columns + (x + lane) * across;
      if (along <= across) clear(column, depth, along);
      const int first = windows.first(x + lane), end = std::min(taps + 1, depth - first);
      for (int t = std::max(-first, 0); t < end; ++t) {
        column[(first + t) * along] = spread[t * kWidth + lane];
      }
    }
  }
}

void volumes_gradient(const dispatch::VolumeBackwardArgs& args, dispatch::Context& context) {
  const std::int64_t groups = args.grad.size[2];
  std::int64_t cost = 0;
  for (int level = 0; level < args.levels; ++level) {
    cost += groups * (args.volumes[level].size[2] + args.taps());
  }
  with_stored(args.grad.dtype, [&]<class Stored>(Stored) {
    using Real = RealOf<Stored>;
    VolumeTiles<Real> tiles(args, context, cost);
    const auto spreads = tiles.tasks.template scratch<Stored>((args.taps() + 1) * kLanes<Real>);
    tiles.tasks.run([&](std::int64_t task, int worker) {
      const Segment at = tiles.segments[task];
      for (int level = 0; level < args.levels; ++level) {
        if (args.volumes[level].size[2] == 0) continue;
        const VolumeWindows<Stored> windows(args, level, at);
        for (std::int64_t group = 0; group < groups; ++group) {
          fill_columns(args, windows, at, level, group, spreads[worker]);
        }
      }
    });
  });
}

void position_gradient(const dispatch::VolumePositionGradArgs& args, dispatch::Context& context) {
  const auto& grad = args.grad;
  with_stored(grad.dtype, [&]<class Stored>(Stored) {
    using Real = RealOf<Stored>;
    VolumeTiles<Real> tiles(args, context, args.levels * grad.size[2] * args.taps());
    const auto buffers = tiles.tasks.template scratch<Real>(VolumeWindows<Stored>::room(args));
    tiles.tasks.run([&](std::int64_t task, int worker) {
      const Segment at = tiles.segments[task];
      Real *points = buffers[worker], sums[kLongestSegment] = {};
      for (int level = 0; level < args.levels; ++level) {
        const VolumeWindows<Stored> windows(args, level, at);
        const Vec<Real> shrink(static_cast<Real>(1 / args.strides[level]));
        for (std::int64_t group = 0; group < grad.size[2]; ++group) {
          for (int x = 0; x < at.count; x += kLanes<Real>) {
            windows.gather(group, x, points);
            const Stored* grads = grad.at<Stored>(at.batch, level, group, 0, at.y, at.x + x);
            Vec<Real> sum = windows.fractions(x) * Real(0);  // NaN for a NaN position
            for (int k = 0; k < args.taps(); ++k) {
              const Real* point = points + k * kLanes<Real>;
              sum = mul_add(load(grads + k * grad.stride[3], at.count - x, grad.stride[5]),
                            load(point + kLanes<Real>) - load(point), sum);
            }
            store(sums + x, mul_add(sum, shrink, load(sums + x)));
          }
        }
      }
      std::copy_n(sums, at.count, args.grad_position.at<Real>(at.batch, 0, at.y, at.x));
    });
  });
}

}  // namespace

PERCEPT_REGISTER_CPU(lookup_volume_backward_stub, volumes_gradient);
PERCEPT_REGISTER_CPU(lookup_volume_position_grad_stub, position_gradient);

}  // namespace percept::cpu
