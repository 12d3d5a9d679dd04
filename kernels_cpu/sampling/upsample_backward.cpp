// The gradients of convex upsampling on the CPU, in the tiles of the forward pass. Each pixel adds
// up its shares, what it owes to each of its nine neighbours, and a second pass collects them. No
// sum therefore depends on the threads.
#include "kernels_cpu/sampling/upsample_tiles.h"

namespace percept::cpu {
namespace {

using dispatch::convex_upsample_backward_stub;
using dispatch::UpsampleBackwardArgs;

// Adds to `shares`, [C, 9] lines, unless that is null. If `replaces`, the weights' lines become
// their gradient.
template <class Real>
void spread(const UpsampleTiles<Real>& tiles, int count, const Real* halo, const Real* grad_lines,
            Real* weight_lines, bool replaces, Real* shares) {
  const auto scale = static_cast<Real>(tiles.in.scale);
  const std::int64_t pitch = tiles.pitch;
  for (std::int64_t line = 0; line < tiles.blends; ++line) {
    for (int x = 0; x < count; x += kLanes<Real>) {
      Real* own = weight_lines + line * kNine * pitch + x;
      const Real* grads = grad_lines + line * tiles.channels * pitch + x;
      Vec<Real> weights[kNine], slopes[kNine], mean(0);
      tiles.load_weights(own, weights);
      for (std::int64_t c = 0; shares != nullptr && c < tiles.channels; ++c) {
        const Vec<Real> grad = load(grads + c * pitch);
        unroll<kNine>([&](auto k) {
          Real* share = shares + (c * kNine + k) * pitch + x;
          store(share, mul_add(weights[k], grad, load(share)));
        });
      }
      if (!replaces) continue;
      unroll<kNine>([&](auto k) { slopes[k] = Vec<Real>(0); });
      for (std::int64_t c = 0; c < tiles.channels; ++c) {
        const Vec<Real> grad = load(grads + c * pitch) * scale;
        unroll<kNine>(
            [&](auto k) { slopes[k] = mul_add(grad, tiles.neighbour(halo + x, c, k), slopes[k]); });
      }
      if (tiles.in.softmax) {
        unroll<kNine>([&](auto k) { mean = mul_add(weights[k], slopes[k], mean); });
        unroll<kNine>([&](auto k) { slopes[k] = weights[k] * (slopes[k] - mean); });
      }
      unroll<kNine>([&](auto k) { store(own + k * pitch, slopes[k]); });
    }
  }
}

// The shares of all pixels: [B, H, 9 C, W + 2], with a zero at each end of a row.
template <class Real>
class Shares {
 public:
  Shares(const UpsampleBackwardArgs& args, dispatch::Context& context)
      : args_(args), height_(args.input.size[2]), width_(args.input.size[3]) {
    if (args.grad_input) data_ = context.scratch<Real>(row(args.input.size[0], 0, 0));
  }

  void keep(const Segment& at, const Real* lines, int pitch) const {
    for (std::int64_t line = 0; line < args_.input.size[1] * kNine; ++line) {
      Real* target = data_ + row(at.batch, at.y, line);
      std::copy_n(lines + line * pitch, at.count, target + 1 + at.x);
      if (at.x == 0) target[0] = target[width_ + 1] = 0;
    }
  }

  template <class Stored>
  void collect(const Segment& at) const {
    for (std::int64_t c = 0; c < args_.input.size[1]; ++c) {
      for (int x = at.x, end = at.x + at.count; x < end; x += kLanes<Real>) {
        Vec<Real> sum(0);
        for (int k = 0; k < kNine; ++k) {
          const int y = at.y + 1 - k / 3;
          if (y < 0 || y >= height_) continue;
          sum += load(data_ + row(at.batch, y, c * kNine + k) + x + 2 - k % 3, end - x);
        }
        store(args_.grad_input.at<Stored>(at.batch, c, at.y, x),
              sum * static_cast<Real>(args_.scale), end - x);
      }
    }
  }

 private:
  std::int64_t row(std::int64_t batch, std::int64_t y, std::int64_t line) const {
    return ((batch * height_ + y) * args_.input.size[1] * kNine + line) * (width_ + 2);
  }

  const UpsampleBackwardArgs& args_;
  std::int64_t height_, width_;
  Real* data_ = nullptr;
};

void upsample_backward(const UpsampleBackwardArgs& args, dispatch::Context& context) {
  with_real(args.input.dtype, [&]<class Real>(Real) {
    const UpsampleTiles<Real> tiles(args);
    const auto weights = tiles.lines(context, args.weights), grad = tiles.lines(context, args.grad);
    const auto grad_weights = tiles.lines(context, args.grad_weights);
    const Shares<Real> shares(args, context);
    const std::int64_t share_count = tiles.channels * kNine * tiles.pitch;
    Tasks tasks = tiles.tasks(context);
    const auto halos = tasks.scratch<Real>(tiles.halo_size());
    const auto weight_lines = tasks.scratch<Real>(tiles.blends * kNine * tiles.pitch);
    const auto grad_lines = tasks.scratch<Real>(tiles.blends * tiles.channels * tiles.pitch);
    const auto share_lines = tasks.scratch<Real>(share_count);
    tasks.run([&](std::int64_t task, int worker) {
      const Segment at = tiles.segments[task];
      tiles.read_halo(at, halos[worker]);
      std::fill_n(share_lines[worker], share_count, Real(0));
      for (int i = 0; i < tiles.factor; i += tiles.rows) {
        weights.read(at, i, weight_lines[worker]);
        grad.read(at, i, grad_lines[worker]);
        spread(tiles, at.count, halos[worker], grad_lines[worker], weight_lines[worker],
               bool(args.grad_weights), args.grad_input ? share_lines[worker] : nullptr);
        if (args.grad_weights) grad_weights.write(at, i, weight_lines[worker]);
      }
      if (args.grad_input) shares.keep(at, share_lines[worker], tiles.pitch);
    });
    if (!args.grad_input) return;
    with_stored<Real>(args.input.dtype, [&]<class Stored>(Stored) {
      Tasks(context, tiles.segments.count(), share_count).run([&](std::int64_t task, int) {
        shares.template collect<Stored>(tiles.segments[task]);
      });
    });
  });
}

}  // namespace

PERCEPT_REGISTER_CPU(convex_upsample_backward_stub, upsample_backward);

}  // namespace percept::cpu
