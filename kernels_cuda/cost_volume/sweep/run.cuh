// How the CUDA sweep cuts up a call.
//
// A warp takes a run of 32 consecutive pixels, and needs no other warp. Each lane places one
// pixel's centre. Then each team of eight lanes goes through eight of the pixels, a lane with one
// piece of the channels, so that a team reads a point as one cache line.
#pragma once

#include <algorithm>
#include <stdexcept>

#include "dispatch/stubs/cost_volume/sweep.h"
#include "kernels_cuda/cost_volume/lookup/inputs.cuh"
#include "kernels_cuda/cost_volume/quads.cuh"

namespace percept::cuda {

inline constexpr int kSweepWarps = 8, kSweepThreads = kSweepWarps * kWarp;
inline constexpr int kTeam = 8, kTeams = kWarp / kTeam;

struct SweepPlan : PackedInputs {
  std::int64_t pixels;  // of an image
  Extent width, runs;
  int groups;
  int piece;      // the most channels of one group that a lane loads at once
  Extent pieces;  // of a group
  bool whole_quads;

  SweepPlan(const dispatch::LookupInputs& in, const dispatch::View<7>& result_or_gradient,
            int most_channels, dispatch::Context& context)
      : PackedInputs(in, result_or_gradient, context),
        pixels(in.f1.size[2] * in.f1.size[3]),
        width(f1.width),
        runs(dispatch::ceil_div(pixels, kWarp)),
        groups(static_cast<int>(volume.size[2])),
        piece(std::min(most_channels, kVectorBytes / element_size(volume.dtype))),
        whole_quads(have_whole_quads(dispatch::View<1>{volume.data, volume.dtype, {pixels}, {1}})) {
    const std::int64_t per_group = in.f1.size[1] / groups;
    while (groups > 1 && per_group % piece != 0) piece /= 2;  // a lone group may take the padding
    pieces = dispatch::ceil_div(per_group, piece);
  }

  // With that many warps for each run of each edge.
  template <class Real>
  Grid grid(std::int64_t warps_per_run) const;

  // Calls body(std::integral_constant<int, piece>).
  template <class T, int Most, class Body>
  void with_piece(const Body& body) const {
    if constexpr (Most > 1) {
      if (piece < Most) return with_piece<T, Most / 2>(body);
    }
    if constexpr (Most <= kPerVector<T>) body(std::integral_constant<int, Most>{});
  }
};

// The four points around a centre.
template <class Real>
struct Corners {
  int4 points;  // the even row, the odd row, the even column and the odd column; -1 if outside
  Vector<Real, 4> weights;  // of the same

  __device__ __forceinline__ int row(int corner) const { return corner < 2 ? points.x : points.y; }
  __device__ __forceinline__ int column(int corner) const {
    return corner % 2 == 0 ? points.z : points.w;
  }
  __device__ __forceinline__ Real weight(int corner) const {
    return weights[corner / 2] * weights[2 + corner % 2];
  }
  __device__ __forceinline__ bool exists(int corner) const {
    return (row(corner) | column(corner)) >= 0;
  }

  // `map` starts at the lane's piece of the right image.
  template <class T, int Piece>
  __device__ __forceinline__ Vector<T, Piece> load(const PixelMap& map, int corner) const {
    return load_vector<T, Piece>(map.at(0, row(corner), column(corner)), exists(corner));
  }
};

// In shared memory, for each warp: [step][team], so that the teams read different banks.
template <class Real>
struct RunMemory {
  int4 points[kTeam][kTeams];
  Vector<Real, 4> weights[kTeam][kTeams];
  const char* features[kTeam][kTeams];
};

template <class Real>
Grid SweepPlan::grid(std::int64_t warps_per_run) const {
  const std::int64_t warps = position.size[0] * runs * warps_per_run;
  if (warps > INT_MAX)
    throw std::length_error("the tensors need more than 2^31 warps; split the batch");
  return {dispatch::ceil_div(warps, kSweepWarps), kSweepThreads,
          kSweepWarps * sizeof(RunMemory<Real>)};
}

__device__ __forceinline__ unsigned warp_in_grid() {
  return blockIdx.x * kSweepWarps + warp_in_block();
}

// A team has `Together` neighbouring pixels at a time: 4 or 8.
template <class T, int Together>
class Run {
 public:
  using Real = RealOf<T>;

  const int member = threadIdx.x % kTeam, team = threadIdx.x % kWarp / kTeam;
  Centre own;  // this lane's to place
  dispatch::Edge images;

  // `index` counts the runs of all edges.
  __device__ __forceinline__ Run(const SweepPlan& plan, unsigned index)
      : plan_(plan),
        memory_(reinterpret_cast<RunMemory<Real>*>(shared_memory())[threadIdx.x / kWarp]),
        first_(plan.runs.peel(index) * unsigned{kWarp}),
        count_(static_cast<int>(min(plan.pixels - first_, std::int64_t{kWarp}))) {
    unsigned y = first_ + min(lane(), count_ - 1);
    own.x = plan.width.peel(y), own.y = static_cast<int>(y), own.edge = static_cast<int>(index);
    images = exists() ? plan.edges[own.edge] : dispatch::Edge{-1, -1};
    own_entry(memory_.features) = plan.f1.at(static_cast<int>(images.query), own.y, own.x);
  }

  __device__ __forceinline__ bool exists() const { return own.edge < plan_.position.size[0]; }
  __device__ __forceinline__ bool has_own_pixel() const { return lane() < count_; }

  // By the whole warp. Returns the lane's own rises (dispatch::Between), as (x, y).
  __device__ __forceinline__ Vector<Real, 2> place(int centre, int level) {
    own.index = centre;
    const auto at =
        has_own_pixel() ? plan_.place<Real>(own, level) : dispatch::Placement<Real>::nowhere();
    const PixelMap& map = plan_.levels[level];
    const auto y = dispatch::Between<Real>::of(at.y, at.fy, map.height, plan_.window.border);
    const auto x = dispatch::Between<Real>::of(at.x, at.fx, map.width, plan_.window.border);
    __syncwarp();
    own_entry(memory_.points) = make_int4(y.points[0], y.points[1], x.points[0], x.points[1]);
    own_entry(memory_.weights) = {{y.weights[0], y.weights[1], x.weights[0], x.weights[1]}};
    __syncwarp();
    return {{x.rise, y.rise}};
  }

  // The rest is about the team's pixel of that step.
  __device__ __forceinline__ int pixel(int step) const {
    return (step / Together * kTeams + team) * Together + step % Together;
  }
  __device__ __forceinline__ bool has_pixel(int step) const { return pixel(step) < count_; }
  __device__ __forceinline__ std::int64_t in_f1(int step) const {
    return images.query * plan_.pixels + first_ + pixel(step);
  }
  __device__ __forceinline__ Corners<Real> corners(int step) const {
    return {memory_.points[step][team], memory_.weights[step][team]};
  }
  template <int Piece>
  __device__ __forceinline__ Vector<T, Piece> features(int step, int channel) const {
    return load_vector<T, Piece>(as_global(memory_.features[step][team]) + channel * sizeof(T));
  }

  // The edge's image of a level, from that channel on.
  __device__ __forceinline__ PixelMap map(int level, int channel) const {
    PixelMap map = plan_.levels[level];
    map.data = map.at(static_cast<int>(images.map), 0, 0) + channel * sizeof(T);
    return map;
  }

  // The team's values of the result or of its gradient.
  __device__ __forceinline__ void store(int level, int group, int centre, Real scale,
                                        const Real (&values)[kTeam]) const {
#pragma unroll
    for (int step = 0; step < kTeam; step += kQuad) {
      if (!has_pixel(step)) break;
      const Real* four = values + step;
      const Quad<T> quad = scaled<T>(scale, {four[0], four[1], four[2], four[3]});
      T* out = in_volume(level, group, centre, step);
      if constexpr (sizeof quad <= kVectorBytes) {
        if (plan_.whole_quads) {
          store_global(out, quad);
          continue;
        }
      }
      store_quad<false>(out, pixel(step), count_, quad);
    }
  }

  __device__ __forceinline__ void load(int level, int group, int centre,
                                       Real (&values)[kTeam]) const {
#pragma unroll
    for (int step = 0; step < kTeam; step += kQuad) {
      const T* grad = in_volume(level, group, centre, step);
      const Quad<T> quad = plan_.whole_quads ? load_quad<true>(grad, pixel(step), count_)
                                             : load_quad<false>(grad, pixel(step), count_);
#pragma unroll
      for (int k = 0; k < kQuad; ++k) values[step + k] = Real(quad[k]);
    }
  }

 private:
  __device__ __forceinline__ static int lane() { return threadIdx.x % kWarp; }

  template <class Value>
  __device__ __forceinline__ static Value& own_entry(Value (&all)[kTeam][kTeams]) {
    return all[lane() / (kTeams * Together) * Together + lane() % Together]
              [lane() / Together % kTeams];
  }

  __device__ __forceinline__ T* in_volume(int level, int group, int centre, int step) const {
    return plan_.volume.at<T>(own.edge, level, group, centre) + first_ + pixel(step);
  }

  const SweepPlan& plan_;
  RunMemory<Real>& memory_;
  const unsigned first_;
  const int count_;
};

template <class Real, class T, int Piece>
__device__ __forceinline__ Real dot(const Vector<T, Piece>& a, const Vector<T, Piece>& b) {
  Real sum = Real(a[0]) * Real(b[0]);
#pragma unroll
  for (int c = 1; c < Piece; ++c) sum += Real(a[c]) * Real(b[c]);
  return sum;
}

}  // namespace percept::cuda
