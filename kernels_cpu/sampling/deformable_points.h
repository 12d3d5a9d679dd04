// From the locations and weights of deformable attention to the addresses and factors of corners.
//
// A row is one group of one query, and a head one group of one image. A block has a row for each
// lane. Its inputs are transposed, so that a vector holds the same point of every row: a level's
// size is then one number, and the softmax needs no sum across lanes.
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

inline const char* address_of(const dispatch::View<4>& view, std::int64_t batch, std::int64_t index,
                              std::int64_t group) {
  return static_cast<const char*>(view.data) +
         (batch * view.stride[0] + index * view.stride[1] + group * view.stride[2]) *
             element_size(view.dtype);
}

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

  // The queries of a head from `query` on.
  void take_queries(std::int64_t head, std::int64_t query) {
    const std::int64_t queries = in.weights.size[1], groups = in.weights.size[2];
    take((head / groups * queries + query) * groups + head % groups, queries - query, groups);
    prefetch(coordinates(in.locations)), prefetch(in.weights);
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

  // The next block of a head's rows, which lie too far apart to be foreseen.
  // GCC drops a call that only prefetches, unless it is inlined.
  PERCEPT_INLINE void prefetch(const dispatch::View<4>& view) const {
    const std::int64_t length = view.size[3] * element_size(view.dtype);
    const std::int64_t next = rows[0].query + kRows, end = std::min(next + kRows, view.size[1]);
    for (std::int64_t query = next; query < end; ++query) {
      const char* first = address_of(view, rows[0].batch, query, rows[0].group);
      for (std::int64_t at = 0; at < length; at += kCacheLine) __builtin_prefetch(first + at);
    }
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

// The blocks of all rows, each located in the value.
//
// One group's pixels lie G D apart, so they fall into few of the caches' sets and onto many pages.
// Where a worker reads each of them often, as in an encoder, it takes the rows head by head, and
// first packs that head's pixels.
template <class Real>
class BlockTasks {
 public:
  BlockTasks(const dispatch::DeformableInputs& in, dispatch::Context& context)
      : in_(in),
        queries_(in.weights.size[1]),
        groups_(in.weights.size[2]),
        heads_(in.weights.size[0] * groups_),
        pixel_bytes_(in.value.size[3] * element_size(in.value.dtype)),
        packs_(is_worth_packing(context.thread_count())),
        tasks_(context, packs_ ? heads_ * blocks_of(queries_) : blocks_of(heads_ * queries_),
               kRows * kCorners * in.weights.size[3] * (in.value.size[3] + kRows)),
        scratch_(tasks_, in.weights.size[3]),
        zeros_(context.scratch<Real>(in.value.size[3] + kRows)),
        packed_(
            tasks_.scratch<char>(packs_ ? in.value.size[1] * pixel_bytes_ + sizeof(Vec<Real>) : 1)),
        packed_head_(tasks_.scratch<std::int64_t>(1)) {
    std::fill_n(zeros_, in.value.size[3] + kRows, 0);
    for (int worker = 0; worker < tasks_.workers(); ++worker) *packed_head_[worker] = -1;
  }

  Tasks::PerWorker<Real> scratch(std::int64_t count) { return tasks_.scratch<Real>(count); }
  bool goes_by_heads() const { return packs_; }

  // Calls body(block, worker) for each.
  template <class Body>
  void run(const Body& body) {
    tasks_.run([&](std::int64_t task, int worker) {
      PointBlock<Real> block(in_, scratch_, worker);
      prepare(block, task, worker);
      body(block, worker);
    });
  }

 private:
  static constexpr int kRows = PointBlock<Real>::kRows;
  static constexpr int kReadsPerPacking = 32;  // of a pixel; an encoder has 64, and a decoder 3

  static std::int64_t blocks_of(std::int64_t rows) { return dispatch::ceil_div(rows, kRows); }

  bool is_worth_packing(int threads) const {
    const std::int64_t sharers = dispatch::ceil_div(std::int64_t{threads}, heads_);
    return in_.value.stride[1] > in_.value.size[3] && queries_ >= kRows &&
           queries_ / sharers * in_.weights.size[3] * kCorners >=
               kReadsPerPacking * in_.value.size[1];
  }

  [[gnu::noinline]] void prepare(PointBlock<Real>& block, std::int64_t task, int worker) const {
    Address origins[kRows];
    if (packs_) {
      const std::int64_t head = task / blocks_of(queries_),
                         query = task % blocks_of(queries_) * kRows;
      block.take_queries(head, query);
      std::ranges::fill(origins, reinterpret_cast<Address>(packed(head, worker)));
    } else {
      block.take(task * kRows, heads_ * queries_ - task * kRows, 1);
      std::ranges::transform(block.rows, origins, [&](const auto& row) {
        return reinterpret_cast<Address>(address_of(in_.value, row.batch, 0, row.group));
      });
    }
    const std::int64_t pitch =
        packs_ ? pixel_bytes_ : in_.value.stride[1] * element_size(in_.value.dtype);
    block.read(0, in_.levels.count);
    for (int level = 0; level < in_.levels.count; ++level)
      block.locate(level, origins, pitch, reinterpret_cast<Address>(zeros_));
  }

  // A vector of zeros follows the last pixel.
  const char* packed(std::int64_t head, int worker) const {
    char* target = packed_[worker];
    if (std::exchange(*packed_head_[worker], head) == head) return target;
    for (std::int64_t pixel = 0; pixel < in_.value.size[1]; ++pixel, target += pixel_bytes_)
      std::copy_n(address_of(in_.value, head / groups_, pixel, head % groups_), pixel_bytes_,
                  target);
    std::fill_n(target, sizeof(Vec<Real>), 0);
    return packed_[worker];
  }

  const dispatch::DeformableInputs& in_;
  const std::int64_t queries_, groups_, heads_, pixel_bytes_;
  const bool packs_;
  Tasks tasks_;
  typename PointBlock<Real>::Scratch scratch_;
  Real* zeros_;  // for the corners outside, and a vector more
  Tasks::PerWorker<char> packed_;
  Tasks::PerWorker<std::int64_t> packed_head_;
};

}  // namespace percept::cpu
