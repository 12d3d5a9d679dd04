// The window lookup on the CPU.
//
// The levels are packed pixel by pixel once. Then, a strip of f1 at a time (strip.h), the dot
// products at integer points are taken with vectors across channels, and blended into taps with
// vectors across pixels, which is how a planar result is laid out. A channels-last one is
// transposed on its way out. The gradient of the positions takes differences of the same dot
// products. Few channels and few points take another way (planar.h).
#include "kernels_common/cost_volume/lookup.h"

#include "kernels_cpu/cost_volume/edge_lists.h"
#include "kernels_cpu/cost_volume/lattice_dots.h"
#include "kernels_cpu/cost_volume/paired_dots.h"
#include "kernels_cpu/cost_volume/planar_lookup.h"
#include "kernels_cpu/cost_volume/strip.h"
#include "kernels_cpu/layout/pixels.h"
#include "kernels_cpu/storage.h"
#include "kernels_cpu/tasks.h"

namespace percept::cpu {
namespace {

using dispatch::Context;
using dispatch::lookup_position_grad_stub;
using dispatch::lookup_stub;

// From `count` taps of a vector of pixels to each pixel's run of them.
template <class Stored, class Real>
[[gnu::noinline]] void store_transposed(Vec<Real> (&taps)[kLanes<Real>], int count, int pixels,
                                        Stored* at, std::int64_t pixel_stride) {
  transpose(taps);
  for (int p = 0; p < pixels; ++p, at += pixel_stride) {
    __builtin_prefetch(at + kLanes<Real> * pixel_stride, 1);
    store(at, taps[p], count);
  }
}

// Writes tap(corner, slot) to a result in which a pixel's taps are consecutive along one axis of
// the window, and perhaps on along the other.
template <class Stored, class Real, class Tap>
void write_by_pixel(const dispatch::View<7>& out, const Strip<Real>& strip, const Pane& pane,
                    const Tap& tap) {
  constexpr int kWidth = kLanes<Real>;
  const bool x_first = out.stride[4] == 1 && pane.x.taps > 1;
  const int along = x_first ? pane.x.taps : pane.y.taps, taps = pane.y.taps * pane.x.taps;
  const std::int64_t line_stride = out.stride[x_first ? 3 : 4], pixel_stride = out.stride[6];
  const int run = line_stride == along ? taps : along;
  int corners[kMaxLatticePoints];
  for (int line = 0, t = 0; t < taps; ++line) {
    for (int k = 0; k < along; ++k)
      corners[t++] = x_first ? pane.corner(line, k) : pane.corner(k, line);
  }
  const int count = std::min(run, kWidth);
  const auto write_run = [&](const int* corner, int slot, int pixels, Stored* at) {
    for (int next = 0; next < run; next += kWidth) {
      const int first = std::min(next, run - count);  // the last block overlaps the one before
      Vec<Real> block[kWidth];
#pragma GCC unroll 1
      for (int t = 0; t < kWidth; ++t)
        block[t] = t < count ? tap(corner[first + t] + slot, slot) : Vec<Real>(0);
      store_transposed(block, count, pixels, at + first, pixel_stride);
    }
  };
  for (int row = 0; row < strip.height; ++row) {
    for (int column = 0; column < strip.width; column += kWidth) {
      Stored* at = out.at<Stored>(strip.edge, strip.level, strip.centre, pane.y.first_tap,
                                  pane.x.first_tap, strip.y + row, strip.x + column);
      for (int t = 0; t < taps; t += run, at += line_stride)
        write_run(corners + t, row * kStripWidth + column, std::min(kWidth, strip.width - column),
                  at);
    }
  }
}

template <class Stored, class Real>
void blend(const dispatch::View<7>& out, Real scale, const Strip<Real>& strip, const Pane& pane,
           const Real* dots) {
  using V = Vec<Real>;
  const int right = pane.right(), below = pane.below();
  alignas(64) Real weights[4][kSlots];
  for (int slot = 0; slot < kSlots; slot += kLanes<Real>) {
    const V fy = load(strip.fy + slot), fx = load(strip.fx + slot);
    unroll<4>([&](auto k) {
      store(weights[k] + slot, (k / 2 ? fy : V(1) - fy) * (k % 2 ? fx : V(1) - fx) * scale);
    });
  }
  const bool by_pixel = out.stride[6] != 1 && ((out.stride[3] == 1 && pane.y.taps > 1) ||
                                               (out.stride[4] == 1 && pane.x.taps > 1));
  const auto blend_points = [&]<int Points>(std::integral_constant<int, Points>) {
    const auto tap = [&](int corner, int slot) __attribute__((always_inline)) {
      V sum = load(dots + corner) * load(weights[0] + slot);
      unroll<Points - 1>([&](auto previous) {
        constexpr int kPoint = previous + 1;
        const V dot = load(dots + corner + kPoint / 2 * below + kPoint % 2 * right);
        sum = mul_add(dot, load(weights[kPoint] + slot), sum);
      });
      return sum;
    };
    if (by_pixel) return write_by_pixel<Stored>(out, strip, pane, tap);
    strip.template for_each_tap<Stored>(
        out, pane, [&](int corner, int slot, Stored* at, int count) {
          __builtin_prefetch(at + 2 * out.stride[4], 1);  // each tap's row starts cold
          store(at, tap(corner, slot), count, out.stride[6]);
        });
  };
  if (below != 0) return blend_points(std::integral_constant<int, 4>{});
  if (right != 0) return blend_points(std::integral_constant<int, 2>{});
  blend_points(std::integral_constant<int, 1>{});
}

// Adds the slopes of the taps, weighted by their gradients, to sums[x or y][slot].
template <class Stored, class Real>
void add_slopes(const dispatch::View<7>& grad, Real scale, const Strip<Real>& strip,
                const Pane& pane, const Real* dots, Real (&sums)[2][kSlots]) {
  using V = Vec<Real>;
  const int right = pane.right(), below = pane.below();
  strip.template for_each_tap<const Stored>(
      grad, pane, [&](int corner, int slot, const Stored* at, int count) {
        const V g = load(at, count, grad.stride[6]) * scale;
        const Real* dot = dots + corner;
        const auto add = [&](Real* sum, int along, int across, V fraction) {
          const V near = load(dot + along) - load(dot);
          const V far = load(dot + across + along) - load(dot + across);
          store(sum + slot, mul_add(g, mul_add(far - near, fraction, near), load(sum + slot)));
        };
        add(sums[0], right, below, load(strip.fy + slot));
        if (below != 0) add(sums[1], below, right, load(strip.fx + slot));
      });
}

// Runs work(area, edge, centre, each_pane) for every strip and centre, where each_pane(use) calls
// use(strip, pane, dots) in each level. Edges go by their maps, which so stay in the cache.
template <class Real, class Dots = WidenedDots<Real>, class Work>
void for_each_strip(const dispatch::LookupInputs& in, Context& context, const Work& work) {
  if constexpr (kMultipliesPairs && std::is_same_v<Dots, WidenedDots<float>>) {
    if (PairedDots::suits(in)) return for_each_strip<Real, PairedDots>(in, context, work);
  }
  const Dots products(in, context);
  const EdgeLists by_map(in, &dispatch::Edge::map, context);
  const StripGrid grid(in.f1);
  Tasks tasks(context, in.position.size[0] * grid.count(), StripGrid::cost(in) * in.level_count);
  const auto scratch = tasks.scratch<Real>(kLatticeValues + products.scratch());
  tasks.run([&](std::int64_t task, int worker) {
    const std::int64_t edge = by_map[task / grid.count()];
    const dispatch::Edge images = in.edges[edge];
    const StripArea area = grid[task % grid.count()];
    Real *dots = scratch[worker], *memory = dots + kLatticeValues;
    if (!images.is_void()) products.pack(area, images.query, memory);
    for (int centre = 0; centre < in.position.size[1]; ++centre) {
      work(area, edge, centre, [&](const auto& use) {
        for (int level = 0; level < in.level_count; ++level) {
          const Strip<Real> strip(in, area, edge, centre, level);
          for_each_pane(in.window, [&](const Pane& pane) {
            products.fill(strip, pane, images.map, memory, dots);
            use(strip, pane, dots);
          });
        }
      });
    }
  });
}

void lookup(const dispatch::LookupArgs& args, Context& context) {
  with_real(args.f1.dtype, [&]<class Real>(Real) {
    if (dispatch::is_planar_lookup(args, groups_of(args, args.out)))
      return planar_lookup<Real>(args, context);
    for_each_strip<Real>(args, context, [&](StripArea, std::int64_t, int, const auto& each_pane) {
      each_pane([&](const Strip<Real>& strip, const Pane& pane, const Real* dots) {
        with_stored<Real>(args.out.dtype, [&]<class Stored>(Stored) {
          blend<Stored>(args.out, static_cast<Real>(args.scale), strip, pane, dots);
        });
      });
    });
  });
}

void position_grad(const dispatch::LookupPositionGradArgs& args, Context& context) {
  with_real(args.f1.dtype, [&]<class Real>(Real) {
    if (dispatch::is_planar_lookup(args, groups_of(args, args.grad)))
      return planar_slopes<Real>(args, context);
    const auto work = [&](StripArea area, std::int64_t edge, int centre, const auto& each_pane) {
      Real sums[2][kSlots] = {};
      each_pane([&](const Strip<Real>& strip, const Pane& pane, const Real* dots) {
        if (args.edges[edge].is_void()) return;
        const auto scale = static_cast<Real>(args.scale / args.strides[strip.level].value);
        with_stored<Real>(args.grad.dtype, [&]<class Stored>(Stored) {
          add_slopes<Stored>(args.grad, scale, strip, pane, dots, sums);
        });
      });
      for (const int axis : {0, 1}) {
        for (int row = 0; row < area.height; ++row) {
          Real* out = args.grad_position.at<Real>(edge, centre, axis, area.y + row, area.x);
          for (int x = 0; x < area.width; ++x)
            out[x] = (args.adds ? out[x] : 0) + sums[axis][row * kStripWidth + x];
        }
      }
    };
    for_each_strip<Real>(args, context, work);
  });
}

}  // namespace

PERCEPT_REGISTER_CPU(lookup_stub, lookup);
PERCEPT_REGISTER_CPU(lookup_position_grad_stub, position_grad);

}  // namespace percept::cpu
