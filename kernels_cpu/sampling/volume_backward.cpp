// The gradients of the lookup in stored volumes on the CPU, in the tasks of the forward pass. A
// column of a volume belongs to one pixel, so one task writes all of its gradient, zeros included,
// and nothing is added across tasks.
#include "kernels_cpu/sampling/volume_windows.h"

namespace percept::cpu {
namespace {

using dispatch::lookup_volume_backward_stub;
using dispatch::lookup_volume_position_grad_stub;

// Fills the gradient of one volume, for the pixels of a segment.
template <class Stored>
class Columns {
  using Real = RealOf<Stored>;
  static constexpr int kWidth = kLanes<Real>;

 public:
  // A vector for each point of a window, and the same as a row for each pixel with zeros around it.
  static std::int64_t room(const dispatch::VolumeInputs& in) { return 2 * kWidth * pitch_of(in); }

  Columns(const dispatch::VolumeBackwardArgs& args, int level, const Segment& at, Real* room)
      : args_(args),
        volume_(args.volumes[level]),
        windows_(args, level, at),
        at_(at),
        level_(level),
        depth_(static_cast<int>(volume_.size[2])),
        span_(args.taps() + 1),
        pitch_(pitch_of(args)),
        points_(room),
        rows_(room + kWidth * pitch_) {
    std::fill_n(room, this->room(args), Real(0));
  }

  void fill(std::int64_t group) const {
    Stored* columns = volume_.at<Stored>(at_.batch, group, 0, at_.y, at_.x);
    const bool is_innermost = volume_.stride[2] == 1 && depth_ >= kWidth;
    if (!is_innermost) clear(columns);
    for (int x = 0; x < at_.count; x += kWidth) {
      spread(group, x);
      is_innermost ? write_whole(columns, x) : write_windows(columns, x);
    }
  }

 private:
  static int pitch_of(const dispatch::VolumeInputs& in) {
    return dispatch::round_up(in.taps() + 1, kWidth) + 2 * kWidth;
  }

  void spread(std::int64_t group, int x) const {
    const auto& grad = args_.grad;
    const Stored* taps = grad.at<Stored>(at_.batch, level_, group, 0, at_.y, at_.x + x);
    const Vec<Real> far = windows_.fractions(x), near = Real(1) - far;
    Vec<Real> carried(0);
    for (int k = 0; k + 1 < span_; ++k, taps += grad.stride[3]) {
      if (group + 1 < grad.size[2]) __builtin_prefetch(taps + grad.stride[2]);
      const Vec<Real> tap = load(taps, at_.count - x, grad.stride[5]);
      store(points_ + k * kWidth, mul_add(near, tap, carried));
      carried = far * tap;
    }
    store(points_ + (span_ - 1) * kWidth, carried);
  }

  // D is innermost. Each vector of a column is a view of its pixel's row: window, zeros or both.
  void write_whole(Stored* columns, int x) const {
    for (int done = 0; done < span_; done += kWidth) {
      Vec<Real> block[kWidth];
      unroll<kWidth>([&](auto k) { block[k] = load(points_ + (done + k) * kWidth); });
      transpose(block);
      unroll<kWidth>([&](auto k) { store(rows_ + k * pitch_ + kWidth + done, block[k]); });
    }
    const int depth = depth_, span = span_;
    for (int lane = 0; lane < std::min(kWidth, at_.count - x); ++lane) {
      Stored* column = columns + (x + lane) * volume_.stride[4];
      const Real* row = rows_ + lane * pitch_ + kWidth;
      const int first = windows_.first(x + lane);
      for (int done = 0; done < depth; done += kWidth) {
        const int d = std::min(done, depth - kWidth);
        store(column + d, load(row + std::max(-kWidth, std::min(d - first, span))));
      }
    }
  }

  void clear(Stored* columns) const {
    const std::int64_t across = volume_.stride[4];
    for (int d = 0; d < depth_; ++d) {
      Stored* row = columns + d * volume_.stride[2];
      if (across == 1) std::fill_n(row, at_.count, Stored{});
      for (int x = 0; across != 1 && x < at_.count; ++x) row[x * across] = Stored{};
    }
  }

  // Onto zeros that are still in the cache.
  void write_windows(Stored* columns, int x) const {
    const std::int64_t along = volume_.stride[2], across = volume_.stride[4];
    const int count = std::min(kWidth, at_.count - x), depth = depth_;
    Stored *targets[kWidth], lanes[kWidth];
    int firsts[kWidth];
    for (int k = 0; k < count; ++k) {
      targets[k] = columns + (x + k) * across, firsts[k] = windows_.first(x + k);
    }
    for (int t = 0; t < span_; ++t) {
      store(lanes, load(points_ + t * kWidth));
      for (int k = 0; k < count; ++k) {
        const unsigned d = firsts[k] + t;
        if (d < unsigned(depth)) targets[k][d * along] = lanes[k];
      }
    }
  }

  const dispatch::VolumeBackwardArgs& args_;
  const dispatch::View<5>& volume_;
  VolumeWindows<Stored> windows_;
  Segment at_;
  int level_, depth_, span_, pitch_;
  Real *points_, *rows_;
};

void volumes_gradient(const dispatch::VolumeBackwardArgs& args, dispatch::Context& context) {
  const std::int64_t groups = args.grad.size[2];
  std::int64_t cost = 0;
  for (int level = 0; level < args.levels; ++level) {
    cost += groups * (args.volumes[level].size[2] + args.taps());
  }
  with_stored(args.grad.dtype, [&]<class Stored>(Stored) {
    using Real = RealOf<Stored>;
    VolumeTiles<Real> tiles(args, context, cost);
    const auto rooms = tiles.tasks.template scratch<Real>(Columns<Stored>::room(args));
    tiles.tasks.run([&](std::int64_t task, int worker) {
      for (int level = 0; level < args.levels; ++level) {
        if (args.volumes[level].size[2] == 0) continue;
        const Columns<Stored> columns(args, level, tiles.segments[task], rooms[worker]);
        for (std::int64_t group = 0; group < groups; ++group) columns.fill(group);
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
