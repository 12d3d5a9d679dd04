// The features' gradients of the window lookup on the CPU.
//
// The gradient of each tap is spread back over its lattice points (strip.h). With those weights, a
// pixel of f1 gathers its points, and a point gathers the pixels that looked at it. A task owns a
// strip for the first, and rows of a level for the second (level_sums.h), so there are no atomics.
#include <algorithm>

#include "kernels_common/cost_volume/lookup.h"
#include "kernels_cpu/cost_volume/level_sums.h"
#include "kernels_cpu/cost_volume/levels.h"
#include "kernels_cpu/cost_volume/planar_backward.h"
#include "kernels_cpu/cost_volume/strip.h"
#include "kernels_cpu/layout/pixels.h"
#include "kernels_cpu/storage.h"
#include "kernels_cpu/tasks.h"

namespace percept::cpu {
namespace {

using dispatch::Context;
using dispatch::lookup_backward_stub;
using dispatch::LookupBackwardArgs;

// The transpose of the blend. Fills weights[point * kSlotPitch + slot].
template <class Real>
void spread(const dispatch::View<7>& grad, const Strip<Real>& strip, const Pane& pane,
            const PixelGrid& map, Real* weights) {
  using V = Vec<Real>;
  strip.clear(pane, weights);
  const int right = pane.right(), below = pane.below();
  with_stored<Real>(grad.dtype, [&]<class Stored>(Stored) {
    strip.template for_each_tap<const Stored>(
        grad, pane, [&](int corner, int slot, const Stored* at, int count) {
          __builtin_prefetch(at + 2 * grad.stride[4]);  // each tap's row starts cold
          const V g = load(at, count, grad.stride[6]);
          const V fy = load(strip.fy + slot), fx = load(strip.fx + slot);
          const auto along_x = [&](Real* left, V share) {
            store(left, mul_add(share, V(1) - fx, load(left)));
            if (right != 0) store(left + right, mul_add(share, fx, load(left + right)));
          };
          along_x(weights + corner, g * (V(1) - fy));
          if (below != 0) along_x(weights + corner + below, g * fy);
        });
  });
  strip.fold_border(pane, map, weights);
}

// A bundle's weights as [point][pixel], 0 where the point is not in the pixel's lattice.
template <class Real, int Pixels>
struct BundleWeights {
  Real values[kMaxBundlePoints * Pixels];

  BundleWeights(const Bundle<Pixels>& bundle, const Real* weights) {
    std::fill_n(values, bundle.count * Pixels, Real(0));
    bundle.for_each_link(
        [&](int in_strip, int in_bundle) { values[in_bundle] = weights[in_strip]; });
  }
  Vec<Real> operator()(int point, int pixel) const { return values[point * Pixels + pixel]; }
};

// Calls body(vectors, c) on blocks of channels: of Most vectors while there are that many.
template <class Real, int Most, class Body>
PERCEPT_INLINE void for_each_block(std::int64_t channels, const Body& body) {
  std::int64_t c = 0;
  for (constexpr int kStep = Most * kLanes<Real>; c + kStep <= channels; c += kStep) {
    body(std::integral_constant<int, Most>{}, c);
  }
  for (; c < channels; c += kLanes<Real>) body(std::integral_constant<int, 1>{}, c);
}

// Half the registers hold a block of the bundle's pixels while its points stream by.
template <int Pixels>
constexpr int kBlockVectors = std::min(kRegisters / 2 / Pixels, 8);

// pixel += sum over points of weight * point
template <class Real, int Pixels, class Stored>
void gather_points(const Bundle<Pixels>& bundle, const Real* weights, const Stored* image,
                   std::int64_t channels, Real* grad_strip) {
  const BundleWeights<Real, Pixels> weight(bundle, weights);
  for_each_block<Real, kBlockVectors<Pixels>>(channels, [&](auto vectors, std::int64_t c) {
    constexpr int kVectors = decltype(vectors)::value;
    Vec<Real> sums[Pixels * kVectors];
    unroll<Pixels * kVectors>([&](auto i) { sums[i] = Vec<Real>(0); });
    for (int n = 0; n < bundle.count; ++n) {
      const Stored* point = image + bundle.points[n] + c;
      unroll<Pixels * kVectors>([&](auto i) {
        sums[i] =
            mul_add(weight(n, i / kVectors), load(point + i % kVectors * kLanes<Real>), sums[i]);
      });
    }
    unroll<Pixels * kVectors>([&](auto i) {
      const Member& member = bundle.members[i / kVectors];
      Real* out = grad_strip + member.slot * channels + c + i % kVectors * kLanes<Real>;
      if (!member.empty()) store(out, load(out) + sums[i]);
    });
  });
}

// point += sum over pixels of weight * pixel, added one pixel at a time, so that it does not matter
// how a range's edge has regrouped the bundles.
template <class Real, int Pixels>
void gather_pixels(const Bundle<Pixels>& bundle, const Real* weights, const Real* packed_strip,
                   std::int64_t channels, Real* grad_image) {
  const BundleWeights<Real, Pixels> weight(bundle, weights);
  for_each_block<Real, kBlockVectors<Pixels>>(channels, [&](auto vectors, std::int64_t c) {
    constexpr int kVectors = decltype(vectors)::value;
    Vec<Real> pixels[Pixels * kVectors];
    unroll<Pixels * kVectors>([&](auto i) {
      const Real* pixel = packed_strip + bundle.members[i / kVectors].slot * channels + c;
      pixels[i] = load(pixel + i % kVectors * kLanes<Real>);
    });
    const std::int64_t* points = bundle.points;
    for (int n = 0, count = bundle.count; n < count; ++n) {
      Real* point = grad_image + points[n] + c;
      Vec<Real> sums[kVectors];
      unroll<kVectors>([&](auto v) { sums[v] = load(point + v * kLanes<Real>); });
      unroll<Pixels * kVectors>([&](auto i) {
        sums[i % kVectors] = mul_add(weight(n, i / kVectors), pixels[i], sums[i % kVectors]);
      });
      unroll<kVectors>([&](auto v) { store(point + v * kLanes<Real>, sums[v]); });
    }
  });
}

template <class Real>
void first_map_grad(const LookupBackwardArgs& args, Context& context) {
  const std::int64_t channels = padded_channels<Real>(args.f1), images = args.f1.size[0];
  const Levels<Real> maps(args, context);
  const EdgeLists by_query(args, &dispatch::Edge::query, context);
  const StripGrid grid(args.f1);
  Tasks tasks(context, images * grid.count(),
              StripGrid::cost(args) * args.level_count * args.position.size[0] / images);
  const auto scratch = tasks.scratch<Real>(strip_scratch<Real>(args));
  tasks.run([&](std::int64_t task, int worker) {
    const std::int64_t image = task / grid.count();
    const StripArea area = grid[task % grid.count()];
    Real *weights = scratch[worker], *sums = weights + kLatticeValues;
    const auto row_of_sums = [&](int row) { return sums + row * kStripWidth * channels; };
    const auto add = [&](const Strip<Real>& strip) {
      const Level<Real>& map = maps[strip.level];
      for_each_pane(args.window, [&](const Pane& pane) {
        spread(args.grad, strip, pane, map, weights);
        strip.for_each_bundle(pane, map, {0, map.height}, [&](const auto& bundle) {
          map.with_image(args.edges.map[strip.edge], [&](const auto* first) {
            gather_points(bundle, weights, first, channels, sums);
          });
        });
      });
    };
    for (int row = 0; row < area.height; ++row)
      std::fill_n(row_of_sums(row), area.width * channels, Real(0));
    for (const std::int64_t edge : by_query.of(image)) {
      for (int centre = 0; centre < args.position.size[1]; ++centre) {
        for (int level = 0; level < args.level_count; ++level)
          add({args, area, edge, centre, level});
      }
    }
    for (int row = 0; row < area.height; ++row) {
      unpack_pixels(row_of_sums(row), static_cast<Real>(args.scale), args.grad_f1, image,
                    area.y + row, area.x, area.width);
    }
  });
}

template <class Real>
void level_grad(const LookupBackwardArgs& args, int level, const EdgeLists& by_map,
                Context& context) {
  const StripGrid grid(args.f1);
  const int reach = args.window.y.span(args.window.y.taps);
  const auto add = [&](std::int64_t edge, const LevelShare<Real>& share) {
    const auto touches_range = [&](int top) {
      if (args.window.border) top = dispatch::BorderRun{top, reach, share.grid.height}.touching();
      return top < share.rows.end && top + reach > share.rows.begin;
    };
    Real *weights = share.scratch, *packed = weights + kLatticeValues;
    for (std::int64_t index = 0; index < grid.count(); ++index) {
      for (int centre = 0; centre < args.position.size[1]; ++centre) {
        const Strip<Real> strip(args, grid[index], edge, centre, level);
        if (std::none_of(strip.origin_y, strip.origin_y + kSlots, touches_range)) continue;
        strip.pack(args.f1, args.edges.query[edge], packed);
        for_each_pane(args.window, [&](const Pane& pane) {
          spread(args.grad, strip, pane, share.grid, weights);
          strip.for_each_bundle(pane, share.grid, share.rows, [&](const auto& bundle) {
            gather_pixels(bundle, weights, packed, share.grid.pixel_stride, share.sums);
          });
        });
      }
    }
  };
  sum_level<Real>(args, level, by_map, StripGrid::cost(args) * grid.count(),
                  strip_scratch<Real>(args), context, add);
}

void lookup_backward(const LookupBackwardArgs& args, Context& context) {
  with_real(args.f1.dtype, [&]<class Real>(Real) {
    if (is_planar_backward(args)) return planar_backward<Real>(args, context);
    const EdgeLists by_map(args, &dispatch::Edge::map, context);
    if (args.grad_f1) first_map_grad<Real>(args, context);
    for (int level = 0; level < args.level_count; ++level) {
      if (args.grad_levels[level]) level_grad<Real>(args, level, by_map, context);
    }
  });
}

}  // namespace

PERCEPT_REGISTER_CPU(lookup_backward_stub, lookup_backward);

}  // namespace percept::cpu
