// The features' gradients of the window lookup on the CPU.
//
// The gradient of each tap is spread back over its lattice points (strip.h). With those weights, a
// pixel of f1 gathers its points, and a point gathers the pixels that looked at it. For the second,
// a task owns a range of rows of a level and goes through all strips in order, so there are no
// atomics and the sums do not depend on the number of threads.
#include <algorithm>

#include "dispatch/stubs/cost_volume/lookup.h"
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
void spread(const dispatch::View<6>& grad, const Strip<Real>& strip, int level, const Pane& pane,
            Real* weights) {
  using V = Vec<Real>;
  std::fill_n(weights, pane.points() * kSlotPitch, Real(0));
  const int right = pane.right(), below = pane.below();
  with_stored<Real>(grad.dtype, [&]<class Stored>(Stored) {
    strip.template for_each_tap<const Stored>(
        grad, level, pane, [&](int corner, int slot, const Stored* at, int count) {
          __builtin_prefetch(at + 2 * grad.stride[3]);  // each tap's row starts cold
          const V g = load(at, count, grad.stride[5]);
          const V fy = load(strip.fy + slot), fx = load(strip.fx + slot);
          const auto along_x = [&](Real* left, V share) {
            store(left, mul_add(share, V(1) - fx, load(left)));
            if (right != 0) store(left + right, mul_add(share, fx, load(left + right)));
          };
          along_x(weights + corner, g * (V(1) - fy));
          if (below != 0) along_x(weights + corner + below, g * fy);
        });
  });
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
template <class Real, int Pixels>
void gather_points(const Bundle<Pixels>& bundle, const Real* weights, const Real* image,
                   std::int64_t channels, Real* grad_strip) {
  const BundleWeights<Real, Pixels> weight(bundle, weights);
  for_each_block<Real, kBlockVectors<Pixels>>(channels, [&](auto vectors, std::int64_t c) {
    constexpr int kVectors = decltype(vectors)::value;
    Vec<Real> sums[Pixels * kVectors];
    unroll<Pixels * kVectors>([&](auto i) { sums[i] = Vec<Real>(0); });
    for (int n = 0; n < bundle.count; ++n) {
      const Real* point = image + bundle.points[n] + c;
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
  const std::int64_t channels = padded_channels<Real>(args.f1);
  run_strips<Real>(
      args, context, [&](Strip<Real>& strip, const auto& maps, Real* weights, Real* sums) {
        std::fill_n(sums, kSlots * channels, Real(0));
        for (int level = 0; level < args.level_count; ++level) {
          const PixelMap<Real>& map = maps[level];
          strip.place(args, level);
          for_each_pane(args.window, [&](const Pane& pane) {
            spread(args.grad, strip, level, pane, weights);
            strip.for_each_bundle(pane, map, {0, map.height}, [&](const auto& bundle) {
              gather_points(bundle, weights, map.row(strip.batch, 0), channels, sums);
            });
          });
        }
        for (int row = 0; row < strip.height; ++row) {
          unpack_pixels(sums + row * kStripWidth * channels, static_cast<Real>(args.scale),
                        args.grad_f1, strip.batch, strip.y + row, strip.x, strip.width);
        }
      });
}

template <class Real>
void level_grad(const LookupBackwardArgs& args, int level, Context& context) {
  const dispatch::View<4>& out = args.grad_levels[level];
  const auto sums = PixelMap<Real>::allocate_like(out, context);
  const StripGrid grid(args.f1);
  const std::int64_t channels = sums.pixel_stride, images = out.size[0];
  const int reach = args.window.y.span(args.window.y.taps);
  // Strips at the edge of a range are prepared twice, so there are no more ranges than needed.
  const std::int64_t ranges =
      std::min<std::int64_t>(dispatch::ceil_div(context.thread_count(), images), sums.height);
  const std::int64_t cost = StripGrid::cost(args) / args.level_count * grid.per_image() / ranges;

  Tasks tasks(context, images * ranges, cost);
  const auto scratch = tasks.scratch<Real>(kLatticeValues + kSlots * channels);
  tasks.run([&](std::int64_t task, int worker) {
    Real* weights = scratch[worker];
    const std::int64_t batch = task / ranges, range = task % ranges;
    const Range rows{static_cast<int>(range * sums.height / ranges),
                     static_cast<int>((range + 1) * sums.height / ranges)};
    const auto touches_range = [&](int top) { return top < rows.end && top + reach > rows.begin; };
    Real* packed = weights + kLatticeValues;
    std::fill(sums.row(batch, rows.begin), sums.row(batch, rows.end), Real(0));
    for (std::int64_t index = 0; index < grid.per_image(); ++index) {
      Strip<Real> strip = grid.strip<Real>(batch * grid.per_image() + index);
      strip.place(args, level);
      if (std::none_of(strip.origin_y, strip.origin_y + kSlots, touches_range)) continue;
      strip.pack(args.f1, packed);
      for_each_pane(args.window, [&](const Pane& pane) {
        spread(args.grad, strip, level, pane, weights);
        strip.for_each_bundle(pane, sums, rows, [&](const auto& bundle) {
          gather_pixels(bundle, weights, packed, channels, sums.row(batch, 0));
        });
      });
    }
    for (int y = rows.begin; y < rows.end; ++y) {
      unpack_pixels(sums.row(batch, y), static_cast<Real>(args.scale), out, batch, y, 0,
                    sums.width);
    }
  });
}

void lookup_backward(const LookupBackwardArgs& args, Context& context) {
  with_real(args.f1.dtype, [&]<class Real>(Real) {
    if (args.grad_f1) first_map_grad<Real>(args, context);
    for (int level = 0; level < args.level_count; ++level) {
      if (args.grad_levels[level]) level_grad<Real>(args, level, context);
    }
  });
}

}  // namespace

PERCEPT_REGISTER_CPU(lookup_backward_stub, lookup_backward);

}  // namespace percept::cpu
