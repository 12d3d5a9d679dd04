// Reads the corners of a strip's sites from an image, into vectors along the strip.
//
// Each site reads the nearest square of pixels that lies within the image, without a condition, and
// the few vectors at its edge are put right afterwards. Elements that lie side by side move as one,
// which is quicker than the processors' gather instructions.
#pragma once

#include <algorithm>
#include <bit>
#include <cstdlib>
#include <cstring>
#include <tuple>
#include <utility>

#include "kernels_cpu/sampling/strip.h"

namespace percept::cpu {

// The elements of 16 bytes, within which shuffles are cheap.
template <class Real>
inline constexpr int kBlock = detail::kBlockLanes<Real>;

template <class Real>
struct Block {
  using Type [[gnu::vector_size(16)]] = Real;

  PERCEPT_INLINE static Type at(const Real* first) {
    Type block;
    std::memcpy(&block, first, sizeof block);
    return block;
  }

  // The vector whose block b is block(b).
  template <class Make>
  PERCEPT_INLINE static Vec<Real> join(const Make& block) {
    using Register = typename Vec<Real>::register_type;
    [[maybe_unused]] const auto floats = [&](int b) {
      return std::bit_cast<Block<float>::Type>(block(b));
    };
#if defined(__AVX512F__)
    const __m512 half = _mm512_insertf32x4(_mm512_castps128_ps512(floats(0)), floats(1), 1);
    return std::bit_cast<Register>(
        _mm512_insertf32x4(_mm512_insertf32x4(half, floats(2), 2), floats(3), 3));
#elif defined(__AVX__)
    return std::bit_cast<Register>(
        _mm256_insertf128_ps(_mm256_castps128_ps256(floats(0)), floats(1), 1));
#else
    return std::bit_cast<Register>(block(0));
#endif
  }
};

template <class Real>
class Corners {
 public:
  using Four = Vec<Real>[kCorners];

  [[gnu::noinline]] Corners(const Strip<Real>& strip, const dispatch::View<4>& map)
      : strip_(strip),
        map_(map),
        down_(map.size[2] > 1 ? map.stride[2] : 0),
        right_(map.size[3] > 1 ? map.stride[3] : 0) {
    const int bottom = std::max(strip.sites.image_height - 2, 0);
    const int side = std::max(strip.sites.image_width - 2, 0);
    const auto find_offsets = [&, end = strip.padded_count()](auto down, auto right) {
      for (int i = 0; i < end; ++i) {
        offsets_[i] = std::min(std::max(strip.y.first[i], 0), bottom) * down +
                      std::min(std::max(strip.x.first[i], 0), side) * right;
      }
    };
    // Only AVX-512 multiplies vectors of 64 bits.
    const bool fits =
        std::in_range<int>((bottom + 1) * std::abs(down_) + (side + 1) * std::abs(right_));
    fits ? find_offsets(static_cast<int>(down_), static_cast<int>(right_))
         : find_offsets(down_, right_);
  }

  // The plane that get() reads. Unless its rows are Reals side by side, they are copied to such.
  [[gnu::noinline]] void choose(std::int64_t c) {
    const void* plane = address_of(map_, strip_.batch, c, 0, 0);
    next_ = Ahead(address_of(map_, strip_.batch, c + 1 < map_.size[1] ? c + 1 : c, 0, 0),
                  element_size(map_.dtype));
    is_staged_ = right_ != 1 || element_size(map_.dtype) != sizeof(Real);
    plane_ = static_cast<const Real*>(plane);
    if (!is_staged_) return;
    if (element_size(map_.dtype) == sizeof(Real)) return stage(plane_, staged_[0], staged_[1]);
    if constexpr (std::is_same_v<Real, float>) {
      std::uint16_t halves[2][2 * kStrip];
      stage(static_cast<const std::uint16_t*>(plane), halves[0], halves[1]);
      for (int row = 0; row < 2; ++row)
        read_run(map_.dtype, halves[row], 1, 2 * strip_.padded_count(), staged_[row]);
    }
  }

  // Of the vector of sites from i on. They are 0 outside the image.
  PERCEPT_INLINE void get(int i, Four& corners) const {
    unroll<2>([&](auto row) __attribute__((always_inline)) {
      const Real* pairs = staged_[row] + 2 * i;
      const auto [left, right] = is_staged_ ? deinterleave(load(pairs), load(pairs + kLanes<Real>))
                                            : pairs_at(plane_ + row * down_, offsets_ + i);
      corners[2 * row] = left, corners[2 * row + 1] = right;
    });
    if (!strip_.is_interior(i)) mend(i, corners);
  }

  PERCEPT_INLINE void prefetch_next_plane(int i) const {
    next_.prefetch(offsets_[i]), next_.prefetch(offsets_[i] + down_);
  }

  // How many channels get_channels() can read together, or 0. Where a pixel is shorter than a
  // block, a block has parts of both pixels of a row.
  int channels_together() const {
    const std::int64_t channels = map_.size[1];
    const bool has_blocks = element_size(map_.dtype) == sizeof(Real) && map_.stride[1] == 1 &&
                            channels > 1 && (channels >= kBlock<Real> || right_ == channels);
    return has_blocks ? static_cast<int>(std::min<std::int64_t>(channels, kBlock<Real>)) : 0;
  }

  template <int Count>
  PERCEPT_INLINE void get_channels(std::int64_t first, int i, Four (&corners)[Count]) const {
    constexpr int kEarly = kBlock<Real> - Count;
    const Real* image = map_.at<const Real>(strip_.batch) + first;
    const std::int64_t right = (kEarly > 0 ? Count : right_) - kEarly;
    unroll<kCorners>([&](auto k) __attribute__((always_inline)) {
      Vec<Real> elements[kBlock<Real>];
      blocks_at(image + k / 2 * down_ + k % 2 * right, offsets_ + i, elements);
      unroll<Count>([&](auto c) { corners[c][k] = elements[c + k % 2 * kEarly]; });
    });
    if (!strip_.is_interior(i))
      unroll<Count>([&](auto c) __attribute__((always_inline)) { mend(i, corners[c]); });
  }

 private:
  // elements[e] has element e of the block at each offset.
  PERCEPT_INLINE static void blocks_at(const Real* first, const std::int64_t* offsets,
                                       Vec<Real> (&elements)[kBlock<Real>]) {
    constexpr int kCount = kBlock<Real>;
    unroll<kCount>([&](auto e) __attribute__((always_inline)) {
      elements[e] = Block<Real>::join(
          [&](int b) { return Block<Real>::at(first + offsets[b * kCount + e]); });
    });
    unroll<kCount / 2>([&](auto) __attribute__((always_inline)) {  // 1 or 2 rounds
      Vec<Real> before[kCount];
      unroll<kCount>([&](auto e) { before[e] = elements[e]; });
      unroll<kCount / 2>([&](auto e) {
        std::tie(elements[e], elements[e + kCount / 2]) =
            detail::unzip<1, kCount>(before[2 * e], before[2 * e + 1]);
      });
    });
  }

  // The first and the second element at each offset.
  PERCEPT_INLINE static std::pair<Vec<Real>, Vec<Real>> pairs_at(const Real* first,
                                                                 const std::int64_t* offsets) {
    const auto blocks = [&](int half) __attribute__((always_inline)) {
      return Block<Real>::join([&](int b) {
        if constexpr (sizeof(Real) == 8) {
          return Block<Real>::at(first + offsets[2 * b + half]);
        } else {
          double pairs[2];
          for (int k = 0; k < 2; ++k)
            std::memcpy(pairs + k, first + offsets[4 * b + 2 * half + k], sizeof(double));
          return Block<double>::Type{pairs[0], pairs[1]};
        }
      });
    };
    return detail::unzip<1, kBlock<Real>>(blocks(0), blocks(1));
  }

  template <class T>
  PERCEPT_INLINE void stage(const T* plane, T* upper, T* lower) const {
    const auto each_site = [&](const auto& copy_pair) __attribute__((always_inline)) {
      const T* below = plane + down_;
      for (std::int64_t i = 0, end = strip_.padded_count(); i < end; i += 2) {
        unroll<2>([&](auto k) {
          const std::int64_t offset = offsets_[i + k];
          copy_pair(upper + 2 * (i + k), plane + offset),
              copy_pair(lower + 2 * (i + k), below + offset);
        });
      }
    };
    if (sizeof(T) < sizeof(Real) && right_ == 1)
      return each_site([](T* to, const T* from) { std::memcpy(to, from, 2 * sizeof(T)); });
    each_site([right = right_](T* to, const T* from) {
      std::memcpy(to, from, sizeof(T)), std::memcpy(to + 1, from + right, sizeof(T));
    });
  }

  // A cell that hangs over the edge has its one pixel at the other end of the square.
  PERCEPT_INLINE void mend(int i, Four& corners) const {
    const auto along = [&](const auto& axis, Vec<Real>& first, Vec<Real>& second)
        __attribute__((always_inline)) {
      const auto is = [&](Real which) { return load(axis.inside + i) == Vec<Real>(which); };
      const Vec<Real> a = first, b = second, zero(0);
      first =
          xsimd::select(is(Strip<Real>::kBoth), a, xsimd::select(is(Strip<Real>::kFirst), b, zero));
      second = xsimd::select(is(Strip<Real>::kBoth), b,
                             xsimd::select(is(Strip<Real>::kSecond), a, zero));
    };
    along(strip_.x, corners[0], corners[1]), along(strip_.x, corners[2], corners[3]);
    along(strip_.y, corners[0], corners[2]), along(strip_.y, corners[1], corners[3]);
  }

  const Strip<Real>& strip_;
  const dispatch::View<4>& map_;
  const std::int64_t down_, right_;
  const Real* plane_ = nullptr;
  Ahead next_{nullptr, 0};
  bool is_staged_ = false;
  alignas(kCacheLine) std::int64_t offsets_[kStrip];
  alignas(kCacheLine) Real staged_[2][2 * kStrip + kLanes<Real>];
};

}  // namespace percept::cpu
