// A strip is some consecutive sites of one image, in reading order and across the ends of rows.
// The bilinear kernels take it through a few short loops, each with vectors along it. Its cells are
// those of sites.h.
#pragma once

#include <algorithm>
#include <cstdint>
#include <cstring>

#include "dispatch/arithmetic.h"
#include "kernels_common/sampling/bilinear.h"
#include "kernels_cpu/storage.h"

namespace percept::cpu {

using dispatch::kCorners;

// Long enough for the hardware to prefetch along each plane, and short enough for the L1 cache.
inline constexpr int kStrip = 512;

// A value for each site, and room for a vector that starts at the last.
template <class T>
using PerSite = T[kStrip + kCacheLine / sizeof(float)];

template <class T>
PERCEPT_INLINE void copy_spaced(const T* from, std::int64_t from_stride, int count, T* to,
                                std::int64_t to_stride) {
  constexpr int kAtOnce = 4;
  const auto copy = [&](int k) {
    std::memcpy(to + k * to_stride, from + k * from_stride, sizeof(T));
  };
  for (; count >= kAtOnce; count -= kAtOnce) {
    unroll<kAtOnce>(copy);
    from = stepped(from, kAtOnce * from_stride), to = stepped(to, kAtOnce * to_stride);
  }
  for (int k = 0; k < count; ++k) copy(k);
}

// `count` pixels of one channel, at most kStrip, from `first` on. `to` has a vector to spare.
template <class Real>
[[gnu::noinline]] void read_run(dispatch::DType dtype, const void* first, std::int64_t stride,
                                int count, Real* to) {
  if (sizeof(Real) == 8 && dtype == dispatch::DType::kFloat32) {  // positions
    for (int i = 0; i < count; ++i) to[i] = static_cast<const float*>(first)[i * stride];
    return store(to + count, Vec<Real>(0));
  }
  with_stored<Real>(dtype, [&]<class Stored>(Stored) {
    const auto* from = static_cast<const Stored*>(first);
    Stored staged[kStrip];
    if (stride != 1) {
      Stored* dense = std::is_same_v<Stored, Real> ? reinterpret_cast<Stored*>(to) : staged;
      copy_spaced(from, stride, count, dense, 1);
      if (dense != staged) return;
      from = staged;
    }
    for (int i = 0; i < count; i += kLanes<Real>) store(to + i, load(from + i, count - i));
  });
  store(to + count, Vec<Real>(0));
}

template <class Real>
[[gnu::noinline]] void write_run(const Real* from, int count, dispatch::DType dtype, void* first,
                                 std::int64_t stride) {
  with_stored<Real>(dtype, [&]<class Stored>(Stored) {
    auto* to = static_cast<Stored*>(first);
    Stored staged[kStrip];
    const auto* dense = reinterpret_cast<const Stored*>(from);
    if (stride == 1 || !std::is_same_v<Stored, Real>) {
      Stored* target = stride == 1 ? to : staged;
      for (int i = 0; i < count; i += kLanes<Real>) store(target + i, load(from + i), count - i);
      if (stride == 1) return;
      dense = staged;
    }
    copy_spaced(dense, 1, count, to, stride);
  });
}

inline void* address_of(const dispatch::View<4>& map, std::int64_t batch, std::int64_t c,
                        std::int64_t y, std::int64_t x) {
  const std::int64_t* stride = map.stride;
  return map.at<char>() + (batch * stride[0] + c * stride[1] + y * stride[2] + x * stride[3]) *
                              element_size(map.dtype);
}

// The pixels of a plane from `first` on, which a later loop will need. With many planes, a strip's
// runs are over before the hardware notices them.
class Ahead {
 public:
  Ahead(const void* first, std::int64_t step)
      : first_(reinterpret_cast<std::uintptr_t>(first)), step_(step) {}
  Ahead(const dispatch::View<4>& map, std::int64_t batch, std::int64_t c, std::int64_t first)
      : Ahead(address_of(map, batch, c, 0, 0), map.stride[3] * element_size(map.dtype)) {
    first_ += first * step_;
  }

  PERCEPT_INLINE void prefetch(std::int64_t i) const {
    // NOLINTNEXTLINE(performance-no-int-to-ptr): the address may lie past the map
    __builtin_prefetch(reinterpret_cast<const void*>(first_ + i * step_), 0, 2);
  }

 private:
  std::uintptr_t first_, step_;  // no pointer, since it may lie past the map
};

template <class Real>
class Strip {
 public:
  using Mask = typename Vec<Real>::batch_bool_type;

  // Of a cell's two pixels along an axis, those that lie in the image.
  enum Inside : std::uint8_t { kFirst = 1, kSecond = 2, kBoth = 3 };

  struct Axis {
    alignas(kCacheLine) PerSite<int> first;
    alignas(kCacheLine) PerSite<Real> fraction, inside;
    alignas(kCacheLine) PerSite<Real> play;  // only where positions are clamped: 0 if this one was

    PERCEPT_INLINE Mask has(int pixel, int i) const {
      const Vec<Real> own = load(inside + i);
      return (own == Vec<Real>(kBoth)) | (own == Vec<Real>(pixel == 0 ? kFirst : kSecond));
    }
    PERCEPT_INLINE Vec<Real> share(int pixel, int i) const {
      return pixel == 0 ? Vec<Real>(1) - load(fraction + i) : load(fraction + i);
    }
  };

  // From site `first` on, and at most to before `end`.
  Strip(const dispatch::Sites& sites, std::int64_t batch, std::int64_t first, std::int64_t end)
      : sites(sites),
        batch(batch),
        first(first),
        count(static_cast<int>(std::min<std::int64_t>(kStrip, end - first))) {
    constexpr int kExactInFloat = 1 << 23;
    const int longest = std::max(
        {sites.image_height, sites.image_width, sites.height, sites.taps == 0 ? sites.width : 0});
    const bool is_double = sites.positions.dtype == dispatch::DType::kFloat64;
    // NOLINTNEXTLINE(bugprone-branch-clone): Real may be double
    is_double || longest > kExactInFloat ? place<double>() : place<Real>();
  }

  int padded_count() const { return dispatch::round_up(count, kLanes<Real>); }

  // Of the vector of sites from i on.
  PERCEPT_INLINE bool is_interior(int i) const {
    return xsimd::all(load(y.inside + i) + load(x.inside + i) == Vec<Real>(2 * kBoth));
  }
  PERCEPT_INLINE Mask has(int corner, int i) const {
    return y.has(corner / 2, i) & x.has(corner % 2, i);
  }
  PERCEPT_INLINE Vec<Real> share(int corner, int i) const {
    return y.share(corner / 2, i) * x.share(corner % 2, i);
  }

  // As Cell::inside, of site i.
  PERCEPT_INLINE unsigned corners_inside(int i) const {
    const auto rows = static_cast<int>(y.inside[i]), columns = static_cast<int>(x.inside[i]);
    return ((rows & kFirst) != 0 ? columns : 0) | ((rows & kSecond) != 0 ? columns << 2 : 0);
  }

  // Calls body(i, y, x, n) for the runs of evenly spaced pixels that `map` has for `length` sites
  // from `begin` on. Where its rows follow each other, x goes beyond the width.
  template <class Body>
  PERCEPT_INLINE void for_each_run(const dispatch::View<4>& map, int begin, int length,
                                   const Body& body) const {
    const bool is_one_run = sites.height == 1 || map.stride[2] == sites.width * map.stride[3];
    const std::int64_t width = is_one_run ? first + count : sites.width, site = first + begin;
    std::int64_t row = is_one_run ? 0 : site / width, column = site - row * width;
    for (int i = begin, n = 0; i < begin + length; i += n, ++row, column = 0) {
      n = static_cast<int>(std::min<std::int64_t>(begin + length - i, width - column));
      body(i, row, column, n);
    }
  }

  template <class Value>
  void read(const dispatch::View<4>& map, std::int64_t c, Value* to) const {
    for_each_run(map, 0, count, [&](int i, std::int64_t row, std::int64_t column, int n) {
      read_run(map.dtype, address_of(map, batch, c, row, column), map.stride[3], n, to + i);
    });
  }

  void write(const Real* from, const dispatch::View<4>& map, std::int64_t c) const {
    for_each_run(map, 0, count, [&](int i, std::int64_t row, std::int64_t column, int n) {
      write_run(from + i, n, map.dtype, address_of(map, batch, c, row, column), map.stride[3]);
    });
  }

  const dispatch::Sites& sites;
  const std::int64_t batch, first;
  const int count;
  Axis y, x;

 private:
  // Sets the integers that each site adds to its position. In the rows of a flow or of a patch, one
  // of them counts up and the other stays.
  template <class Position>
  PERCEPT_INLINE void find_bases(Position* of_y, Position* of_x) const {
    constexpr Position kIndices[] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
    const Vec<Position> zero(0);
    const bool swaps = sites.x_is_slow, is_flow = sites.taps == 0;
    Position *fast = swaps ? of_y : of_x, *slow = swaps ? of_x : of_y;
    const int fast_radius = swaps ? sites.radius_y : sites.radius_x;
    const int slow_radius = swaps ? sites.radius_x : sites.radius_y;
    const int width = is_flow ? sites.width : 2 * fast_radius + 1;
    const int height = is_flow ? sites.height : 2 * slow_radius + 1;
    int row = static_cast<int>(first / width % height), column = static_cast<int>(first % width);
    int i = 0;
    for (const int end = sites.taps == 1 ? 0 : count; i < end; column = 0) {
      const int n = std::min(width - column, end - i);
      Vec<Position> counted = load(kIndices) + static_cast<Position>(column - fast_radius);
      for (int k = i; k < i + n; k += kLanes<Position>, counted += Position{kLanes<Position>})
        store(fast + k, counted), store(slow + k, zero + static_cast<Position>(row - slow_radius));
      i += n, row = row + 1 == height ? 0 : row + 1;
    }
    for (; i < padded_count(); i += kLanes<Position>) store(fast + i, zero), store(slow + i, zero);
  }

  template <class Position>
  PERCEPT_INLINE void read_positions(int c, Position* to) const {
    const int taps = sites.taps, end = count;
    if (taps <= 1) {
      read(sites.positions, c, to);
    } else {
      std::int64_t patch = first / taps;
      for (int i = static_cast<int>(patch * taps - first); i < end; i += taps, ++patch) {
        const void* centre = address_of(sites.positions, batch, c, 0, patch);
        const Vec<Position> all = sites.positions.dtype == dispatch::DType::kFloat32
                                      ? *static_cast<const float*>(centre)
                                      : static_cast<Position>(*static_cast<const double*>(centre));
        for (int k = std::max(i, 0); k < std::min(i + taps, end); k += kLanes<Position>)
          store(to + k, all);
      }
    }
    for (int i = end; i < padded_count(); i += kLanes<Position>) store(to + i, Vec<Position>(0));
  }

  template <class To, class From>
  PERCEPT_INLINE static void store_as(To* target, Vec<From> v) {
    using Given [[gnu::vector_size(sizeof v)]] = From;
    using Wanted [[gnu::vector_size(kLanes<From> * sizeof(To))]] = To;
    const Given given = typename Vec<From>::register_type(v);
    *reinterpret_cast<Wanted*>(target) = __builtin_convertvector(given, Wanted);
  }

  // A Position must hold the index of every pixel and site exactly.
  template <class Position>
  [[gnu::noinline]] void place() {
    using Positions = Vec<Position>;
    alignas(kCacheLine) PerSite<Position> own_y, own_x, base_y, base_x;
    read_positions(0, own_x), read_positions(1, own_y);
    find_bases(base_y, base_x);
    const bool clamps = sites.clamps;
    const Positions zero(0), far(Position{dispatch::Sites::kFar});
    const Positions of_nan(sites.drops_nan ? 0 : Position(NAN));
    const Positions bottom = static_cast<Position>(sites.image_height - 1);
    const Positions side = static_cast<Position>(sites.image_width - 1);
    for (int i = 0, end = padded_count(); i < end; i += kLanes<Position>) {
      const auto is_number =
          (load(own_x + i) == load(own_x + i)) & (load(own_y + i) == load(own_y + i));
      const auto split = [&](const Position* own, const Position* base, Positions last, Axis& axis)
          __attribute__((always_inline)) {
        const Positions position = xsimd::max(xsimd::min(load(own + i), far), -far);
        const Positions whole = xsimd::floor(position);
        Positions pixel = whole + load(base + i), rest = position - whole;
        if (clamps) {
          const auto is_between = (pixel >= zero) & (pixel < last);
          rest = xsimd::select(is_between, rest, zero);
          store_as(axis.play + i,
                   xsimd::select(is_number, xsimd::select(is_between, pixel + rest, zero), far));
          pixel = xsimd::min(xsimd::max(pixel, zero), last);
        }
        pixel = xsimd::select(is_number, pixel, far);
        const auto flag = [&](auto is_inside, Position value) {
          return xsimd::select(is_inside, Positions(value), zero);
        };
        store_as(axis.first + i, pixel);
        store_as(axis.fraction + i, xsimd::select(is_number, rest, of_nan));
        store_as(axis.inside + i, flag((pixel >= zero) & (pixel <= last), kFirst) +
                                      flag((pixel >= Positions(-1)) & (pixel < last), kSecond));
      };
      split(own_y, base_y, bottom, y), split(own_x, base_x, side, x);
    }
  }
};

// Divisor::at for a vector of totals: the divisors, and which of them do not follow their totals.
template <class Real>
PERCEPT_INLINE auto divisors_of(const dispatch::Divisor& rule, Vec<Real> totals) {
  const Vec<Real> total = totals + static_cast<Real>(rule.added);
  const Vec<Real> least = static_cast<Real>(rule.least);
  const auto is_fixed = rule.skips_zero ? total == Vec<Real>(0) : total < least;
  return std::pair(xsimd::select(is_fixed, rule.skips_zero ? Vec<Real>(1) : least, total),
                   is_fixed);
}

template <class Real>
using PerCorner = PerSite<Real>[kCorners];

// Each corner's share, times the site's weight.
template <class Real>
[[gnu::noinline]] void find_factors(const Strip<Real>& strip, PerCorner<Real>& factors) {
  const bool is_weighted = static_cast<bool>(strip.sites.weights);
  if (is_weighted) strip.read(strip.sites.weights, 0, factors[0]);
  for (int i = 0, count = strip.count; i < count; i += kLanes<Real>) {
    Vec<Real> own[kCorners];
    unroll<kCorners>([&](auto k) { own[k] = strip.share(k, i); });
    if (is_weighted) {
      const Vec<Real> weight = load(factors[0] + i);
      unroll<kCorners>(
          [&](auto k) { own[k] = xsimd::select(strip.has(k, i), own[k] * weight, own[k]); });
    }
    unroll<kCorners>([&](auto k) { store(factors[k] + i, own[k]); });
  }
}

}  // namespace percept::cpu
