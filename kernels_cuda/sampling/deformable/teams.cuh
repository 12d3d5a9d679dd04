// How the forward pass and the slopes go through the queries.
//
// A team of lanes takes one group of one query, with a run of channels in each lane. It goes
// through the points in rounds: each lane locates one, and then all read the corners of each. Four
// neighbouring lanes, a quad, have points of one level.
//
// The corners are 60 times the value, so they must come from the L1 cache. A block therefore keeps
// to the groups in one cache line of each pixel, and takes a stretch of neighbouring queries.
#pragma once

#include <algorithm>

#include "kernels_cuda/sampling/deformable/points.cuh"

namespace percept::cuda::deformable {

inline constexpr int kQuad = 4;

template <class T>
inline constexpr int kRunOf = sizeof(T) == 2 ? 8 : 4;
template <class T>
inline constexpr int kLanesOf = kSlab / kRunOf<T>;

// Half precision and float32 are held to 64 registers, so that 32 warps hide the misses.
inline constexpr int kTeamsThreads = 512;
template <class T>
inline constexpr int kTeamsBlocks = sizeof(T) == 8 ? 1 : 2;

// The grid is [batch, stretch of queries, set of groups].
struct Teams {
  Extent sets, stretches;
  int set_log2;  // of the groups in a set
  int stretch;
  Grid grid;

  template <class T>
  static Teams of(const DeformableInputs& in, const dispatch::Context& context) {
    const std::int64_t batch = in.weights.size[0], queries = in.weights.size[1];
    const std::int64_t groups = in.weights.size[2];
    constexpr std::size_t kLineBytes = 128;
    constexpr int kBlocksPerMultiprocessor = 16;  // so that none is long idle at the end
    int set_log2 = 0;
    while (groups % (2 << set_log2) == 0 &&
           (2 << set_log2) * in.value.size[3] * sizeof(T) <= kLineBytes && set_log2 < 3) {
      ++set_log2;
    }
    const std::int64_t sets = groups >> set_log2;
    const int at_once = kTeamsThreads / kLanesOf<T> >> set_log2;
    const std::int64_t blocks =
        std::int64_t{kBlocksPerMultiprocessor} * device_traits(context).multiprocessors;
    const std::int64_t stretch = dispatch::round_up(
        ceil_div(queries, std::max<std::int64_t>(blocks / (batch * sets), 1)), at_once);
    const std::int64_t stretches = ceil_div(queries, stretch);
    return {sets,
            stretches,
            set_log2,
            static_cast<int>(stretch),
            {batch * stretches * sets, kTeamsThreads}};
  }
};

template <class T>
__device__ __forceinline__ int lane_in_team() {
  return threadIdx.x % kLanesOf<T>;
}

// What a lane knows of its point of a round.
template <class T>
struct Round {
  int point;
  bool exists;  // or else it lies outside, with a weight of 0
  DeformableLevel level;
  Cell<RealOf<T>> cell;
  RealOf<T> weight;
  unsigned pixel;  // of its first corner

  int widths[kLanesOf<T> / kQuad];  // of each quad's level
  int lanes;                        // in the quads that have any point
  unsigned last_pixel;

  template <class Value>
  __device__ __forceinline__ static Value of_lane(int lane, Value own) {
    return __shfl_sync(kAllLanes, own, lane, kLanesOf<T>);
  }

  // A corner outside gets some other pixel: a load without a condition takes half the instructions.
  template <bool Vectors>
  __device__ __forceinline__ void load_corners(int lane, const Run<T, kRunOf<T>, Vectors>& value,
                                               Vector<T, kRunOf<T>> (&corners)[kCorners]) const {
    const unsigned first = of_lane(lane, pixel);
#pragma unroll
    for (int c = 0; c < kCorners; ++c) {
      corners[c] = value.load(min(first + (c / 2 * widths[lane / kQuad] + c % 2), last_pixel));
    }
  }
};

// One group of one query.
template <class T, bool Vectors>
class Item {
 public:
  using Real = RealOf<T>;
  const int batch, query, group;
  const bool exists;  // or else it repeats another, so that the warp stays whole

  __device__ __forceinline__ Item(const DeformableInputs& in, const Levels& levels, int batch,
                                  int query, int group, bool exists)
      : batch(batch),
        query(query),
        group(group),
        exists(exists),
        in_(in),
        levels_(levels),
        points_(in, batch, query, group) {
    if (!in.softmax) return;
    const int count = static_cast<int>(in.weights.size[3]);
    largest_ = -INFINITY;
    for (int i = lane_in_team<T>(); i < count; i += kLanesOf<T>) {
      largest_ = std::fmax(largest_, points_.weight(i));
    }
#pragma unroll
    for (int other = 1; other < kLanesOf<T>; other *= 2) {
      largest_ = std::fmax(largest_, __shfl_xor_sync(kAllLanes, largest_, other));
    }
    Real total = 0;
    for (int i = lane_in_team<T>(); i < count; i += kLanesOf<T>) {
      total += std::exp(points_.weight(i) - largest_);
    }
    per_total_ = 1 / sum_lanes<kLanesOf<T>>(total);
  }

  __device__ __forceinline__ Real weight(int point) const {
    return normalised(points_.weight(point));
  }

  template <class Body>
  __device__ __forceinline__ void for_each_round(const Body& body) const {
    const int own = lane_in_team<T>(), count = static_cast<int>(in_.weights.size[3]);
    int l = 0, first = 0;

    // Gives the next round's points to the quads, and starts to load them.
    int point, level, widths[kLanesOf<T> / kQuad], lanes;
    bool exists;
    const auto advance = [&] {
      lanes = 0;
#pragma unroll
      for (int quad = 0; quad < kLanesOf<T> / kQuad; ++quad) {
        if (first < count) {
          while (first >= in_.levels.first_point[l + 1]) ++l;
          lanes += kQuad;
        }
        const int end = min(first + kQuad, in_.levels.first_point[l + 1]);
        if (quad == 0 || own >= kQuad) point = first + own % kQuad, level = l, exists = point < end;
        widths[quad] = levels_.of[l].width;
        first = end;
      }
      return points_.load(min(point, count - 1));
    };

    for (auto next = advance(); lanes > 0;) {
      Round<T> round{point, exists, levels_.of[level]};
      memcpy(round.widths, widths, sizeof widths);
      round.lanes = lanes, round.last_pixel = static_cast<unsigned>(in_.value.size[1]) - 1;
      const auto [x, y, weight] = points_.get(in_, next);
      if (first < count) {
        next = advance();
      } else {
        lanes = 0;
      }
      round.cell =
          round.level.cell(round.exists ? x + levels_.nan_unless_valid : -1, round.exists ? y : -1);
      round.weight = round.exists ? normalised(weight) : 0;
      round.pixel = round.level.start +
                    static_cast<unsigned>(round.cell.y.first) * round.level.width +
                    round.cell.x.first;
      body(round);
    }
  }

 private:
  __device__ __forceinline__ Real normalised(Real weight) const {
    return in_.softmax ? std::exp(weight - largest_) * per_total_ : weight;
  }

  const DeformableInputs& in_;
  const Levels& levels_;
  Points<T, Vectors> points_;
  Real largest_ = 0, per_total_ = 1;
};

// By the whole block.
template <class T, bool Vectors, class Body>
__device__ __forceinline__ void for_each_item(const DeformableInputs& in, const Teams& teams,
                                              const Body& body) {
  __shared__ Levels levels;
  if (threadIdx.x == 0) levels.read(in);
  __syncthreads();

  // The last queries come first: those of coarse levels share the fewest pixels, and take longest.
  unsigned batch = blockIdx.x;
  const int set = teams.sets.peel(batch);
  const int first = (teams.stretches - 1 - teams.stretches.peel(batch)) * teams.stretch;
  const int end = min(first + teams.stretch, static_cast<int>(in.weights.size[1]));
  const int team = threadIdx.x / kLanesOf<T>;
  const int group = (set << teams.set_log2) + (team & ((1 << teams.set_log2) - 1));
  const int step = kTeamsThreads / kLanesOf<T> >> teams.set_log2;
  for (int place = first + (team >> teams.set_log2); __any_sync(kAllLanes, place < end);
       place += step) {
    int query = min(place, end - 1);
    if (in.weights.size[1] == in.value.size[1])
      query = levels.query_in_bands(query, in.levels.count);
    body(Item<T, Vectors>(in, levels, batch, query, group, place < end));
  }
}

}  // namespace percept::cuda::deformable
