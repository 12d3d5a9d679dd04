// How the CUDA group norm goes through small groups, which fit in a block's registers.
//
// A team of threads holds a group, eight elements in each, and a block has one or more teams. They
// walk through a share of the images. A thread keeps its place in the image, and so its weights.
#pragma once

#include <algorithm>
#include <bit>
#include <initializer_list>

#include "dispatch/arithmetic.h"
#include "kernels_common/norm/group_norm.h"
#include "kernels_cuda/norm/affine.cuh"
#include "kernels_cuda/ptx.cuh"
#include "kernels_cuda/runtime.cuh"

namespace percept::cuda::whole_groups {

using dispatch::ceil_div;

// A thread's elements.
template <class T>
inline constexpr int kOwn = dispatch::kHeldByAThread / (sizeof(T) == 8 ? 2 : 1);

inline constexpr int kSharedThreads = 256;  // of a block with several teams

template <class Real>
using Pair = Vector<Real, 2>;

// Two sets of the teams' partial sums, which take turns so that a sum needs one barrier.
template <class Real>
inline constexpr int kPartialBytes = 2 * kSharedThreads * sizeof(Pair<Real>);

struct Teams {
  int size, vectors;         // of a group
  Extent run;                // its vectors that are consecutive
  int run_pitch, pitch;      // from one run to the next, and from one group to the next
  bool along_channels;       // whether a run is a pixel's channels, and not whole planes
  Extent inner;              // the channels then, and else the pixels
  Extent across;             // a team's threads that are neighbours in a warp
  int down;                  // its sets of those
  Extent count;              // in a block
  int threads, images;       // of a block; the images at a time
  Extent groups, in_images;  // the second is the blocks that cover those images
  std::int64_t shares;

  // `resident` threads fit a multiprocessor. Only `shares` depends on that or on the batch.
  Teams(const dispatch::GroupedMap& map, int own, int per_vector, int resident,
        const dispatch::Context& context) {
    constexpr int kMostDown = 16;    // a thread may add up that many partial sums
    constexpr int kMostSteps = 256;  // few enough to sum in float
    size = static_cast<int>(map.per_group() * map.pixels()), vectors = size / per_vector;
    along_channels = map.channels_last();
    pitch = along_channels ? static_cast<int>(map.per_group()) : size;
    run = pitch / per_vector, run_pitch = static_cast<int>(map.channels());
    inner = along_channels ? map.channels() : map.pixels();
    const int team = ceil_div(size, own);
    const int wanted = std::max(std::min<int>(run, team), ceil_div(team, kMostDown));
    across = std::bit_ceil<unsigned>(std::min(wanted, kWarp)), down = ceil_div(team, int{across});
    const int room = std::max(kSharedThreads / (across * down), 1);
    groups = map.groups, images = std::max(room / groups, 1);
    in_images = ceil_div(int{groups}, room), count = images * ceil_div(int{groups}, int{in_images});
    threads = dispatch::round_up(across * down * count, kWarp);
    const std::int64_t all = ceil_div(map.images(), images);
    const int blocks = device_traits(context).multiprocessors * (resident / threads);
    const std::int64_t steps = ceil_div(all, std::max(blocks / in_images, 1));
    shares = ceil_div(all, std::min<std::int64_t>(steps, kMostSteps));
  }

  std::int64_t blocks() const { return shares * in_images; }
};

// Calls body(T{}, count) with the elements of the widest vector that suits all these views.
template <class Body>
void with_vectors(const dispatch::GroupedMap& map, std::initializer_list<dispatch::View<3>> others,
                  const Body& body) {
  with_stored(map.x.dtype, [&]<class T>(T) {
    const auto is_aligned = [](const dispatch::View<3>& view) {
      return reinterpret_cast<std::uintptr_t>(view.data) % kVectorBytes == 0;
    };
    const std::int64_t run = map.per_group() * (map.channels_last() ? 1 : map.pixels());
    if (run % kPerVector<T> == 0 && is_aligned(map.x) && std::ranges::all_of(others, is_aligned))
      return body(T{}, std::integral_constant<int, kPerVector<T>>{});
    body(T{}, std::integral_constant<int, 1>{});
  });
}

// A group's moments. Its mean is centre + rest, where the rest is what Real cannot hold.
template <class Real>
struct Measured {
  Real centre, rest, variance;

  __device__ __forceinline__ static Measured from(dispatch::Moments moments) {
    const auto centre = static_cast<Real>(moments.mean);
    return {centre, static_cast<Real>(moments.mean - centre), static_cast<Real>(moments.variance)};
  }
  __device__ __forceinline__ dispatch::Moments moments() const {
    return {double{centre} + rest, variance};
  }
};

__device__ __forceinline__ float inverse_root(float value) { return __frsqrt_rn(value); }
__device__ __forceinline__ double inverse_root(double value) { return rsqrt(value); }

// One thread's part.
template <class T, int Count>
class Member {
  using Real = RealOf<T>;
  static constexpr int kCount = kOwn<T>, kVectors = kCount / Count;

 public:
  struct Packed {
    Vector<T, Count> vectors[kVectors];
    __device__ __forceinline__ Real operator[](int i) const {
      return Real(vectors[i / Count][i % Count]);
    }
  };

  __device__ __forceinline__ Member(const dispatch::GroupedMap& map, const Teams& teams)
      : map_(map), teams_(teams) {
    unsigned thread = threadIdx.x, block = blockIdx.x;
    const int x = teams.across.peel(thread);
    team_ = teams.count.peel(thread), y_ = static_cast<int>(thread);
    rank_ = y_ * teams.across + x, leads_ = x == 0 && y_ < teams.down;
    first_group_ = teams.in_images.peel(block) * teams.count, share_ = static_cast<int>(block);
    unsigned lag = first_group_ + team_;
    group_ = teams.groups.peel(lag), lag_ = static_cast<int>(lag);
#pragma unroll
    for (int i = 0; i < kVectors; ++i) {
      unsigned run = vector(i);
      const bool exists = y_ < teams.down && lag_ < teams.images && run < teams.vectors;
      const int within = teams.run.peel(run) * Count;
      offsets_[i] = exists ? group_ * teams.pitch + int(run) * teams.run_pitch + within : -1;
    }
  }

  __device__ __forceinline__ int share() const { return share_; }
  __device__ __forceinline__ int first_group() const { return first_group_; }  // of the block

  // The thread's images are first_image() + k * stride(), for as long as the block goes on.
  __device__ __forceinline__ std::int64_t first_image() const {
    return std::int64_t{share_} * teams_.images + lag_;
  }
  __device__ __forceinline__ std::int64_t stride() const { return teams_.shares * teams_.images; }
  __device__ __forceinline__ bool goes_on(std::int64_t image) const {
    return image - lag_ < map_.images();
  }

  __device__ __forceinline__ bool has(std::int64_t image, int i) const {
    return offsets_[i / Count] >= 0 && image < map_.images();
  }

  // An element's place among those of the block's groups.
  __device__ __forceinline__ int place(int i) const {
    return team_ * teams_.size + vector(i / Count) * Count + i % Count;
  }

  // Each element's value of its channel.
  __device__ __forceinline__ void look_up(const dispatch::View<1>& view, Real if_absent,
                                          Real (&values)[kCount]) const {
    const auto read = [&]<class Stored>(Stored) {
#pragma unroll
      for (int i = 0; i < kCount; ++i) {
        unsigned outer = max(offsets_[i / Count], 0) + i % Count;
        const int inner = teams_.inner.peel(outer);
        values[i] = Real(RealOf<Stored>(*view.at<Stored>(teams_.along_channels ? inner : outer)));
      }
    };
    using enum dispatch::DType;
    if (!view) {
      for (Real& value : values) value = if_absent;
    } else if (Count > 1 && teams_.along_channels && view.dtype == map_.x.dtype &&
               view.stride[0] == 1 &&
               reinterpret_cast<std::uintptr_t>(view.data) % kVectorBytes == 0) {
#pragma unroll
      for (int i = 0; i < kVectors; ++i) {
        unsigned offset = max(offsets_[i], 0);
        const int channel = teams_.inner.peel(offset);
        const auto own = load_vector<T, Count>(view.at<T>() + channel);
#pragma unroll
        for (int k = 0; k < Count; ++k) values[i * Count + k] = Real(own[k]);
      }
    } else if (view.dtype == kFloat32) {
      read(float{});
    } else if (view.dtype == kFloat16) {
      read(__half{});
    } else {
      view.dtype == kBFloat16 ? read(__nv_bfloat16{}) : read(double{});
    }
  }

  // Zeros for what the thread or the view does not have.
  __device__ __forceinline__ Packed read(const dispatch::View<3>& view, std::int64_t image) const {
    const T* first = start(view, image);
    Packed packed;
#pragma unroll
    for (int i = 0; i < kVectors; ++i) {
      packed.vectors[i] = load_vector<T, Count>(first + offsets_[i], view && has(image, i * Count));
    }
    return packed;
  }

  // Returns the image's vectors, and asks for those of the next in `ahead`, which starts as read()
  // of the first. Single elements have no registers for that, and are many loads as it is.
  __device__ __forceinline__ Packed take(const dispatch::View<3>& view, std::int64_t image,
                                         Packed& ahead) const {
    if constexpr (Count == 1) return read(view, image);
    const Packed own = ahead;
    ahead = read(view, image + stride());
    return own;
  }

  __device__ __forceinline__ void write(const dispatch::View<3>& view, std::int64_t image,
                                        const Real (&values)[kCount]) const {
    T* first = start(view, image);
#pragma unroll
    for (int i = 0; i < kVectors; ++i) {
      Vector<T, Count> vector;
#pragma unroll
      for (int k = 0; k < Count; ++k) vector[k] = T(values[i * Count + k]);
      if (has(image, i * Count)) store_vector(first + offsets_[i], vector);
    }
  }

  // Over the team, in all its threads. The whole block must call it.
  template <int Terms>
  __device__ __forceinline__ Vector<Real, Terms> sum(Vector<Real, Terms> sums) {
    add_across(sums);
    if (teams_.down == 1) return sums;
    turn_ ^= kPartialBytes<Real> / 2;
    auto* partial = reinterpret_cast<Vector<Real, Terms>*>(shared_memory() + turn_) + team_;
    if (leads_) partial[y_ * teams_.count] = sums;
    __syncthreads();
    if (teams_.across == kWarp && teams_.down > kFewToAdd) {
      const int lane = threadIdx.x % kWarp;
      sums = lane < teams_.down ? partial[lane * teams_.count] : Vector<Real, Terms>{};
      return add_across(sums), sums;
    }
    sums = partial[0];
#pragma unroll 2
    for (int y = 1; y < teams_.down; ++y) {
      const Vector<Real, Terms> other = partial[y * teams_.count];
#pragma unroll
      for (int k = 0; k < Terms; ++k) sums[k] += other[k];
    }
    return sums;
  }

  // A rough mean first, since squares far from it would cancel the variance's digits.
  __device__ __forceinline__ Measured<Real> measure(const Packed& x) {
    Vector<Real, 1> total{};
#pragma unroll
    for (int i = 0; i < kCount; ++i) total[0] += x[i];
    const Real size = Real(teams_.size), share = 1 / size, pivot = sum(total)[0] * share;
    Pair<Real> sums{};
#pragma unroll
    for (int i = 0; i < kCount; ++i) {
      const Real step = offsets_[i / Count] >= 0 ? x[i] - pivot : 0;
      sums[0] += step, sums[1] = fma(step, step, sums[1]);
    }
    sums = sum(sums);
    const Real mean = sums[0] / size, centre = pivot + mean;  // exact for a constant group
    const Real variance = fma(-mean, mean, sums[1] * share);
    return {centre, sizeof(Real) == 8 ? 0 : mean - (centre - pivot), variance < 0 ? 0 : variance};
  }

  __device__ __forceinline__ void write_moments(std::int64_t image, Measured<Real> found) const {
    if (rank_ == 0 && has(image, 0)) map_.moments[image * map_.groups + group_] = found.moments();
  }

  // Writes (x - mean) / sqrt(variance + eps), and returns the factor.
  __device__ __forceinline__ Real standardize(std::int64_t image, const Packed& x, double eps,
                                              Real (&normal)[kCount]) {
    const Measured<Real> found =
        map_.moments == nullptr
            ? measure(x)
            : Measured<Real>::from(map_.moments[has(image, 0) ? image * map_.groups + group_ : 0]);
    const Real inverse = inverse_root(found.variance + Real(eps)), rest = -found.rest * inverse;
#pragma unroll
    for (int i = 0; i < kCount; ++i) normal[i] = fma(x[i] - found.centre, inverse, rest);
    return inverse;
  }

 private:
  static constexpr int kFewToAdd = 5;  // one by one; more take a warp's five shuffles

  template <int Terms>
  __device__ __forceinline__ void add_across(Vector<Real, Terms>& sums) const {
    if (teams_.across == kWarp) {
#pragma unroll
      for (int k = 0; k < Terms; ++k) sums[k] = sum_lanes<kWarp>(sums[k]);
      return;
    }
#pragma unroll 1
    for (int other = 1; other < teams_.across; other *= 2) {
#pragma unroll
      for (int k = 0; k < Terms; ++k) sums[k] += __shfl_xor_sync(kAllLanes, sums[k], other);
    }
  }

  __device__ __forceinline__ int vector(int i) const {
    return i * teams_.across * teams_.down + rank_;
  }
  // Opaque, or the compiler would keep an address for each vector of each view.
  __device__ __forceinline__ T* start(const dispatch::View<3>& view, std::int64_t image) const {
    T* first = view.at<T>() + image * map_.x.stride[0];
    asm("" : "+l"(first));
    return first;
  }

  const dispatch::GroupedMap& map_;
  const Teams& teams_;
  int team_, y_, rank_, first_group_, group_, share_, lag_, turn_ = 0;
  bool leads_;
  int offsets_[kVectors];  // in an image, or -1
};

}  // namespace percept::cuda::whole_groups
