// The gradient of deformable attention's value: a scatter, which each block turns into a gather.
//
// A block holds a chunk of one group's points on one level in shared memory, and lists those that
// reach each tile of 4 x 4 pixels. A warp then multiplies a list's shares of the 16 pixels by its
// queries' gradients.
//
// A decoder's points are a single chunk. The blocks then divide the level's rows, and write each
// pixel once. Otherwise a chunk is a patch of queries, and its sums are added with atomics: for an
// encoder, an eighth as many as there are corners.
#include <algorithm>
#include <bit>
#include <climits>
#include <cstdint>
#include <utility>

#include "kernels_cuda/sampling/deformable/points.cuh"
#include "kernels_cuda/sampling/deformable/slopes.cuh"
#include "kernels_cuda/sums/gradients.cuh"
#include "kernels_cuda/sums/magnitudes.cuh"
#include "kernels_cuda/tensor_core.cuh"

namespace percept::cuda {
namespace deformable {
namespace {

// Two blocks share a multiprocessor, so that one multiplies while the other makes its lists.
constexpr int kThreads = 512, kBlocks = 2;

// The entries of a chunk with atomics: 512 queries of four points. Their gradients stay in L1.
constexpr int kChunkBytes = 32 << 10;

// A tile's pixels are the rows of a tensor-core product.
constexpr int kSide = 4;

// The tiles that have lists at one time, and the most of them in a row.
constexpr int kWindowTiles = 512, kWindowColumns = 64;

// With atomics, longer lists are divided, so that the warps share a crowded tile.
constexpr int kPiece = 128;

// A lane sums two pixels, two rows apart, and two runs of each. So a store or an atomic of four
// lanes covers whole sectors.
constexpr int kRun = 4, kRuns = 2, kPixels = 2;

// A point is in up to four lists, whose places must fit.
using Index = std::uint16_t;
constexpr int kMostChunk = (1 << 14) - 1;

// Entry 0 has no weight.
template <class Real>
struct alignas(16) Entry {
  Real x, y, weight;
  int query;
};

struct alignas(8) Piece {
  Index row, column, begin, end;
};

// A block's shared memory has the entries, the pieces, a count for each tile, and the lists.
__host__ __device__ constexpr int most_pieces(int chunk) {
  return kWindowTiles + 4 * chunk / kPiece;
}
constexpr int shared_bytes(int chunk, int entry_bytes) {
  return (1 + chunk) * entry_bytes + 8 * most_pieces(chunk) + 4 * kWindowTiles + 4 * chunk * 2;
}

// The grid is [batch, part, level, group]. A part is a chunk, or some rows if there is only one.
struct ScatterParams : dispatch::DeformableBackwardArgs {
  Extent groups, level_count, parts;
  Extent points[dispatch::kMaxLevels];  // of a query, on each level
  int chunk;
  bool writes_once, in_bands;
  Accumulator sums;  // without memory if `writes_once`
};

// Pixels from (top, left) to before (bottom, right).
struct Box {
  int top, left, bottom, right;
};

// What a block's threads agree on.
struct Totals {
  Box reach;
  int listed, pieces;
};

__device__ __forceinline__ int first_corner(float location, int size) {
  return __float2int_rd(__fmaf_rd(location, static_cast<float>(size), -0.5F));
}
__device__ __forceinline__ int first_corner(double location, int size) {
  return __double2int_rd(__fma_rd(location, size, -0.5));
}

// A pixel's share along one axis. `offset` is minus its centre.
template <class Real>
__device__ __forceinline__ Real share_of(Real location, Real size, Real offset) {
  const Real share = 1 - std::fabs(std::fma(location, size, offset));
  if constexpr (std::is_same_v<Real, float>) return __saturatef(share);
  return std::fmax(share, Real(0));
}

template <class T, bool Vectors, bool FixedPoint>
class Scatter {
 public:
  using Real = RealOf<T>;
  using Sum = std::conditional_t<FixedPoint, long long, Real>;
  using Channels = Run<T, kRun, Vectors>;

  __device__ __forceinline__ Scatter(const ScatterParams& p, const Levels& levels, Totals& totals)
      : p_(p),
        levels_(levels),
        totals_(totals),
        entries_(reinterpret_cast<Entry<Real>*>(shared_memory())),
        pieces_(reinterpret_cast<Piece*>(entries_ + 1 + p.chunk)),
        counts_(reinterpret_cast<int*>(pieces_ + most_pieces(p.chunk))),
        lists_(reinterpret_cast<Index*>(counts_ + kWindowTiles)) {
    unsigned block = blockIdx.x;
    group_ = p.groups.peel(block);
    level_ = p.level_count.peel(block);
    part_ = p.parts - 1 - p.parts.peel(block);
    batch_ = static_cast<int>(block);
    if constexpr (FixedPoint) quantum_ = p.sums.bound.quantum(batch_), per_quantum_ = 1 / quantum_;
  }

  __device__ __forceinline__ void run() {
    if (!levels_.valid) return fill_with_nan();
    const DeformableLevel level = levels_.of[level_];
    const int rows = dispatch::round_up(ceil_div(level.height, int{p_.parts}), kSide);
    Box box{part_ * rows, 0, min((part_ + 1) * rows, level.height), level.width};
    if (p_.writes_once && box.top >= box.bottom) return;
    read_points(level);
    __syncthreads();
    if (!p_.writes_once) {
      const Box reach = totals_.reach;
      box = {max(reach.top, 0), max(reach.left, 0), min(reach.bottom, level.height),
             min(reach.right, level.width)};
    }
    if (box.left >= box.right) return;

    // Most boxes are one window.
    const int tiles = min(ceil_div(box.right - box.left, kSide), kWindowColumns);
    const int columns = tiles * kSide, most_rows = kWindowTiles / tiles * kSide;
    for (int top = box.top; top < box.bottom; top += most_rows) {
      for (int left = box.left; left < box.right; left += columns) {
        const Box window{top, left, min(top + most_rows, box.bottom),
                         min(left + columns, box.right)};
        if (top != box.top || left != box.left) __syncthreads();
        make_lists(level, window);
        for (int slab = 0; slab < p_.value.size[3]; slab += kSlab) gather(level, window, slab);
      }
    }
  }

 private:
  // Fills the entries, and widens the reach to their corners.
  __device__ __forceinline__ void read_points(const DeformableLevel& level) {
    constexpr int kAtOnce = 4;  // loads in flight
    const Extent& points = p_.points[level_];
    const std::int64_t first = p_.writes_once ? 0 : std::int64_t{part_} * p_.chunk;
    count_ = static_cast<int>(
        max(min(p_.weights.size[1] * points - first, std::int64_t{p_.chunk}), std::int64_t{0}));
    const int first_place = count_ > 0 ? static_cast<int>(quotient(first, points)) : 0;
    const int skipped = static_cast<int>(first - std::int64_t{first_place} * points);
    if (threadIdx.x == 0) entries_[0] = {};

    Box own{INT_MAX, INT_MAX, 0, 0};
    for (int base = threadIdx.x; base < count_; base += kAtOnce * kThreads) {
      typename Points<T, Vectors>::Pending pending[kAtOnce];
      int queries[kAtOnce];
#pragma unroll
      for (int k = 0; k < kAtOnce; ++k) {
        unsigned place = skipped + min(base + k * kThreads, count_ - 1);
        const int point = p_.levels.first_point[level_] + points.peel(place);
        place += first_place;
        queries[k] = p_.in_bands ? levels_.query_in_bands(place, p_.levels.count) : place;
        pending[k] = Points<T, Vectors>(p_, batch_, queries[k], group_).load(point);
      }
#pragma unroll
      for (int k = 0; k < kAtOnce; ++k) {
        if (base + k * kThreads >= count_) break;
        const auto [x, y, weight] = Points<T, Vectors>::get(p_, pending[k]);
        // -1 and 2 miss any level, and a NaN becomes -1.
        const auto near = [](Real location) {
          return std::fmin(std::fmax(location, Real(-1)), Real(2));
        };
        const Entry<Real> entry{near(x), near(y), weight, queries[k]};
        const int row = first_corner(entry.y, level.height),
                  column = first_corner(entry.x, level.width);
        if (is_within(row + 1, level.height + 1) && is_within(column + 1, level.width + 1)) {
          own = {min(own.top, row), min(own.left, column), max(own.bottom, row + 2),
                 max(own.right, column + 2)};
        }
        entries_[1 + base + k * kThreads] = entry;
      }
    }
    if (p_.writes_once) return;
    Box& reach = totals_.reach;
    atomicMin(&reach.top, own.top), atomicMin(&reach.left, own.left);
    atomicMax(&reach.bottom, own.bottom), atomicMax(&reach.right, own.right);
  }

  // Calls body(entry, tile) for each entry and each of the window's tiles that it has a corner in.
  template <class Body>
  __device__ __forceinline__ void for_each_reach(const DeformableLevel& level, const Box& window,
                                                 const Body& body) const {
    const int rows = window.bottom - window.top, columns = window.right - window.left;
    const int pitch = ceil_div(columns, kSide);
    for (int i = 1 + threadIdx.x; i <= count_; i += kThreads) {
      const Entry<Real> entry = entries_[i];
      const int y = first_corner(entry.y, level.height) - window.top;
      const int x = first_corner(entry.x, level.width) - window.left;
      if (!is_within(y + 1, rows + 1) || !is_within(x + 1, columns + 1)) continue;
      const int tile = max(y, 0) / kSide * pitch + max(x, 0) / kSide;
      const bool below = y >= 0 && y % kSide == kSide - 1 && y + 1 < rows;
      const bool right = x >= 0 && x % kSide == kSide - 1 && x + 1 < columns;
      body(i, tile);
      if (right) body(i, tile + 1);
      if (below) body(i, tile + pitch);
      if (below && right) body(i, tile + pitch + 1);
    }
  }

  __device__ __forceinline__ void make_lists(const DeformableLevel& level,
                                             const Box& window) const {
    const int pitch = ceil_div(window.right - window.left, kSide);
    const int tiles = ceil_div(window.bottom - window.top, kSide) * pitch;
    for (int tile = threadIdx.x; tile < tiles; tile += kThreads) counts_[tile] = 0;
    if (threadIdx.x == 0) totals_.listed = totals_.pieces = 0;
    __syncthreads();
    for_each_reach(level, window, [&](int, int tile) { atomicAdd(counts_ + tile, 1); });
    __syncthreads();
    for (int tile = threadIdx.x; tile < tiles; tile += kThreads) {
      const int count = counts_[tile], begin = atomicAdd(&totals_.listed, count);
      counts_[tile] = begin;
      const int pieces = p_.writes_once ? 1 : ceil_div(count, kPiece);
      Piece* piece = pieces_ + atomicAdd(&totals_.pieces, pieces);
      for (int k = 0; k < pieces; ++k) {
        piece[k] = {Index(tile / pitch), Index(tile % pitch), Index(begin + k * kPiece),
                    Index(begin + (k + 1 < pieces ? (k + 1) * kPiece : count))};
      }
    }
    __syncthreads();
    for_each_reach(level, window,
                   [&](int i, int tile) { lists_[atomicAdd(counts_ + tile, 1)] = Index(i); });
    __syncthreads();
  }

  // A lane's two pixels.
  struct Pixels {
    Real width, height, left, top;

    __device__ __forceinline__ Real share(const Entry<Real>& entry, int pixel) const {
      return entry.weight * share_of(entry.x, width, left) *
             share_of(entry.y, height, top - 2 * pixel);
    }
  };
  using Sums = Sum[kPixels][kRuns][kRun];

  __device__ __forceinline__ void gather(const DeformableLevel& level, const Box& window,
                                         int slab) const {
    constexpr bool kProducts = kAmpere && kSuitsTensorCores<T> && !FixedPoint;
    constexpr int kGap = kSlab / kRuns;
    const int channel = slab + fragment_word() * kRun;
    const Channels grad(p_.grad, batch_, group_);
    const Channels runs[kRuns] = {
        grad + (kProducts ? slab + fragment_row() / 2 * kRun + fragment_row() % 2 * kGap : channel),
        grad + (channel + kGap)};
    const int pieces = totals_.pieces;
    for (int k = warp_in_block(); k < pieces; k += kThreads / kWarp) {
      const Piece piece = pieces_[k];
      const int y = window.top + piece.row * kSide + fragment_row() / kSide;
      const int x = window.left + piece.column * kSide + fragment_row() % kSide;
      const Pixels pixels{Real(level.width), Real(level.height), Real(-0.5) - x, Real(-0.5) - y};
      Sums sums = {};
      if constexpr (kProducts) {
        multiply(piece, pixels, runs[0], sums);
      } else {
        add_each(piece, pixels, runs, sums);
      }
#pragma unroll
      for (int i = 0; i < kPixels; ++i) {
        if (y + 2 * i >= window.bottom || x >= window.right) continue;
#pragma unroll
        for (int r = 0; r < kRuns; ++r) {
          emit(level.start + (y + 2 * i) * level.width + x, channel + r * kGap, sums[i][r]);
        }
      }
    }
  }

  // The depth is the list. Column n of product j is channel j of the run that the lanes of fragment
  // row n have loaded. Halves are exact in TF32, and need no more for the shares.
  __device__ __forceinline__ void multiply(const Piece& piece, const Pixels& pixels,
                                           const Channels& grad, Sums& sums) const {
    constexpr int kDepth = kStepDepth<float>;
    constexpr int kSteps = sizeof(T) == 2 ? 2 : 1;  // whose loads are in flight
    FragmentC products[2];
    for (int first = piece.begin; first < piece.end; first += kSteps * kDepth) {
      Entry<float> entries[kSteps][2];
      Vector<T, kRun> runs[kSteps][2];
#pragma unroll
      for (int i = 0; i < 2 * kSteps; ++i) {
        const int place = first + fragment_depth<float>(i);
        entries[i / 2][i % 2] = entries_[place < piece.end ? lists_[place] : 0];
        runs[i / 2][i % 2] = grad.load(entries[i / 2][i % 2].query, place < piece.end);
      }
#pragma unroll
      for (int step = 0; step < kSteps; ++step) {
        if (first + step * kDepth >= piece.end) break;
        float shares[4];
#pragma unroll
        for (int i = 0; i < 4; ++i) {
          const Quarter<Operand::kA> quarter(i);
          shares[i] = pixels.share(entries[step][quarter.vector], quarter.row / 8);
          if constexpr (sizeof(T) == 2) shares[i] *= 1 + 0x3p-13F;  // centres TF32's truncation
        }
        std::uint32_t a[4];
        memcpy(a, shares, sizeof a);
#pragma unroll
        for (int j = 0; j < kRun; j += 2) {
          const auto b = make_fragment<float, Operand::kB>([&](Quarter<Operand::kB> quarter, int) {
            return static_cast<float>(runs[step][quarter.vector][j + quarter.row / 8]);
          });
          if constexpr (sizeof(T) == 4) {
            products[j / 2].add_product(Fragment<float, Operand::kA>(a), b);
          } else {
#pragma unroll
            for (int half = 0; half < 2; ++half) {
              mma(products[j / 2].values[half], a, __float_as_uint(runs[step][0][j + half]),
                  __float_as_uint(runs[step][1][j + half]), float{});
            }
          }
        }
      }
      if (sizeof(T) == 4 && (first - piece.begin + kSteps * kDepth) % kMostDepth<float> == 0)
        move(products, sums);
    }
    move(products, sums);
  }

  __device__ __forceinline__ static void move(FragmentC (&products)[2], Sums& sums) {
#pragma unroll
    for (int k = 0; k < 4 * kRun; ++k) {
      const int j = k / 4, i = k % 4;
      float& product = products[j / 2].values[j % 2][i];
      sums[FragmentC::own_row(i)][FragmentC::own_column(i)][j] += product;
      product = 0;
    }
  }

  // In fixed point each product is rounded by itself, so the order of a list does not matter.
  __device__ __forceinline__ void add_each(const Piece& piece, const Pixels& pixels,
                                           const Channels (&grad)[kRuns], Sums& sums) const {
#pragma unroll 2
    for (int place = piece.begin; place < piece.end; ++place) {
      const Entry<Real> entry = entries_[lists_[place]];
      const Vector<T, kRun> runs[kRuns] = {grad[0].load(entry.query), grad[1].load(entry.query)};

      // The pixels are two rows apart, so at most one is a corner.
      const Real upper = pixels.share(entry, 0), lower = pixels.share(entry, 1);
      const bool is_upper = upper != 0;
      const Real share = is_upper ? upper : lower;
#pragma unroll
      for (int k = 0; k < kRuns * kRun; ++k) {
        const Real product = share * static_cast<Real>(runs[k / kRun][k % kRun]);
        const Sum term = FixedPoint ? Sum(llrint(product * per_quantum_)) : Sum(product);
        if (is_upper) sums[0][k / kRun][k % kRun] += term;
        if (!is_upper) sums[1][k / kRun][k % kRun] += term;
      }
    }
  }

  __device__ __forceinline__ void emit(int pixel, int channel, const Sum (&sums)[kRun]) const {
    if (p_.writes_once) {
      Real values[kRun];
#pragma unroll
      for (int i = 0; i < kRun; ++i)
        values[i] = FixedPoint ? Real(sums[i] * quantum_) : Real(sums[i]);
      return (Channels(p_.grad_value, batch_, group_) + channel).store(pixel, values);
    }
    if (sums[0] == 0 && sums[1] == 0 && sums[2] == 0 && sums[3] == 0) return;
    const int channels = static_cast<int>(p_.value.size[3]);
    Sum* target = static_cast<Sum*>(p_.sums.sums) + p_.sums.pixel(batch_, pixel) +
                  group_ * channels + channel;
    if constexpr (Vectors && !FixedPoint) {
      if (channel < channels) add_atomically(target, sums);
    } else {
      using Atomic = std::conditional_t<FixedPoint, unsigned long long, Real>;
#pragma unroll
      for (int i = 0; i < kRun; ++i) {
        if (channel + i < channels)
          atomicAdd(reinterpret_cast<Atomic*>(target) + i, static_cast<Atomic>(sums[i]));
      }
    }
  }

  __device__ __forceinline__ void fill_with_nan() const {
    if (part_ != 0 || level_ != 0) return;
    if (FixedPoint && !p_.writes_once) {  // through the quantum
      const_cast<double*>(p_.sums.bound.factors[0])[batch_] = NAN;
      return;
    }
    const std::int64_t channels = p_.value.size[3];
    for (int pixel = threadIdx.x; pixel < p_.value.size[1]; pixel += kThreads) {
      for (int c = 0; c < channels; ++c) {
        if (p_.writes_once) {
          p_.grad_value.at<T>(batch_, pixel, group_)[c] = T(NAN);
        } else {
          static_cast<Real*>(p_.sums.sums)[p_.sums.pixel(batch_, pixel) + group_ * channels + c] =
              NAN;
        }
      }
    }
  }

  const ScatterParams& p_;
  const Levels& levels_;
  Totals& totals_;
  Entry<Real>* entries_;
  Piece* pieces_;
  int* counts_;  // and then where each list ends so far
  Index* lists_;
  int batch_, part_, level_, group_;
  int count_ = 0;
  double quantum_ = 1, per_quantum_ = 1;
};

template <class T, bool Vectors, bool FixedPoint>
__global__ void __launch_bounds__(kThreads, sizeof(T) == 8 || FixedPoint ? 1 : kBlocks)
    scatter_kernel(const __grid_constant__ ScatterParams p) {
  griddepcontrol_launch_dependents();
  __shared__ Levels levels;
  __shared__ Totals totals;
  if (threadIdx.x == 0) levels.read(p), totals.reach = {INT_MAX, INT_MAX, 0, 0};
  __syncthreads();
  Scatter<T, Vectors, FixedPoint>(p, levels, totals).run();
}

// Each image's largest magnitude in a [B, Q, G, N] tensor.
const double* magnitudes_of(View<4> view, dispatch::Context& context) {
  if (view.stride[2] == view.size[3]) view.size[3] *= std::exchange(view.size[2], 1);  // long rows
  const Magnitudes magnitudes(view.size[0], context);
  magnitudes.include(view, context);
  return magnitudes.get();
}

// Divides the work, and returns the grid.
Grid plan(ScatterParams& p, int entry_bytes, const DeviceTraits& traits) {
  const std::int64_t queries = p.weights.size[1], pixels = p.value.size[1];
  int most_points = 0;
  for (int l = 0; l < p.levels.count; ++l) {
    p.points[l] = p.levels.first_point[l + 1] - p.levels.first_point[l];
    most_points = std::max<int>(most_points, p.points[l]);
  }
  const std::int64_t points = queries * most_points;
  const std::int64_t maps = p.value.size[0] * p.levels.count * p.value.size[2];
  p.writes_once = points <= kMostChunk &&
                  shared_bytes(static_cast<int>(points), entry_bytes) + 1024 <= traits.shared_bytes;
  p.in_bands = !p.writes_once && queries == pixels;
  p.chunk = p.writes_once ? static_cast<int>(points) : kChunkBytes / entry_bytes;
  const std::int64_t parts =
      p.writes_once ? std::min<std::int64_t>(ceil_div(kBlocks * traits.multiprocessors, maps),
                                             ceil_div(pixels, 256))
                    : ceil_div(points, p.chunk);
  p.groups = p.value.size[2], p.level_count = p.levels.count, p.parts = parts;
  return {maps * parts, kThreads, shared_bytes(p.chunk, entry_bytes)};
}

// Returns whether it wrote each pixel once, and so ended with scatter_kernel.
bool scatter(const dispatch::DeformableBackwardArgs& args, dispatch::Context& context) {
  ScatterParams p{};
  static_cast<dispatch::DeformableBackwardArgs&>(p) = args;
  const Grid grid =
      plan(p, args.value.dtype == dispatch::DType::kFloat64 ? 32 : 16, device_traits(context));
  if (args.deterministic) {
    const auto terms = static_cast<std::uint64_t>(args.weights.size[1] * args.weights.size[3]);
    p.sums.bound = {{magnitudes_of(args.grad, context), magnitudes_of(args.weights, context)},
                    static_cast<int>(std::bit_width(terms))};
  }
  const View<4>& value = args.grad_value;
  const std::int64_t pixels = value.size[1], channels = value.size[2] * value.size[3];
  const View<4> map{value.data,
                    value.dtype,
                    {value.size[0], channels, 1, pixels},
                    {pixels * channels, 1, pixels * channels, channels}};
  Gradients gradients(map);
  if (!p.writes_once) {
    gradients.include(map, 1, p.sums.bound);
    gradients.start(context);
    p.sums = gradients[0];
  }
  with_access(args, has_runs(args.grad, kRun) && has_runs(value, kRun),
              [&]<class T>(T, auto vectors) {
                launch(context,
                       args.deterministic ? scatter_kernel<T, vectors(), true>
                                          : scatter_kernel<T, vectors(), false>,
                       grid, p);
              });
  if (!p.writes_once) gradients.finish(context);
  return p.writes_once;
}

void backward(const dispatch::DeformableBackwardArgs& args, dispatch::Context& context) {
  if (args.softmax) {
    dispatch::DeformableBackwardArgs normalised = args;
    normalised.weights = write_slopes(args, /*early=*/false, context);
    if (args.grad_value) scatter(normalised, context);
  } else {
    // A decoder's scatter has few blocks, and the slopes fill the room that its last ones leave.
    const bool early = args.grad_value && scatter(args, context);
    write_slopes(args, early, context);
  }
}

}  // namespace
}  // namespace deformable

using dispatch::deformable_attention_backward_stub;
PERCEPT_REGISTER_CUDA(deformable_attention_backward_stub, deformable::backward);

}  // namespace percept::cuda
