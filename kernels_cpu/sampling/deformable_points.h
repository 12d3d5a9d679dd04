// From the locations and weights of deformable attention to the addresses and factors of corners.
//
// A row is one group of one query, and a block has a row for each lane. Its inputs are transposed,
// so that a vector holds the same point of every row: a level's size is then one number, and the
// softmax needs no sum across lanes.
#pragma once

#include "kernels_common/sampling/deformable.h"
#include "kernels_cpu/exponential.h"
#include "kernels_cpu/storage.h"
#include "kernels_cpu/tasks.h"

namespace percept::cpu {

using dispatch::kCorners;
using Address = std::uintptr_t;

// A load of a few elements is far slower than that of a vector, so it reads on within the tensor.
class Extent {
 public:
  explicit Extent(const dispatch::View<4>& view) {
    std::int64_t last = 0;
    for (int dim = 0; dim < 4; ++dim) last += (view.size[dim] - 1) * view.stride[dim];
    end_ = reinterpret_cast<Address>(view.data) + (last + 1) * element_size(view.dtype);
  }

  // The lanes from `count` on hold anything.
  template <class Stored>
  PERCEPT_INLINE Vec<RealOf<Stored>> load_at_least(const Stored* source, std::int64_t count) const {
    const Address left = end_ - reinterpret_cast<Address>(source);
    if (left >= kLanes<RealOf<Stored>> * sizeof(Stored)) [[likely]] {
      return load(source);
    }
    return load_last(source, count);
  }

 private:
  template <class Stored>
  [[gnu::noinline]] static Vec<RealOf<Stored>> load_last(const Stored* source, std::int64_t count) {
    return load(source, count);
  }

  Address end_;
};

// [B, Q, G, P, 2] as [B, Q, G, 2 P].
inline dispatch::View<4> coordinates(const dispatch::View<5>& pairs) {
  return {pairs.data,
          pairs.dtype,
          {pairs.size[0], pairs.size[1], pairs.size[2], 2 * pairs.size[3]},
          {pairs.stride[0], pairs.stride[1], pairs.stride[2], 1}};
}

// Cuts the channels into slabs that fit in registers, and calls body(first, vectors) for each. No
// vectors stand for a last one that is not whole.
template <class Real, class Body>
PERCEPT_INLINE void for_each_slab(std::int64_t channels, const Body& body) {
  std::int64_t first = 0;
  unroll<3>([&](auto halvings) {
    constexpr int kVectors = 4 >> halvings;
    for (; first + kVectors * kLanes<Real> <= channels; first += kVectors * kLanes<Real>)
      body(first, std::integral_constant<int, kVectors>{});
  });
  if (first < channels) body(first, std::integral_constant<int, 0>{});
}

template <class Real>
class PointBlock {
 public:
  static constexpr int kRows = kLanes<Real>;
  using V = Vec<Real>;

  struct Row {
    std::int64_t batch, query, group;

    template <class T>
    T* in(const dispatch::View<4>& view) const {
      return view.template at<T>(batch, query, group);
    }
  };

  // Each worker's memory for its block.
  struct Scratch {
    Scratch(Tasks& tasks, std::int64_t points)
        : pairs(tasks.scratch<Real>((2 * points + kRows) * kRows)),
          weights(tasks.scratch<Real>((points + kRows) * kRows)),
          factors(tasks.scratch<Real>(points * kCorners * kRows)),
          corners(tasks.scratch<Address>(points * kCorners * kRows)) {}

    Tasks::PerWorker<Real> pairs, weights, factors;
    Tasks::PerWorker<Address> corners;
  };

  PointBlock(const dispatch::DeformableInputs& inputs, const Scratch& scratch, int worker)
      : in(inputs),
        points(static_cast<int>(in.weights.size[3])),
        pairs(scratch.pairs[worker]),
        weights(scratch.weights[worker]),
        factors(scratch.factors[worker]),
        corners(scratch.corners[worker]) {}

  // Up to kRows of the `count` rows from `first` on, in the result's order. `step` is 1, or G for
  // the queries of one group. The spare lanes repeat the last row.
  void take(std::int64_t first, std::int64_t count, std::int64_t step) {
    const std::int64_t queries = in.weights.size[1], groups = in.weights.size[2];
    size = static_cast<int>(std::min<std::int64_t>(count, kRows));
    Row row{first / groups / queries, first / groups % queries, first % groups};
#pragma GCC unroll 1
    for (int i = 0; i < kRows; ++i) {
      rows[i] = row;
      if (i + 1 >= size || (row.group += step) < groups) continue;
      row.group -= groups;
      if (++row.query == queries) row.query = 0, ++row.batch;
    }
  }

  // Reads the points of the levels from `begin` to `end`.
  void read(int begin, int end) {
    const int first = in.levels.first_point[begin], last = in.levels.first_point[end];
    read_columns(coordinates(in.locations), 2 * first, 2 * last, pairs);
    read_columns(in.weights, in.softmax ? 0 : first, in.softmax ? points : last, weights);
    if (in.softmax) normalise();
  }

  // Finds the corners of a level's points. Each row has pixels that lie `pitch` bytes apart from
  // its origin on, and those outside the level are all at `outside`.
  void locate(int index, const Address (&origins)[kRows], std::int64_t pitch, Address outside) {
    const dispatch::DeformableLevel level = in.levels.known[index];
    for (int p = in.levels.first_point[index]; p < in.levels.first_point[index + 1]; ++p) {
      const V x = load(pair(p, 0)), y = load(pair(p, 1)), weight = load(weights + p * kRows);
      const auto is_nan = isnan(x) | isnan(y);
      Real columns[kRows], lines[kRows];
      const V right = select(is_nan, V(NAN), split(select(is_nan, V(-1), x), level.width, columns));
      const V down = select(is_nan, V(NAN), split(select(is_nan, V(-1), y), level.height, lines));
      store(pair(p, 0), right), store(pair(p, 1), down);
      unroll<kCorners>([&](auto k) {
        store(factors + corner(p, k),
              weight * (k / 2 != 0 ? down : 1 - down) * (k % 2 != 0 ? right : 1 - right));
      });
      find_corners(level, columns, lines, origins, pitch, outside, corners + corner(p, 0));
    }
  }

  // The same for all levels of the value itself. `zeros` has its channels, and a vector more.
  void locate_in_value(const void* zeros) {
    const dispatch::View<4>& value = in.value;
    const std::int64_t bytes = element_size(value.dtype);
    Address origins[kRows];
#pragma GCC unroll 1
    for (int i = 0; i < kRows; ++i) {
      origins[i] = reinterpret_cast<Address>(value.data) +
                   (rows[i].batch * value.stride[0] + rows[i].group * value.stride[2]) * bytes;
    }
    read(0, in.levels.count);
    for (int level = 0; level < in.levels.count; ++level)
      locate(level, origins, value.stride[1] * bytes, reinterpret_cast<Address>(zeros));
  }

  Real* pair(int point, int axis) const { return pairs + (2 * point + axis) * kRows; }
  static int corner(int point, int k) { return (point * kCorners + k) * kRows; }

  template <class T>
  T* pixel(int index) const {
    // NOLINTNEXTLINE(performance-no-int-to-ptr): addresses are computed in vectors
    return reinterpret_cast<T*>(corners[index]);
  }

  const dispatch::DeformableInputs& in;
  const int points;
  int size = 0;
  Row rows[kRows];

  // Each has the rows innermost.
  Real* const pairs;    // [P, 2]: the locations, and once they are located their fractions
  Real* const weights;  // [P], after any softmax
  Real* const factors;  // [P, 4]
  Address* const corners;

 private:
  [[gnu::noinline]] void read_columns(const dispatch::View<4>& view, int begin, int end,
                                      Real* columns) const {
    const Extent extent(view);
    with_stored<Real>(view.dtype, [&]<class Stored>(Stored) {
      const Stored* sources[kRows];
#pragma GCC unroll 1
      for (int i = 0; i < kRows; ++i) sources[i] = rows[i].template in<const Stored>(view);
      for (int c = begin; c < end; c += kRows) {
        V square[kRows];
#pragma GCC unroll 1
        for (int i = 0; i < kRows; ++i) square[i] = extent.load_at_least(sources[i] + c, end - c);
        transpose(square);
        unroll<kRows>([&](auto i) { store(columns + (c + i) * kRows, square[i]); });
      }
    });
  }

  void normalise() {
    Real* const end = weights + points * kRows;
    V most = load(weights), total(0);
    for (const Real* w = weights; w < end; w += kRows) most = max(most, load(w));
    for (Real* w = weights; w < end; w += kRows) {
      const V power = exp_of_negative(load(w) - most);
      store(w, power), total += power;
    }
    const V share = 1 / total;
    for (Real* w = weights; w < end; w += kRows) store(w, load(w) * share);
  }

  // As DeformableLevel::cell. Not every tier can fuse, but products of 12 bits each are exact.
  PERCEPT_INLINE static V split(V location, int size, Real* firsts) {
    location = min(max(location, V(-1)), V(2));
    const V spread = location * 4097, high = spread - (spread - location), low = location - high;
    const auto few = static_cast<Real>(size % 4096), many = static_cast<Real>(size) - few;
    const V whole = floor(location * static_cast<Real>(size) - Real(0.5));
    const V beyond = high * many - (whole + Real(0.5)) + high * few + low * many + low * few;
    const V carry = floor(beyond);
    store(firsts, whole + carry);
    return beyond - carry;
  }

  // Without branches, so that the compiler makes vectors of it.
  PERCEPT_INLINE static void find_corners(dispatch::DeformableLevel level, const Real* columns,
                                          const Real* lines, const Address* origins,
                                          std::int64_t pitch, Address outside,
                                          Address* __restrict found) {
    const unsigned height = level.height, width = level.width;
#pragma GCC unroll 1
    for (int i = 0; i < kRows; ++i) {
      const unsigned x = static_cast<int>(columns[i]), y = static_cast<int>(lines[i]);
      const auto first = static_cast<Address>(static_cast<int>(level.start + y * width + x));
      const Address distance = origins[i] - outside + first * pitch;
      unroll<kCorners>([&](auto k) {
        const int is_inside = int{y + k / 2 < height} & int{x + k % 2 < width};
        const Address step = (Address{k / 2 * width} + k % 2) * pitch;
        found[k * kRows + i] = outside + ((distance + step) & static_cast<Address>(-is_inside));
      });
    }
  }
};

template <class Real>
class BlockTasks : public Tasks {
 public:
  BlockTasks(const dispatch::DeformableInputs& in, dispatch::Context& context)
      : Tasks(context, dispatch::ceil_div(row_count(in), kRows),
              kRows * kCorners * in.weights.size[3] * (in.value.size[3] + kRows)),
        in_(in),
        scratch_(*this, in.weights.size[3]),
        zeros_(context.scratch<Real>(in.value.size[3] + kRows)) {
    std::fill_n(zeros_, in.value.size[3] + kRows, 0);
  }

  // Calls body(block, worker) for the blocks of all rows, each located in the value.
  template <class Body>
  void run(const Body& body) {
    Tasks::run([&](std::int64_t task, int worker) {
      PointBlock<Real> block(in_, scratch_, worker);
      block.take(task * kRows, row_count(in_) - task * kRows, 1);
      block.locate_in_value(zeros_);
      body(block, worker);
    });
  }

 private:
  static constexpr int kRows = PointBlock<Real>::kRows;

  static std::int64_t row_count(const dispatch::DeformableInputs& in) {
    return in.weights.size[0] * in.weights.size[1] * in.weights.size[2];
  }

  const dispatch::DeformableInputs& in_;
  typename PointBlock<Real>::Scratch scratch_;
  Real* zeros_;
};

}  // namespace percept::cpu
