// The bilinear gather, and the dots of each site's values with its corners.
//
// A task takes a strip of sites, and places them once for all channels. The image is read where it
// lies: with vectors across the channels if enough of those are side by side, and otherwise across
// the sites, a plane or a few channels at a time. Both blend in one order, so the layout changes no
// bit.
#include <algorithm>

#include "kernels_cpu/layout/pixels.h"
#include "kernels_cpu/sampling/strip_slopes.h"

namespace percept::cpu {
namespace {

using dispatch::bilinear_gather_stub;
using dispatch::BilinearGatherArgs;

// The sites whose channels are transposed together: a cache line of halves in each plane.
constexpr int kGroup = 32;

template <class Real>
struct Sums {
  alignas(kCacheLine) PerCorner<Real> factors, dots;
};

template <class Real>
[[gnu::noinline]] void divide_factors(const Strip<Real>& strip, PerCorner<Real>& factors) {
  Corners<Real> totals(strip, strip.sites.divisor.totals);
  totals.choose(0);
  for (int i = 0; i < strip.count; i += kLanes<Real>) {
    Vec<Real> total[kCorners];
    totals.get(i, total);
    unroll<kCorners>([&](auto k) {
      const Vec<Real> own = load(factors[k] + i);
      const Vec<Real> divisor = divisors_of(strip.sites.divisor, total[k]).first;
      store(factors[k] + i, xsimd::select(strip.has(k, i), own / divisor, own));
    });
  }
}

template <class Real, class Factor>
PERCEPT_INLINE Vec<Real> blend(const Vec<Real> (&corners)[kCorners], const Factor& factor) {
  Vec<Real> sum = corners[0] * factor(0);
  unroll<kCorners - 1>([&](auto k) { sum = mul_add(corners[k + 1], factor(k + 1), sum); });
  return sum;
}

// `packed` has room for the results and the values of a group.
template <class Stored, class Real>
void across_channels(const BilinearGatherArgs& args, const Strip<Real>& strip, Sums<Real>& sums,
                     Real* packed) {
  const std::int64_t channels = args.image.size[1], pitch = padded_channels<Real>(args.image);
  const std::int64_t down = args.image.stride[2], right = args.image.stride[3];
  const Stored* image = args.image.at<const Stored>(strip.batch);
  const bool blends = static_cast<bool>(args.out), has_dots = static_cast<bool>(args.values);
  Real *results = packed, *values = packed + kGroup * pitch;
  for (int first = 0; first < strip.count; first += kGroup) {
    const int count = std::min(kGroup, strip.count - first);
    if (has_dots) {
      strip.for_each_run(args.values, first, count, [&](int i, auto y, auto x, int n) {
        pack_pixels(args.values, strip.batch, y, x, n, values + (i - first) * pitch);
      });
    }
    for (int i = 0; i < count; ++i) {
      const int site = first + i;
      const unsigned inside = strip.corners_inside(site);
      const std::int64_t offset =
          inside != 0 ? strip.y.first[site] * down + strip.x.first[site] * right : 0;
      const Stored* pixels[kCorners];
      Vec<Real> factors[kCorners], dots[kCorners];
      unroll<kCorners>([&](auto k) {
        pixels[k] = image + ((inside >> k & 1) != 0 ? offset + k / 2 * down + k % 2 * right : 0);
        factors[k] = blends ? sums.factors[k][site] : 0, dots[k] = 0;
      });
      // The first `repeated` channels have been taken before.
      const auto take = [&](std::int64_t c, int repeated, const auto& read)
          __attribute__((always_inline)) {
        const Vec<Real> corners[] = {read(0), read(1), read(2), read(3)};
        if (blends)
          store(results + i * pitch + c, blend(corners, [&](int k) { return factors[k]; }));
        if (!has_dots) return;
        const Vec<Real> own = load(values + i * pitch + c);
        unroll<kCorners>([&](auto k) {
          dots[k] = repeated == 0 ? mul_add(own, corners[k], dots[k])
                                  : dots[k] + keep_lanes(own * corners[k], repeated, kLanes<Real>);
        });
      };
      std::int64_t c = 0;
      if (inside == 0b1111) {
        for (; c + kLanes<Real> <= channels; c += kLanes<Real>)
          take(c, 0, [&](int k) { return load(pixels[k] + c); });
      }
      for (; c < channels; c += kLanes<Real>) {
        const std::int64_t from = std::min(c, channels - kLanes<Real>);
        take(from, static_cast<int>(c - from),
             [&](int k) { return (inside >> k & 1) != 0 ? load(pixels[k] + from) : Vec<Real>(0); });
      }
      if (!has_dots) continue;
      Real own[kCorners];
      store_sums(own, dots[0], dots[1], dots[2], dots[3]);
      unroll<kCorners>([&](auto k) { sums.dots[k][site] = own[k]; });
    }
    if (!blends) continue;
    strip.for_each_run(args.out, first, count, [&](int i, auto y, auto x, int n) {
      unpack_pixels<Real>(results + (i - first) * pitch, 1, args.out, strip.batch, y, x, n);
    });
  }
  for (int k = 0; has_dots && k < kCorners; ++k) store(sums.dots[k] + strip.count, Vec<Real>(0));
}

// `Count` channels from `first` on, of which the first `repeated` have been taken before.
template <int Count, class Real>
[[gnu::noinline]] void take_channels(const BilinearGatherArgs& args, const Strip<Real>& strip,
                                     const Corners<Real>& image, std::int64_t first, int repeated,
                                     Sums<Real>& sums) {
  const bool blends = static_cast<bool>(args.out), has_dots = static_cast<bool>(args.values);
  alignas(kCacheLine) PerSite<Real> at_sites[Count];  // the values, and then the results
  for (int c = repeated; has_dots && c < Count; ++c)
    strip.read(args.values, first + c, at_sites[c]);
  const bool prefetches = args.image.size[1] > 4;
  const Ahead ahead(blends ? args.out : args.values, strip.batch, first, strip.first + kStrip);
  for (int i = 0, count = strip.count; i < count; i += kLanes<Real>) {
    Vec<Real> corners[Count][kCorners];
    if constexpr (Count == 1) {
      if (prefetches) ahead.prefetch(i), image.prefetch_next_plane(i);
      image.get(i, corners[0]);
    } else {
      image.get_channels(first, i, corners);
    }
    if (has_dots) {
      unroll<kCorners>([&](auto k) __attribute__((always_inline)) {
        Vec<Real> dot = first == 0 ? Vec<Real>(0) : load(sums.dots[k] + i);
        unroll<Count>([&](auto c) {
          if (c + 1 == Count || c >= repeated)
            dot = mul_add(load(at_sites[c] + i), corners[c][k], dot);
        });
        store(sums.dots[k] + i, dot);
      });
    }
    if (!blends) continue;
    unroll<Count>([&](auto c) __attribute__((always_inline)) {
      store(at_sites[c] + i, blend(corners[c], [&](int k) { return load(sums.factors[k] + i); }));
    });
  }
  for (int c = repeated; blends && c < Count; ++c) strip.write(at_sites[c], args.out, first + c);
}

template <class Real>
void across_sites(const BilinearGatherArgs& args, const Strip<Real>& strip, Sums<Real>& sums) {
  const std::int64_t channels = args.image.size[1];
  Corners<Real> image(strip, args.image);
  const int together = std::max(image.channels_together(), 1);
  for (std::int64_t c = 0; c < channels; c += together) {
    if (together == 1) image.choose(c);
    const std::int64_t first = std::min(c, channels - together);
    unroll<kBlock<Real>>([&](auto n) {
      if (together == n + 1)
        take_channels<n + 1>(args, strip, image, first, static_cast<int>(c - first), sums);
    });
  }
}

template <class Real>
void gather_as(const BilinearGatherArgs& args, dispatch::Context& context) {
  const std::int64_t sites = std::int64_t{args.sites.height} * args.sites.width;
  const std::int64_t channels = args.image.size[1], strips = dispatch::ceil_div(sites, kStrip);
  const bool is_interleaved = args.image.stride[1] == 1 && channels >= kLanes<Real>;
  Tasks tasks(context, args.image.size[0] * strips,
              kCorners * (channels + 1) * std::min<std::int64_t>(sites, kStrip));
  const auto packed =
      tasks.scratch<Real>(is_interleaved ? padded_channels<Real>(args.image) * 2 * kGroup : 0);
  tasks.run([&](std::int64_t task, int worker) {
    const Strip<Real> strip(args.sites, task / strips, task % strips * kStrip, sites);
    Sums<Real> sums;
    if (args.out) find_factors(strip, sums.factors);
    if (args.out && args.sites.divisor.totals) divide_factors(strip, sums.factors);
    if (is_interleaved) {
      with_stored<Real>(args.image.dtype, [&]<class Stored>(Stored) {
        across_channels<Stored>(args, strip, sums, packed[worker]);
      });
    } else {
      across_sites(args, strip, sums);
    }
    if (args.slopes) {
      turn_into_slopes<false>(strip, sums.dots);
      write_slopes(strip, sums.dots, args.slopes);
    }
    for (int k = 0; args.dots && k < kCorners; ++k) strip.write(sums.dots[k], args.dots, k);
  });
}

void bilinear_gather(const BilinearGatherArgs& args, dispatch::Context& context) {
  with_real(args.image.dtype, [&]<class Real>(Real) { gather_as<Real>(args, context); });
}

}  // namespace

PERCEPT_REGISTER_CPU(bilinear_gather_stub, bilinear_gather);

}  // namespace percept::cpu
