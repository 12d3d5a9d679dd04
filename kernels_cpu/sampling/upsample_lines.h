// Moves part of a tensor [B, N, f, f, H, W], of any layout and type, to and from lines: a line
// holds one (n, i, j) for the pixels of a segment. The arithmetic then has vectors along lines
// alone.
#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <tuple>

#include "dispatch/context.h"
#include "kernels_cpu/sampling/segments.h"
#include "kernels_cpu/storage.h"

namespace percept::cpu {

// Takes the lanes of Count vectors as one list, and moves those at even places to its front.
template <int Times, int Count, class Real>
PERCEPT_INLINE void unshuffle(Vec<Real> (&vectors)[Count]) {
  unroll<Times>([&](auto) {
    Vec<Real> next[Count];
    unroll<Count / 2>([&](auto v) {
      std::tie(next[v], next[v + Count / 2]) =
          detail::unzip<1, kLanes<Real>>(vectors[2 * v], vectors[2 * v + 1]);
    });
    unroll<Count>([&](auto v) { vectors[v] = next[v]; });
  });
}

template <class Real>
class Lines {
 public:
  // One move takes `rows` values of i. Line (i f + j) N + n starts at that multiple of `pitch`.
  Lines(dispatch::Context& context, const dispatch::View<6>& view, int rows, int pitch)
      : view_(view), count_(view.size[1] * rows * view.size[3]) {
    if (!view) return;
    struct Axis {
      std::int64_t stride, size, lines;
    };
    std::array<Axis, 3> axes{{{view.stride[1], view.size[1], 1},
                              {view.stride[2], rows, view.size[3] * view.size[1]},
                              {view.stride[3], view.size[3], view.size[1]}}};
    std::ranges::sort(axes, {}, &Axis::stride);
    Item* next = items_ = context.scratch<Item>(count_);
    *next++ = {0, 0};
    for (const Axis& axis : axes) {
      const std::int64_t inner = next - items_;
      if (run_ == inner && axis.stride == inner) run_ *= axis.size;
      for (const Item* from = items_; next < items_ + inner * axis.size; ++from) {
        *next++ = {from->in_memory + axis.stride, from->in_lines + axis.lines * pitch};
      }
    }
  }

  // Lanes past the segment's end become 0.
  void read(const Segment& segment, int i, Real* lines) const { move<true>(segment, i, lines); }
  void write(const Segment& segment, int i, Real* lines) const { move<false>(segment, i, lines); }

 private:
  static constexpr int kWidth = kLanes<Real>;
  // Lines are too short for the hardware to see them coming.
  static constexpr int kLinesAhead = 4;

  struct Item {
    std::int64_t in_memory, in_lines;
  };

  template <bool Reads>
  void move(const Segment& at, int i, Real* lines) const {
    with_stored<Real>(view_.dtype, [&]<class Stored>(Stored) {
      Stored* first = view_.at<Stored>(at.batch, 0, i, 0, at.y, at.x);
      const std::int64_t zipped = run_ == view_.stride[5] ? run_ : 0;
      int done = at.count / kWidth * kWidth;  // shuffles take whole vectors of pixels
      if (zipped == 2) {
        move_zipped<Reads, 2>(first, done, lines);
      } else if (zipped == 4) {
        move_zipped<Reads, 4>(first, done, lines);
      } else if (zipped == 8) {
        move_zipped<Reads, 8>(first, done, lines);
      } else if (run_ >= kWidth) {
        move_transposed<Reads>(first, done, lines);
      } else {
        done = 0;
      }
      if (done < at.count)
        move_each<Reads>(first + done * view_.stride[5], at.count - done, lines + done);
    });
  }

  template <bool Reads, class Stored>
  void move_each(Stored* first, int count, Real* lines) const {
    const std::int64_t step = view_.stride[5];
    for (std::int64_t item = 0; item < count_; ++item) {
      Stored* memory = first + items_[item].in_memory;
      const Stored* ahead = first + items_[std::min(item + kLinesAhead, count_ - 1)].in_memory;
      Real* line = lines + items_[item].in_lines;
      for (int x = 0; x < count; x += kWidth) {
        __builtin_prefetch(ahead + x * step);
        if constexpr (Reads) {
          store(line + x, load(memory + x * step, count - x, step));
        } else if (step == 1) {
          store(memory + x, load(line + x), count - x);
        } else {
          Stored lanes[kWidth];
          store(lanes, load(line + x));
          for (int k = 0; k < std::min(kWidth, count - x); ++k) memory[(x + k) * step] = lanes[k];
        }
      }
    }
  }

  // Run lines alternate in memory, as the f values of j do in a row of the result. An unshuffle
  // rotates the bits of an element's index, which leads there and, going on, back.
  template <bool Reads, int Run, class Stored>
  void move_zipped(Stored* first, int count, Real* lines) const {
    for (const Item* run = items_; run < items_ + count_; run += Run) {
      for (int x = 0; x < count; x += kWidth) {
        Stored* memory = first + run->in_memory + x * Run;
        Vec<Real> block[Run];
        if constexpr (Reads) {
          unroll<Run>([&](auto v) { block[v] = load(memory + v * kWidth); });
          unshuffle<std::countr_zero(unsigned{Run})>(block);
          unroll<Run>([&](auto v) { store(lines + run[v].in_lines + x, block[v]); });
        } else {
          unroll<Run>([&](auto v) { block[v] = load(lines + run[v].in_lines + x); });
          unshuffle<std::countr_zero(unsigned{kWidth})>(block);
          unroll<Run>([&](auto v) { store(memory + v * kWidth, block[v]); });
        }
      }
    }
  }

  // Each pixel has runs of a vector or more. The last vector of a run overlaps the one before it.
  template <bool Reads, class Stored>
  void move_transposed(Stored* first, int count, Real* lines) const {
    const std::int64_t step = view_.stride[5];
    for (int x = 0; x < count; x += kWidth) {
      for (const Item* run = items_; run < items_ + count_; run += run_) {
        for (std::int64_t done = 0; done < run_; done += kWidth) {
          const Item* items = run + std::min(done, run_ - kWidth);
          Stored* memory = first + items->in_memory + x * step;
          Vec<Real> block[kWidth];
          unroll<kWidth>([&](auto v) {
            if constexpr (Reads) {
              block[v] = load(memory + v * step);
            } else {
              block[v] = load(lines + items[v].in_lines + x);
            }
          });
          transpose(block);
          unroll<kWidth>([&](auto v) {
            if constexpr (Reads) {
              store(lines + items[v].in_lines + x, block[v]);
            } else {
              store(memory + v * step, block[v]);
            }
          });
        }
      }
    }
  }

  dispatch::View<6> view_;
  Item* items_ = nullptr;  // in the order of memory
  std::int64_t count_;
  std::int64_t run_ = 1;  // this many items at a time are consecutive in memory
};

}  // namespace percept::cpu
