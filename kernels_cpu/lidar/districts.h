// Where suppression looks for the boxes around one: a k-d tree, whose leaves are districts.
//
// It is split at the medians of the centres, so a far box crowds no district. A node knows the
// rectangle that its kept boxes cover, so a huge box sends the others to one more district alone.
#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <span>

#include "dispatch/arithmetic.h"
#include "dispatch/context.h"
#include "kernels_common/lidar/boxes.h"

namespace percept::cpu {

class Districts {
  using Box = dispatch::Box<double>;

 public:
  Districts(std::span<const Box> boxes, dispatch::Context& context)
      : count_(static_cast<int>(std::bit_ceil(dispatch::ceil_div(boxes.size(), kBoxes)))),
        nodes_(context.scratch<Node>(2 * count_)) {
    std::fill_n(nodes_, 2 * count_, Node{});
    Centre* sample = context.scratch<Centre>(dispatch::ceil_div(std::ssize(boxes), kOneIn));
    std::size_t size = 0;
    for (std::size_t i = 0; i < boxes.size(); i += kOneIn) {
      if (std::isfinite(boxes[i].x + boxes[i].y)) sample[size++] = {boxes[i].x, boxes[i].y};
    }
    split(1, {sample, size});
  }

  int count() const { return count_; }

  int of(const Box& box) const {
    const Centre centre{box.x, box.y};
    int node = 1;
    while (node < count_) node = 2 * node + (centre[nodes_[node].axis] > nodes_[node].median);
    return node - count_;
  }

  // From here on, the boxes near this one find its district.
  void keep(const Box& box, int district) const {
    const Rectangle own = Rectangle::around(box);
    for (int node = count_ + district; node > 0; node /= 2) nodes_[node].covered.include(own);
  }

  // Whether found(district) for any that could have kept a box near this one. Its own, `home`,
  // comes first, and then what branches off the way to the root.
  template <class Found>
  bool any_around(const Box& box, int home, const Found& found) const {
    if (found(home)) return true;
    const Rectangle own = Rectangle::around(box);
    int waiting[2 * kMostLevels], count = 0;
    const auto offer = [&](int node) {
      waiting[count] = node;
      count += nodes_[node].covered.meets(own);
    };
    for (int node = count_ + home; node > 1; node /= 2) offer(node ^ 1);
    while (count > 0) {
      const int node = waiting[--count];
      if (node < count_) {
        offer(2 * node), offer(2 * node + 1);
      } else if (found(node - count_)) {
        return true;
      }
    }
    return false;
  }

 private:
  static constexpr int kBoxes = 512;  // before suppression, which leaves a few vectors of them
  static constexpr int kOneIn = 16;   // has a say in the medians
  static constexpr int kMostLevels = std::bit_width(unsigned{dispatch::kMaxBoxes / kBoxes});

  using Centre = std::array<double, 2>;

  // NaN is in none.
  struct Rectangle {
    Centre low{HUGE_VAL, HUGE_VAL}, high{-HUGE_VAL, -HUGE_VAL};

    static Rectangle around(const Box& box) {
      const double reach = box.reach * (1 + 1e-9);  // for the rounding in is_near
      return {{box.x - reach, box.y - reach}, {box.x + reach, box.y + reach}};
    }
    void include(const Rectangle& other) {
      for (int i = 0; i < 2; ++i)
        low[i] = std::min(low[i], other.low[i]), high[i] = std::max(high[i], other.high[i]);
    }
    bool meets(const Rectangle& other) const {  // without branches, which would be mispredicted
      return (int{low[0] <= other.high[0]} & int{other.low[0] <= high[0]} &
              int{low[1] <= other.high[1]} & int{other.low[1] <= high[1]}) != 0;
    }
  };

  // The root is 1, and the children of n are 2n and 2n + 1.
  struct Node {
    Rectangle covered;
    double median = 0;
    int axis = 0;
  };

  void split(int node, std::span<Centre> sample) const {
    if (node >= count_ || sample.empty()) return;
    Rectangle all;
    for (const Centre& centre : sample) all.include({centre, centre});
    const int axis = all.high[1] - all.low[1] > all.high[0] - all.low[0];
    const auto middle = sample.begin() + std::ssize(sample) / 2;
    std::ranges::nth_element(sample, middle, {}, [&](const Centre& at) { return at[axis]; });
    nodes_[node].axis = axis, nodes_[node].median = (*middle)[axis];
    split(2 * node, {sample.begin(), middle}), split(2 * node + 1, {middle, sample.end()});
  }

  int count_;
  Node* nodes_;
};

}  // namespace percept::cpu
