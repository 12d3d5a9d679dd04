// The steps of dispatch/stubs/stereo/decision.h, a row at a time.
#pragma once

#include <algorithm>
#include <cstdint>
#include <limits>

#include "dispatch/stubs/stereo/decision.h"
#include "dispatch/stubs/stereo/match.h"
#include "kernels_cpu/stereo/lanes.h"
#include "kernels_cpu/tasks.h"

namespace percept::cpu {

// Where a row's costs are, and its excesses along, down and up. Each is [W, pitch].
struct RowSums {
  const std::uint8_t *costs, *excesses[3];
};

class Decision {
 public:
  Decision(dispatch::Context& context, const dispatch::StereoMatchArgs& args)
      : args_(args),
        height_(static_cast<int>(args.left.size[2])),
        width_(static_cast<int>(args.left.size[3])),
        pitch_(width_ + 2 * kReach),
        planes_(context.scratch<std::int16_t>(kPlanes * pitch_ * height_)),
        filled_(args.fill ? context.scratch<float>(std::int64_t{height_} * width_) : nullptr) {}

  // Casts a row's ballots. `claims` has room for W.
  void choose(int y, RowSums sums, std::int64_t pitch, std::uint32_t* claims) {
    const int width = width_, lowest = args_.lowest, depth = args_.depth, paths = args_.paths;
    std::int16_t *chosen = row(kChosen, y), *upheld = row(kUpheld, y), *lean = row(kLean, y),
                 *weight = row(kWeight, y);
    std::fill_n(claims, width, std::numeric_limits<std::uint32_t>::max());
    for (int x = 0; x < width; ++x) {
      const std::uint32_t claim = least_claim(sums, x * pitch, pitch, paths);
      const auto ballot =
          dispatch::Ballot::of(sums.costs + x * pitch, dispatch::index_of(claim), depth);
      chosen[x] = ballot.index, lean[x] = ballot.lean, weight[x] = ballot.weight;
      const int column = x - lowest - ballot.index;
      if (dispatch::is_claimable(column, width)) claims[column] = std::min(claims[column], claim);
    }
    for (int x = 0; x < width; ++x) {
      const bool holds = dispatch::is_upheld(claims, x - lowest - chosen[x], width, chosen[x]);
      upheld[x] = holds ? chosen[x] : dispatch::Ballot::kSpoilt;
    }
    for (std::int16_t* plane : {upheld, lean, weight}) {
      std::fill(plane - kReach, plane, plane[0]);
      std::fill_n(plane + width, kReach, plane[width - 1]);
    }
  }

  // Once all are cast. `rows` has a task for each.
  void finish(Tasks& rows, float* disparity, std::uint8_t* valid) {
    const std::int64_t width = width_;
    rows.run([&](std::int64_t y, int) {
      float* values = disparity + y * width;
      count_votes(static_cast<int>(y), values, valid + y * width);
      if (filled_) return fill_row(values, valid + y * width, filled_ + y * width);
      for (int x = 0; x < width; ++x) {
        values[x] = valid[y * width + x] ? values[x] : std::numeric_limits<float>::quiet_NaN();
      }
    });
    if (!filled_) return;
    rows.run([&](std::int64_t y, int) {
      for (int x = 0; x < width; ++x) {
        if (valid[y * width + x]) continue;
        disparity[y * width + x] = dispatch::smoothed_filling([&](int dy) {
          return filled_[std::clamp<std::int64_t>(y + dy, 0, height_ - 1) * width + x];
        });
      }
    });
  }

 private:
  static constexpr int kReach = dispatch::Vote::kReach;
  enum Plane : std::uint8_t { kChosen, kUpheld, kLean, kWeight, kPlanes };

  std::int16_t* row(Plane plane, std::int64_t y) const {
    return planes_ + (y * kPlanes + plane) * pitch_ + kReach;
  }

  // Even and odd bytes are widened apart, which takes no shuffle.
  static PERCEPT_INLINE std::uint32_t least_claim(const RowSums& sums, std::int64_t first,
                                                  std::int64_t pitch, int paths) {
    using Words = Lanes<std::int16_t>;
    static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__);
    Words least = splat<std::int16_t>(INT16_MAX), where{}, index{};
    unroll<kLanesOf<std::int16_t>>([&](auto lane) { index[int{lane}] = 2 * lane; });
    for (std::int64_t d = first; d < first + pitch; d += kByteLanes, index += kByteLanes) {
      const auto words = [&](const std::uint8_t* bytes) {
        return Lanes<std::uint16_t>(load_bytes(bytes + d));
      };
      const auto times = static_cast<std::uint16_t>(paths);
      auto both = words(sums.costs) * times, odd = (words(sums.costs) >> 8) * times;
      unroll<3>(
          [&](auto i) { both += words(sums.excesses[i]), odd += words(sums.excesses[i]) >> 8; });
      const auto even = Words(both - (odd << 8)), better = lesser(even, Words(odd));
      where = better < least ? index - (Words(odd) < even) : where;
      least = lesser(least, better);
    }
    const std::int16_t sum = least_lane<std::int16_t>(least);
    return dispatch::claim_of(sum, least_lane<std::int16_t>(least == sum ? where : INT16_MAX));
  }

  void count_votes(int y, float* __restrict values, std::uint8_t* __restrict valid) const {
    const int width = width_, lowest = args_.lowest, depth = args_.depth;
    const std::int64_t pitch = pitch_;
    const std::int16_t *chosen = row(kChosen, y), *around[2 * kReach + 1];
    for (int i = 0; i <= 2 * kReach; ++i)
      around[i] = row(kUpheld, std::clamp(y + i - kReach, 0, height_ - 1));
    PERCEPT_INDEPENDENT_ITERATIONS
    for (int x = 0; x < width; ++x) {
      dispatch::Vote vote;
      unroll<(2 * kReach + 1) * (2 * kReach + 1)>([&](auto i) __attribute__((always_inline)) {
        const std::int16_t* ballot =
            around[i / (2 * kReach + 1)] + x + i % (2 * kReach + 1) - kReach;
        vote.add(chosen[x], {ballot[0], ballot[pitch], ballot[2 * pitch]});
      });
      values[x] = vote.disparity(chosen[x], lowest, depth);
      valid[x] = vote.is_carried() & (around[kReach][x] != dispatch::Ballot::kSpoilt);
    }
  }

  void fill_row(const float* values, const std::uint8_t* valid, float* filled) const {
    std::copy_n(values, width_, filled);
    for (int begin = 0, end = 0; end < width_;) {
      begin = static_cast<int>(std::find(valid + end, valid + width_, 0) - valid);
      end = static_cast<int>(std::find(valid + begin, valid + width_, 1) - valid);
      const float before = begin > 0 ? values[begin - 1] : dispatch::kNever<float>,
                  after = end < width_ ? values[end] : dispatch::kNever<float>;
      for (int x = begin; x < end; ++x) filled[x] = dispatch::filling(before, after, values[x]);
    }
  }

  const dispatch::StereoMatchArgs& args_;
  int height_, width_;
  std::int64_t pitch_;
  std::int16_t* planes_;  // [H, kPlanes, pitch], with the edge repeated to either side
  float* filled_;
};

}  // namespace percept::cpu
