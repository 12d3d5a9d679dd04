// What the kernels of deformable attention read alike: the levels, the order of the queries, a
// query's points, and runs of channels.
#pragma once

#include <cstdint>
#include <limits>
#include <stdexcept>
#include <type_traits>

#include "dispatch/arithmetic.h"
#include "kernels_common/sampling/deformable.h"
#include "kernels_cuda/ptx.cuh"
#include "kernels_cuda/runtime.cuh"
#include "kernels_cuda/storage.cuh"

namespace percept::cuda::deformable {

using dispatch::ceil_div;
using dispatch::Cell;
using dispatch::DeformableInputs;
using dispatch::DeformableLevel;
using dispatch::kCorners;
using dispatch::View;

// The channels that a team of lanes holds at one time: a whole group in nearly every model.
inline constexpr int kSlab = 32;

// A block's copy, in shared memory.
struct Levels {
  DeformableLevel of[dispatch::kMaxLevels];
  bool valid;  // or else they are all empty
  float nan_unless_valid;

  // By one thread.
  __device__ __forceinline__ void read(const DeformableInputs& in) {
    valid = in.levels.read(in.value.size[1], of);
    nan_unless_valid = valid ? 0 : NAN;
    for (int l = 0; !valid && l < in.levels.count; ++l) of[l] = {};
  }

  // An encoder has a query at each pixel, which looks around that pixel. Going through bands of
  // rows, column by column, makes consecutive queries a compact tile, whose points share pixels.
  // Any other queries are merely permuted. `place` is less than the number of pixels.
  __device__ __forceinline__ int query_in_bands(int place, int count) const {
    constexpr unsigned kBandRows = 16;
    if (!valid) return place;
    int l = 0;
    while (l + 1 < count && place >= of[l + 1].start) ++l;
    const DeformableLevel level = of[l];
    const unsigned index = place - level.start;
    const unsigned top = index / (kBandRows * level.width) * kBandRows;
    const unsigned rest = index - top * level.width, rows = min(kBandRows, level.height - top);
    const unsigned x = rows == kBandRows ? rest / kBandRows : rest / rows;
    return static_cast<int>(level.start + (top + rest - x * rows) * level.width + x);
  }
};

// A location or weight, which is a T if `narrow` and otherwise of the type that is computed in. It
// is converted only when it is used, so that nothing waits for its load before then.
template <class T>
struct Loaded {
  using Real = RealOf<T>;
  Real bits;

  __device__ __forceinline__ static Loaded from(const void* data, std::int64_t index, bool narrow) {
    if constexpr (sizeof(T) == 2) {
      if (narrow) return {__uint_as_float(__ldg(static_cast<const unsigned short*>(data) + index))};
    }
    return {__ldg(static_cast<const Real*>(data) + index)};
  }
  __device__ __forceinline__ Real get(bool narrow) const {
    if constexpr (sizeof(T) == 2) {
      T low;
      memcpy(static_cast<void*>(&low), &bits, sizeof low);
      if (narrow) return static_cast<Real>(low);
    }
    return bits;
  }
};

// The points of one group of one query. With Vectors, a location is an aligned pair.
template <class T, bool Vectors>
class Points {
 public:
  using Real = RealOf<T>;
  struct Pending {
    Loaded<T> x, y, weight;
  };
  struct Point {
    Real x, y, weight;
  };

  __device__ __forceinline__ Points(const DeformableInputs& in, int batch, int query, int group)
      : in_(in),
        locations_(first_of(in.locations, batch, query, group)),
        weights_(first_of(in.weights, batch, query, group)) {}

  __device__ __forceinline__ Pending load(int point) const {
    const auto weight = Loaded<T>::from(weights_, point, is_narrow(in_.weights));
    const bool narrow = is_narrow(in_.locations);
    if constexpr (Vectors) {
      if (!narrow) {
        const float2 xy = __ldg(static_cast<const float2*>(locations_) + point);
        return {{xy.x}, {xy.y}, weight};
      }
    }
    return {Loaded<T>::from(locations_, 2 * point, narrow),
            Loaded<T>::from(locations_, 2 * point + 1, narrow), weight};
  }
  __device__ __forceinline__ static Point get(const DeformableInputs& in, const Pending& pending) {
    const bool narrow = is_narrow(in.locations);
    return {pending.x.get(narrow), pending.y.get(narrow),
            pending.weight.get(is_narrow(in.weights))};
  }
  __device__ __forceinline__ Real weight(int point) const {
    return Loaded<T>::from(weights_, point, is_narrow(in_.weights)).get(is_narrow(in_.weights));
  }

  template <int Rank>
  __device__ __forceinline__ static bool is_narrow(const View<Rank>& view) {
    return sizeof(T) == 2 && view.dtype != dispatch::DType::kFloat32;
  }

 private:
  template <int Rank>
  __device__ __forceinline__ static const void* first_of(const View<Rank>& view, int batch,
                                                         int query, int group) {
    const std::int64_t index =
        batch * view.stride[0] + query * view.stride[1] + group * view.stride[2];
    return static_cast<const char*>(view.data) +
           (is_narrow(view) ? 2 * index : sizeof(Real) * index);
  }

  const DeformableInputs& in_;
  const void *locations_, *weights_;
};

// Count neighbouring channels of one group, at any pixel or query of a [B, N, G, D] tensor.
template <class T, int Count, bool Vectors>
class Run {
 public:
  __device__ __forceinline__ Run(const View<4>& view, int batch, int group)
      : first_(view.at<T>(batch, 0, group)),
        stride_(view.stride[1]),
        left_(static_cast<int>(view.size[3])) {}

  // The run that begins this many channels on. One past the last channel reads this one instead.
  __device__ __forceinline__ Run operator+(int channels) const {
    Run run = *this;
    run.left_ -= channels;
    run.first_ = in_register(first_ + (run.exists() ? channels : 0));
    return run;
  }

  __device__ __forceinline__ bool exists() const { return left_ > 0; }

  // Zeros unless `valid`.
  __device__ __forceinline__ Vector<T, Count> load(unsigned index, bool valid = true) const {
    if constexpr (Vectors) {
      return load_vector<T, Count>(at(index), valid);
    } else {
      Vector<T, Count> run;
#pragma unroll
      for (int c = 0; c < Count; ++c) run[c] = valid && c < left_ ? at(index)[c] : T{};
      return run;
    }
  }

  __device__ __forceinline__ void store(unsigned index, const RealOf<T> (&values)[Count]) const {
    T* target = const_cast<T*>(at(index));
    Vector<T, Count> run;
#pragma unroll
    for (int c = 0; c < Count; ++c) {
      run[c] = T(values[c]);
      if (!Vectors && c < left_) target[c] = run[c];
    }
    if constexpr (Vectors) {
      if (exists()) store_global(target, run);
    }
  }

 private:
  __device__ __forceinline__ const T* at(unsigned index) const {
    if constexpr (!Vectors) return first_ + index * stride_;
    std::uint64_t offset;  // the compiler would multiply 64 bits
    asm("mul.wide.u32 %0, %1, %2;"
        : "=l"(offset)
        : "r"(index), "r"(static_cast<unsigned>(stride_ * sizeof(T))));
    return reinterpret_cast<const T*>(reinterpret_cast<const char*>(first_) + offset);
  }

  const T* first_;
  std::int64_t stride_;
  int left_;
};

// Whether a Run of `count` channels may use vectors. An absent tensor does not object.
inline bool has_runs(const View<4>& view, int count) {
  const std::int64_t step = view.stride[1] * element_size(view.dtype);
  return !view || (has_vectors_along(view, 3, count) && step >= 0 &&
                   step <= std::numeric_limits<int>::max());
}

// Calls body(T{}, vectors) with the storage type, and as a constant whether Points and Runs use
// vectors. Doubles never do.
template <class Body>
void with_access(const DeformableInputs& in, bool runs, const Body& body) {
  for (const std::int64_t size : in.weights.size) {
    if (size > 1 << 30 || in.value.size[2] * in.value.size[3] > 1 << 30) {
      throw std::length_error(
          "deformable_attention on CUDA takes at most 2^30 images, queries or channels");
    }
  }
  const bool vectors = runs && has_vectors_along(in.locations, 4, 2);
  with_stored(in.value.dtype, [&]<class T>(T) {
    vectors ? body(T{}, std::bool_constant<sizeof(T) < 8>{}) : body(T{}, std::false_type{});
  });
}

}  // namespace percept::cuda::deformable
