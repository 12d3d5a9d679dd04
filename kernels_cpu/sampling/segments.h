// Cuts the rows of a batch of images into segments, one for each task.
#pragma once

#include <algorithm>
#include <cstdint>

#include "dispatch/arithmetic.h"
#include "dispatch/view.h"

namespace percept::cpu {

struct Segment {
  std::int64_t batch;
  int y, x, count;
};

class Segments {
 public:
  // Of about equal length, in whole vectors, and of `most` pixels at most if a vector allows.
  Segments(const dispatch::View<4>& map, std::int64_t most, int lanes)
      : height_(map.size[2]), width_(map.size[3]) {
    const std::int64_t vectors = dispatch::ceil_div(width_, lanes);
    const std::int64_t pieces =
        dispatch::ceil_div(vectors, std::max<std::int64_t>(most / lanes, 1));
    length_ = static_cast<int>(dispatch::ceil_div(vectors, pieces) * lanes);
    across_ = dispatch::ceil_div(width_, length_);
    count_ = map.size[0] * height_ * across_;
  }

  std::int64_t count() const { return count_; }
  int length() const { return length_; }

  Segment operator[](std::int64_t task) const {
    const std::int64_t row = task / across_, x = task % across_ * length_;
    return {row / height_, static_cast<int>(row % height_), static_cast<int>(x),
            static_cast<int>(std::min<std::int64_t>(length_, width_ - x))};
  }

 private:
  std::int64_t height_, width_, across_, count_;
  int length_;
};

}  // namespace percept::cpu
