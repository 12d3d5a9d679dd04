// Chains of elementwise steps on CUDA. Each chain has its own blocks of one launch. A thread takes
// runs of eight elements. It starts to copy its part of every input to shared memory, where a step
// can pick an operand by number, as it cannot in registers. Then it interprets the steps, with the
// accumulator in registers. Threads share nothing, so there is no barrier.
#include "kernels_common/layers/pointwise.h"

#include <algorithm>
#include <numbers>
#include <stdexcept>

#include "dispatch/arithmetic.h"
#include "kernels_cuda/layers/rounding.cuh"
#include "kernels_cuda/ptx.cuh"
#include "kernels_cuda/runtime.cuh"
#include "kernels_cuda/storage.cuh"

namespace percept::cuda {
namespace {

using namespace dispatch::pointwise;
using dispatch::ceil_div;
using dispatch::DType;
using dispatch::pointwise_stub;
using dispatch::View;

constexpr int kThreads = 128, kRun = 8;

constexpr int kSectorElements = 16;  // of halves; fewer neighbours than this waste memory traffic

// A plane of shared memory has a vector for each thread, and so holds a run of halves.
constexpr int kPlaneBytes = kThreads * kVectorBytes;
constexpr int kMostSharedBytes = 48 << 10;

// Merging leaves most chains few dimensions. Their kernel takes two runs at once, which halves the
// cost of interpreting and doubles the bytes in flight.
constexpr int kUsualRank = 3, kUsualRuns = 2;

// Parameters end at 4 KB. Chains that need more than this between them take another launch.
constexpr int kMapsInLaunch = 32, kStepsInLaunch = 96;

// Chains take turns, in rounds of about this many blocks. Those that fill parts of the same
// sectors, as in a cat, then meet in the second-level cache.
constexpr int kBlocksInRound = 1024;

// Where a tensor's runs are. Strides count elements, and go with the threads' dimensions.
template <int Rank>
struct alignas(16) Map {
  char* data;
  unsigned step;  // within a run
  DType dtype;
  bool has_vectors;
  std::uint8_t plane;
  unsigned stride[Rank];
};

enum class Operand : std::uint8_t { kFloat16, kBFloat16, kFloat32, kConstant };

struct alignas(8) Instruction {
  Code code;
  Operand operand;
  std::uint16_t offset;  // in shared memory
  float constant;
};

template <int Rank>
struct alignas(16) Program {
  unsigned first_block, blocks;  // in a round
  unsigned runs;
  Extent extents[Rank - 1];  // the fastest first; the last dimension takes what is left
  // Runs have `longer` elements before the index `boundary` of `run_dim`, and then `shorter`.
  int run_dim, boundary, longer, shorter;
  int first_map, input_count, first_step, step_count;  // the out's map comes first
};

template <int Rank>
struct Params {
  Extent round;
  int block_ends[kMostChains];  // in a round
  Program<Rank> programs[kMostChains];
  Map<Rank> maps[kMapsInLaunch];
  Instruction steps[kStepsInLaunch];
};
static_assert(sizeof(Params<kRank>) <= 4096);

// One run of a thread.
template <int Rank>
struct Place {
  unsigned index[Rank];
  int count = 0;

  __device__ __forceinline__ void find(const Program<Rank>& program, unsigned run) {
    const bool exists = run < program.runs;
    int along = 0;
#pragma unroll
    for (int dim = 0; dim < Rank; ++dim) {
      index[dim] = dim < Rank - 1 ? program.extents[dim].peel(run) : run;
      along += (dim == program.run_dim) * static_cast<int>(index[dim]);  // an `if` would spill
    }
    if (exists) count = along < program.boundary ? program.longer : program.shorter;
  }

  template <class T>
  __device__ __forceinline__ T* in(const Map<Rank>& map) const {
    unsigned offset = 0;
#pragma unroll
    for (int dim = 0; dim < Rank; ++dim) offset += index[dim] * map.stride[dim];
    return as_global(reinterpret_cast<T*>(map.data)) + offset;
  }
};

// Starts copying the first `bytes` of a vector, which may be none. Zeros fill the rest. It
// goes through the first-level cache, because every thread reads a bias.
[[maybe_unused]] __device__ __forceinline__ void cp_async_part(void* shared, const void* global,
                                                               int bytes) {
  asm volatile("cp.async.ca.shared.global [%0], [%1], 16, %2;" ::"r"(shared_address(shared)),
               "l"(global), "r"(bytes)
               : "memory");
}

// Bits is an unsigned integer of the element's size.
template <class Bits, int Rank, int Runs>
__device__ __forceinline__ void stage(const Map<Rank>& map, const Place<Rank> (&places)[Runs],
                                      char* own) {
  constexpr int kWidth = kPerVector<Bits>, kVectors = kRun / kWidth;
  char* planes = own + map.plane * kPlaneBytes;
  if constexpr (kAmpere) {
    if (map.has_vectors) {
#pragma unroll
      for (int i = 0; i < Runs * kVectors; ++i) {
        const Place<Rank>& place = places[i / kVectors];
        const int first = i % kVectors * kWidth;
        const int count = kVectors == 1 ? place.count : min(max(place.count - first, 0), kWidth);
        cp_async_part(planes + i * kPlaneBytes, place.template in<Bits>(map) + first,
                      count * sizeof(Bits));
      }
      return;
    }
  }
  Vector<Bits> vectors[Runs * kVectors];
  if (map.step == 0) {
#pragma unroll
    for (int r = 0; r < Runs; ++r) {
      const Bits value = places[r].count > 0 ? *places[r].template in<Bits>(map) : Bits{0};
#pragma unroll
      for (int k = 0; k < kRun; ++k) vectors[r * kVectors + k / kWidth][k % kWidth] = value;
    }
  } else {
#pragma unroll
    for (int r = 0; r < Runs; ++r) {
      const auto* first =
          reinterpret_cast<const char*>(in_register(places[r].template in<Bits>(map)));
#pragma unroll
      for (int k = 0; k < kRun; ++k) {
        const auto* element =
            reinterpret_cast<const Bits*>(stepped(first, map.step, k * sizeof(Bits)));
        vectors[r * kVectors + k / kWidth][k % kWidth] = k < places[r].count ? *element : Bits{0};
      }
    }
  }
#pragma unroll
  for (int i = 0; i < Runs * kVectors; ++i) store_vector(planes + i * kPlaneBytes, vectors[i]);
}

template <class T, int Count>
__device__ __forceinline__ void read_planes(const char* planes, float (&values)[Count]) {
#pragma unroll
  for (int i = 0; i < Count / kPerVector<T>; ++i) {
    const Vector<T> vector = load_vector<T>(planes + i * kPlaneBytes);
#pragma unroll
    for (int k = 0; k < kPerVector<T>; ++k) values[i * kPerVector<T> + k] = vector[k];
  }
}

template <int Count>
__device__ __forceinline__ void fetch(const Instruction& step, const char* own,
                                      float (&values)[Count]) {
  if (step.operand == Operand::kFloat16) return read_planes<__half>(own + step.offset, values);
  if (step.operand == Operand::kFloat32) return read_planes<float>(own + step.offset, values);
  if (step.operand == Operand::kBFloat16)
    return read_planes<__nv_bfloat16>(own + step.offset, values);
#pragma unroll
  for (float& value : values) value = step.constant;
}

template <class T, int Rank, int Runs>
__device__ __forceinline__ void write(const Map<Rank>& map, const Place<Rank> (&places)[Runs],
                                      const float (&values)[Runs * kRun]) {
#pragma unroll
  for (int r = 0; r < Runs; ++r) {
    T* first = in_register(places[r].template in<T>(map));
    if (map.has_vectors && places[r].count == kRun) {
#pragma unroll
      for (int k = 0; k < kRun; k += kPerVector<T>)
        store_global(first + k, rounded<T>(values + r * kRun + k));
    } else {
#pragma unroll
      for (int k = 0; k < kRun; ++k) {
        const char* element = stepped(reinterpret_cast<char*>(first), map.step, k * sizeof(T));
        if (k < places[r].count)
          *reinterpret_cast<T*>(const_cast<char*>(element)) = T(values[r * kRun + k]);
      }
    }
  }
}

// NaN if either is.
__device__ __forceinline__ float maximum(float x, float y) {
  if constexpr (!kAmpere)
    return y > x || y != y ? y : x;
  else
    asm("max.NaN.f32 %0, %0, %1;" : "+f"(x) : "f"(y));
  return x;
}

// These two are good to 2 ulp over the whole range, and have no branch.
__device__ __forceinline__ float div_full(float x, float y) {
  asm("div.full.f32 %0, %0, %1;" : "+f"(x) : "f"(y));
  return x;
}
__device__ __forceinline__ float sqrt_approx(float x) {
  asm("sqrt.approx.f32 %0, %0;" : "+f"(x));
  return x;
}

// Good to 2^-11.
__device__ __forceinline__ float tanh_approx(float x) {
  asm("tanh.approx.f32 %0, %0;" : "+f"(x));
  return x;
}

__device__ __forceinline__ float sigmoid(float x) {
  float sum = 1 + ex2_approx(-std::numbers::log2e_v<float> * x);
  asm("rcp.approx.ftz.f32 %0, %0;" : "+f"(sum));
  return sum;
}

__device__ __forceinline__ float gelu(float x) {
  constexpr auto kTerms = kGeluTerms;
  const float a = fminf(fabsf(x), kGeluEnd);
  float series = kTerms[0];
#pragma unroll
  for (std::size_t i = 1; i < kTerms.size(); ++i) series = fmaf(series, a, kTerms[i]);
  return fmaf(-a, ex2_approx(series), maximum(x, 0));
}

template <int Count>
__device__ __forceinline__ void combine(Code code, float (&xs)[Count], const float (&ys)[Count]) {
  const auto each = [&](const auto& function) {
#pragma unroll
    for (int i = 0; i < Count; ++i) xs[i] = function(xs[i], ys[i]);
  };
  if (code == Code::kAdd) return each([](float x, float y) { return x + y; });
  if (code == Code::kMultiply) return each([](float x, float y) { return x * y; });
  switch (code) {
    case Code::kSubtract:
      return each([](float x, float y) { return x - y; });
    case Code::kSubtractFrom:
      return each([](float x, float y) { return y - x; });
    case Code::kDivide:
      return each([](float x, float y) { return div_full(x, y); });
    case Code::kDivideInto:
      return each([](float x, float y) { return div_full(y, x); });
    case Code::kMinimum:
      return each([](float x, float y) { return -maximum(-x, -y); });
    case Code::kMaximum:
      return each([](float x, float y) { return maximum(x, y); });
    default:
      return each([](float x, float y) { return x > 0 ? x : x * y; });  // leaky_relu
  }
}

template <int Count>
__device__ __forceinline__ void transform(Code code, bool for_halves, float (&xs)[Count]) {
  const auto each = [&](const auto& function) {
#pragma unroll
    for (float& x : xs) x = function(x);
  };
  if (code == Code::kRelu) return each([](float x) { return maximum(x, 0); });
  switch (code) {
    case Code::kNegate:
      return each([](float x) { return -x; });
    case Code::kAbs:
      return each([](float x) { return fabsf(x); });
    case Code::kSigmoid:
      return each([](float x) { return sigmoid(x); });
    case Code::kTanh:
      if (for_halves) return each([](float x) { return tanh_approx(x); });
      return each([](float x) { return tanhf(x); });
    case Code::kSilu:
      return each([](float x) { return x * sigmoid(x); });
    case Code::kGelu:
      return each([](float x) { return gelu(x); });
    case Code::kGeluTanh:
      return each([](float x) { return x * sigmoid(x * fmaf(x * x, kGeluCubic, kGeluLinear)); });
    case Code::kExp:
      return each([](float x) { return expf(x); });
    case Code::kLog:
      return each([](float x) { return logf(x); });
    default:
      return each([](float x) { return sqrt_approx(x); });
  }
}

template <int Rank, int Runs>
__global__ void __launch_bounds__(kThreads)
    pointwise_kernel(const __grid_constant__ Params<Rank> p) {
  unsigned round = blockIdx.x;
  const int turn = p.round.peel(round);
  int chain = 0;
  while (turn >= p.block_ends[chain]) ++chain;
  const Program<Rank>& program = p.programs[chain];
  const unsigned block = round * program.blocks + turn - program.first_block;
  Place<Rank> places[Runs];
#pragma unroll
  for (int r = 0; r < Runs; ++r)
    places[r].find(program, (block * Runs + r) * kThreads + threadIdx.x);
  const Map<Rank>& out = p.maps[program.first_map];
  char* own = shared_memory() + threadIdx.x * kVectorBytes;

  // The next kernel is not let in early, which made small chains slower.
  griddepcontrol_wait();
#pragma unroll 1
  for (int i = 1; i <= program.input_count; ++i) {
    const Map<Rank> map = p.maps[program.first_map + i];
    map.dtype == DType::kFloat32 ? stage<std::uint32_t>(map, places, own)
                                 : stage<std::uint16_t>(map, places, own);
  }
  int at = program.first_step;
  const int end = at + program.step_count;
  Instruction step = p.steps[at];
  if constexpr (kAmpere) cp_async_commit_group(), cp_async_wait_group<0>();

  float accumulator[Runs * kRun];
  fetch(step, own, accumulator);
#pragma unroll 1
  while (++at < end) {
    step = p.steps[at];
    if (step.code >= Code::kNegate) {
      transform(step.code, out.dtype != DType::kFloat32, accumulator);
    } else if (step.code >= Code::kAdd) {
      float operand[Runs * kRun];
      fetch(step, own, operand);
      combine(step.code, accumulator, operand);
    } else if (step.code == Code::kLoad) {
      fetch(step, own, accumulator);
    } else {
#pragma unroll
      for (int i = 0; i < Runs * kRun / kPerVector<float>; ++i) {
        store_vector(own + step.offset + i * kPlaneBytes,
                     rounded<float>(accumulator + i * kPerVector<float>));
      }
    }
  }
  if (out.dtype == DType::kFloat16) return write<__half>(out, places, accumulator);
  if (out.dtype == DType::kFloat32) return write<float>(out, places, accumulator);
  write<__nv_bfloat16>(out, places, accumulator);
}

// Whether a run of neighbours along `dim` begins with an aligned vector.
bool has_aligned_runs(View<kRank> view, int dim) {
  view.size[dim] = kRun;  // its last may be a part of one
  return has_vectors_along(view, dim, kVectorBytes / element_size(view.dtype));
}

// How threads are laid over a chain's dimensions.
struct Walk {
  int order[kRank] = {5, 4, 3, 2, 1, 0};  // the fastest first
  int run_dim = kInner;
  // A spread run takes an element from each eighth of its dimension, so that a warp's scalar
  // accesses are to neighbours. Any other is of neighbours itself, for vectors.
  bool is_spread = false;

  explicit Walk(const Chain& chain) {
    const auto& size = chain.out().size;
    const int crossing = chain.crossing();
    const bool writes_vectors = size[kInner] >= kRun && has_aligned_runs(chain.out(), kInner);
    if (size[crossing] > size[kInner] && size[kInner] >= kSectorElements) {
      // A transposition: runs go along the longer side, and lanes along the shorter.
      run_dim = crossing;
      std::rotate(order + 1, order + kInner - crossing, order + kInner - crossing + 1);
    } else if (writes_vectors) {
      if (size[crossing] <= size[kInner])
        std::rotate(order, order + kInner - crossing, order + kInner - crossing + 1);
    } else {
      const auto* longest = std::ranges::max_element(size);
      if (*longest > 1) run_dim = static_cast<int>(longest - size);
      is_spread = chain.out().stride[run_dim] < kSectorElements;
    }
  }
};

int planes_of(DType dtype) { return kRun * element_size(dtype) / kVectorBytes; }

// For one run of each thread.
int planes_of(const Chain& chain) {
  int planes = 0, slots = 0;
  for (int i = 0; i < chain.input_count; ++i) planes += planes_of(chain.input(i).dtype);
  for (const Step& step : std::span(chain.steps, chain.step_count)) {
    if (step.code == Code::kSave) slots = std::max(slots, step.index + 1);
  }
  return planes + slots * planes_of(DType::kFloat32);
}

// Gathers chains, and launches them together.
template <int Rank, int Runs>
class Launch {
 public:
  explicit Launch(dispatch::Context& context) : context_(context) {}

  void add(const Chain& chain) {
    if (maps_ + 1 + chain.input_count > kMapsInLaunch || steps_ + chain.step_count > kStepsInLaunch)
      flush();
    const Walk walk(chain);
    const auto& size = chain.out().size;
    const std::int64_t length = size[walk.run_dim], along = ceil_div(length, kRun);

    Program<Rank>& program = params_.programs[chains_++];
    program.runs = chain.out().numel() / length * along;
    for (int i = 0; i < Rank; ++i) {
      const int dim = walk.order[i];
      if (dim == walk.run_dim) program.run_dim = i;
      if (i < Rank - 1) program.extents[i] = dim == walk.run_dim ? along : size[dim];
    }
    program.boundary = walk.is_spread ? length % along : length / kRun;
    program.shorter = walk.is_spread ? length / along : length % kRun;
    program.longer = walk.is_spread ? program.shorter + 1 : kRun;
    program.first_map = maps_, program.input_count = chain.input_count;
    program.first_step = steps_, program.step_count = chain.step_count;

    int plane = 0;
    for (int i = 0; i <= chain.input_count; ++i) {
      params_.maps[maps_++] = map_of(chain.views[i], walk, plane);
      if (i > 0) plane += Runs * planes_of(chain.views[i].dtype);
    }
    for (const Step& step : std::span(chain.steps, chain.step_count))
      params_.steps[steps_++] = instruction_of(step, params_.maps + program.first_map + 1, plane);

    shared_bytes_ = std::max(shared_bytes_, Runs * planes_of(chain) * kPlaneBytes);
  }

  void flush() {
    const std::span programs(params_.programs, chains_);
    std::int64_t runs = 0;
    for (const Program<Rank>& program : programs) runs += program.runs;
    const std::int64_t rounds = chains_ > 1 ? ceil_div(runs, kBlocksInRound * Runs * kThreads) : 1;
    int blocks = 0;
    for (int i = 0; i < chains_; ++i) {
      programs[i].first_block = blocks;
      programs[i].blocks = ceil_div(programs[i].runs, rounds * Runs * kThreads);
      params_.block_ends[i] = blocks += programs[i].blocks;
    }
    params_.round = blocks;
    launch(context_, pointwise_kernel<Rank, Runs>,
           Grid{rounds * blocks, kThreads, shared_bytes_}.early(), params_);
    chains_ = maps_ = steps_ = shared_bytes_ = 0;
  }

 private:
  static Map<Rank> map_of(const View<kRank>& view, const Walk& walk, int plane) {
    const std::int64_t spacing = walk.is_spread ? ceil_div(view.size[walk.run_dim], kRun) : 1;
    Map<Rank> map{view.at<char>(),
                  static_cast<unsigned>(view.stride[walk.run_dim] * spacing),
                  view.dtype,
                  !walk.is_spread && has_aligned_runs(view, walk.run_dim),
                  static_cast<std::uint8_t>(plane),
                  {}};
    for (int i = 0; i < Rank; ++i) {
      const int dim = walk.order[i];
      map.stride[i] = view.stride[dim] * (dim == walk.run_dim && !walk.is_spread ? kRun : 1);
    }
    return map;
  }

  static Instruction instruction_of(const Step& step, const Map<Rank>* inputs, int first_saved) {
    Operand operand = Operand::kConstant;
    int plane = 0;
    if (step.source == Source::kInput) {
      operand = static_cast<Operand>(inputs[step.index].dtype), plane = inputs[step.index].plane;
    } else if (step.source == Source::kSaved) {
      operand = Operand::kFloat32;
      plane = first_saved + step.index * Runs * planes_of(DType::kFloat32);
    }
    return {step.code, operand, static_cast<std::uint16_t>(plane * kPlaneBytes), step.constant};
  }

  dispatch::Context& context_;
  Params<Rank> params_{};
  int chains_ = 0, maps_ = 0, steps_ = 0, shared_bytes_ = 0;
};

template <int Rank, int Runs>
void launch_all(std::span<const Chain> chains, dispatch::Context& context) {
  Launch<Rank, Runs> launch(context);
  for (const Chain& chain : chains) launch.add(chain);
  launch.flush();
}

void check_reach(const View<kRank>& view) {
  std::int64_t last = 0;
  for (int dim = 0; dim < kRank; ++dim) last += (view.size[dim] - 1) * view.stride[dim];
  if (last >= INT32_MAX)
    throw std::invalid_argument("_pointwise: on CUDA a tensor must span fewer than 2^31 elements");
}

void pointwise(const dispatch::PointwiseArgs& args, dispatch::Context& context) {
  bool is_usual = true;
  for (const Chain& chain : args.chains) {
    std::for_each_n(chain.views, 1 + chain.input_count, check_reach);
    is_usual &= chain.out().size[kInner - kUsualRank] == 1 &&
                kUsualRuns * planes_of(chain) * kPlaneBytes <= kMostSharedBytes;
  }
  is_usual ? launch_all<kUsualRank, kUsualRuns>(args.chains, context)
           : launch_all<kRank, 1>(args.chains, context);
}

}  // namespace

PERCEPT_REGISTER_CUDA(pointwise_stub, pointwise);

}  // namespace percept::cuda
