// How the CPU group norm goes through large groups.
//
// A task is a share: consecutive elements of one plane, or of one channels-last image. It is read
// as rows of whole vectors, in which a column is always the same channel. A stack is one vector's
// columns in a few rows, so its coefficients and its sums stay in registers.
#pragma once

#include <algorithm>
#include <numeric>

#include "kernels_common/norm/group_norm.h"
#include "kernels_cpu/norm/affine.h"
#include "kernels_cpu/tasks.h"

namespace percept::cpu {

using dispatch::ceil_div;
using dispatch::TwoSums;

struct Share {
  std::int64_t image, channel;  // the first channel
  std::int64_t index;           // among its channels' shares
  std::int64_t begin, end;
};

struct Stack {
  std::int64_t first, rows, pitch;
  std::int64_t column, lanes;

  // Calls body(at, lanes...) for each row. A whole vector comes without a count.
  template <class Real, class Body>
  PERCEPT_INLINE void for_each_row(const Body& body) const {
    if (lanes < kLanes<Real>) return body(first, lanes);
    for (std::int64_t at = first, end = first + rows * pitch; at < end; at += pitch) body(at);
  }

  // Hardware does not foresee the rows below, since these are not read in order.
  template <class Stored>
  PERCEPT_INLINE Vec<RealOf<Stored>> read(const Stored* at, auto... count) const {
    __builtin_prefetch(at + rows * pitch, 0, 2);
    return load(at, count...);
  }
  template <class Stored>
  PERCEPT_INLINE void write(Stored* at, Vec<RealOf<Stored>> v, auto... count) const {
    __builtin_prefetch(at + rows * pitch, 1, 2);
    store(at, v, count...);
  }
};

template <class Real>
class Shares {
 public:
  Shares(const dispatch::GroupedMap& map, dispatch::Context& context)
      : map_(map),
        width_(map.channels_last() ? map.channels() : 1),
        row_(std::lcm<std::int64_t>(width_, kLanes<Real>)),
        tile_(row_ * std::clamp(kTileElements / row_, kFewestRows, kMostRows)),
        length_(dispatch::round_up(std::max(kShareElements, kMostRows * row_), tile_)),
        count_(ceil_div(width_ * map.pixels(), length_)),
        tasks_(context, map.images() * map.channels() / width_ * count_,
               std::min(length_, width_ * map.pixels())) {}

  std::int64_t width() const { return width_; }  // a share's channels
  std::int64_t count() const { return count_; }  // of each channel

  // Memory for each worker, with a value for each column.
  template <class T>
  Tasks::PerWorker<T> rows(int count) {
    return tasks_.scratch<T>(count * row_);
  }
  std::int64_t row() const { return row_; }

  // Repeats the values of a share's channels along the row.
  template <class T>
  void spread(T* row) const {
    if (width_ == 1) return void(std::fill_n(row + 1, kLanes<Real> - 1, T{row[0]}));
    for (std::int64_t i = width_; i < row_; ++i) row[i] = row[i - width_];
  }

  // The reverse for the two rows of sums at `columns`.
  TwoSums gathered(const double* columns, std::int64_t channel) const {
    TwoSums sums{};
    for (std::int64_t i = channel; i < row_; i += width_) sums += {columns[i], columns[row_ + i]};
    return sums;
  }

  // Calls body(share, worker).
  template <class Body>
  void for_each(const Body& body) {
    tasks_.run([&](std::int64_t task, int worker) {
      const std::int64_t index = task % count_, plane = task / count_ * width_;
      const std::int64_t begin = plane * map_.pixels() + index * length_;
      body(Share{plane / map_.channels(), plane % map_.channels(), index, begin,
                 std::min(begin + length_, (plane + width_) * map_.pixels())},
           worker);
    });
  }

  // Calls body(stack). What is left after the whole rows comes as stacks of one row.
  template <class Body>
  PERCEPT_INLINE void for_each_stack(const Share& share, const Body& body) const {
    for (std::int64_t at = share.begin, rows = 0; at < share.end; at += rows * row_) {
      rows = std::max<std::int64_t>(std::min(tile_, share.end - at) / row_, 1);
      const std::int64_t columns = std::min(row_, share.end - at);
      for (std::int64_t column = 0; column < columns; column += kLanes<Real>) {
        body(Stack{at + column, rows, row_, column,
                   std::min<std::int64_t>(columns - column, kLanes<Real>)});
      }
    }
  }

 private:
  // The rows that are in use together stay in the L1 cache, and are few enough to sum in float.
  static constexpr std::int64_t kTileElements = 2048, kFewestRows = 8, kMostRows = 64;
  static constexpr std::int64_t kShareElements = 1 << 15;

  const dispatch::GroupedMap& map_;
  std::int64_t width_, row_, tile_, length_, count_;
  Tasks tasks_;
};

// The map from x to z for each column of a share, in three rows.
template <class Real>
class ColumnCoefficients {
 public:
  static constexpr int kRows = 3;

  // `weights` and `biases` are from channel_values.
  ColumnCoefficients(const dispatch::GroupNormInputs& in, const Real* weights, const Real* biases,
                     const Shares<Real>& shares, const Share& share, Real* rows)
      : centres_(rows), scales_(rows + shares.row()), biases_(rows + 2 * shares.row()) {
    for (std::int64_t i = 0; i < shares.width(); ++i) {
      const std::int64_t channel = share.channel + i;
      const dispatch::Standardized<Real> standard(
          in.moments[share.image * in.groups + channel / in.per_group()], in.eps);
      centres_[i] = standard.centre;
      scales_[i] = static_cast<Real>(standard.inverse * weights[channel]);
      biases_[i] = static_cast<Real>(standard.rest * weights[channel] + biases[channel]);
    }
    for (Real* row : {centres_, scales_, biases_}) shares.spread(row);
  }

  PERCEPT_INLINE Coefficients<Real> of(const Stack& stack) const {
    return {load(centres_ + stack.column), load(scales_ + stack.column),
            load(biases_ + stack.column)};
  }

 private:
  Real *centres_, *scales_, *biases_;
};

}  // namespace percept::cpu
