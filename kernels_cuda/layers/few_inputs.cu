// A convolution with few inputs, in half precision on tensor cores. A block keeps the weights of a
// slab of outputs in shared memory and takes tile after tile, a row of 32 pixels for each warp.
//
// The depth of the product is every tap's channels, padded to whole words of two. The tile's region
// of the input is in shared memory in such words, and a table says where each word of the depth is
// from a window's corner, so the windows are never written out.
#include <algorithm>
#include <limits>

#include "kernels_cuda/layers/thin_convolution.cuh"
#include "kernels_cuda/tensor_core.cuh"

namespace percept::cuda::thin {
namespace {

constexpr int kUnit = 16;  // pixels, outputs or depth of a product
[[maybe_unused]] constexpr int kUnitWords = kUnit / 2;
constexpr int kRowUnits = 2, kTileWidth = kRowUnits * kUnit;
// A taller tile has less halo, but many small blocks hide each other's loads better.
constexpr int kRows = 4, kThreads = kRows * kWarp;
// A run of outputs is a vector for each of a pixel's four lanes.
constexpr int kRun = 32;
// The blocks whose registers fit a multiprocessor.
template <int Slab>
constexpr int kResident = Slab == kRun ? 6 : 4;
// For each thread: its whole share of the region for 3 inputs, 7x7 and a stride of 2, and of the
// weights for 2 inputs.
[[maybe_unused]] constexpr int kWordsInFlight = 16, kVectorsInFlight = 7;

struct Params {
  Args args;
  Tiles tiles;
  Extent slabs, pixel_words, kernel_width, region_width;
  int region_pixels;
  int depth;  // in whole units
  bool stores_vectors;
};

template <class T, int Slab>
struct Shared {
  static constexpr int kPitch = transposed_pitch(Slab);
  float* biases;
  T* weights;    // [depth][kPitch]
  int* offsets;  // -1 past the last tap
  std::uint32_t* region;

  __device__ __forceinline__ explicit Shared(const Params& p)
      : biases(reinterpret_cast<float*>(shared_memory())),
        weights(reinterpret_cast<T*>(biases + Slab)),
        offsets(reinterpret_cast<int*>(weights + p.depth * kPitch)),
        region(reinterpret_cast<std::uint32_t*>(offsets + p.depth / 2)) {}

  static int bytes(const Params& p) {
    return (Slab + p.depth * kPitch / 2 + p.depth / 2 + p.region_pixels * p.pixel_words) *
           int{sizeof(float)};
  }
};

// A lane gets two neighbouring columns of each eight. The words of a run are transposed here, so
// that those of a lane are consecutive outputs.
template <class T, int Slab>
__device__ __forceinline__ void load_weights(const Params& p, const Shared<T, Slab>& shared,
                                             int first_output) {
  const Args& args = p.args;
  constexpr int kVectors = Slab / kPerVector<T>;
  const float bias = bias_of(args, first_output + threadIdx.x % Slab);
  const int vector = threadIdx.x % kVectors, output = first_output + vector * kPerVector<T>;
  constexpr int kStep = kThreads / kVectors;
  for (int first = threadIdx.x / kVectors; first < p.depth; first += kVectorsInFlight * kStep) {
    Vector<std::uint32_t> loaded[kVectorsInFlight];
#pragma unroll
    for (int i = 0; i < kVectorsInFlight; ++i) {
      const unsigned depth = first + i * kStep;
      unsigned tap = depth / 2;
      const int channel = 2 * p.pixel_words.peel(tap) + depth % 2;
      loaded[i] = load_vector<std::uint32_t>(
          args.weight.at<const T>() + ((tap * args.inputs() + channel) * args.outputs() + output),
          is_within(tap, args.taps()) && channel < args.inputs() && output < args.outputs());
    }
#pragma unroll
    for (int i = 0; i < kVectorsInFlight; ++i) {
      if (first + i * kStep >= p.depth) break;
      auto* run = reinterpret_cast<std::uint32_t*>(
          shared.weights + (first + i * kStep) * shared.kPitch + vector / 4 * kRun);
#pragma unroll
      for (int k = 0; k < 4; ++k) run[4 * k + vector % 4] = loaded[i][k];
    }
  }
  if (threadIdx.x < Slab) shared.biases[threadIdx.x] = bias;
}

[[maybe_unused]] __device__ __forceinline__ void list_offsets(const Params& p, int* offsets) {
  for (int i = threadIdx.x; i < p.depth / 2; i += kThreads) {
    unsigned rest = i;
    const int word = p.pixel_words.peel(rest), x = p.kernel_width.peel(rest), y = rest;
    offsets[i] = y < p.args.kernel_height() ? (y * p.region_width + x) * p.pixel_words + word : -1;
  }
}

// A pixel has Words words.
template <int Words>
__device__ __forceinline__ void load_region(const Params& p, Tiles::Corner corner,
                                            std::uint32_t* region) {
  constexpr int kPixels = kWordsInFlight / Words;
  const Args& args = p.args;
  const int top = corner.y * args.stride_y - args.padding_y;
  const int left = corner.x * args.stride_x - args.padding_x;
  const auto* image = in_register(args.input.at<const std::uint16_t>(corner.image));
  const unsigned channel_step = args.input.stride[1];
#pragma unroll 1
  for (int first = 0; first < p.region_pixels; first += kPixels * kThreads) {
    std::uint32_t values[kPixels][2 * Words] = {};
#pragma unroll
    for (int k = 0; k < kPixels; ++k) {
      if (first + k * kThreads >= p.region_pixels) break;
      unsigned rest = first + k * kThreads + threadIdx.x;
      const bool exists = is_within(rest, p.region_pixels);
      const int x = left + p.region_width.peel(rest), y = top + rest;
      const bool valid = exists && is_within(y, args.height()) && is_within(x, args.width());
      const unsigned at = offset_of(args.input, y, x);
#pragma unroll
      for (int c = 0; c < 2 * Words; ++c) {
        if (valid && (c < 2 * Words - 1 || c < args.inputs())) {
          values[k][c] = image[at + c * channel_step];
        }
      }
    }
#pragma unroll
    for (int k = 0; k < kPixels; ++k) {
      const int pixel = first + k * kThreads + threadIdx.x;
      if (pixel >= p.region_pixels) break;
#pragma unroll
      for (int word = 0; word < Words; ++word) {
        region[pixel * Words + word] = values[k][2 * word] | values[k][2 * word + 1] << 16;
      }
    }
  }
}

template <class T, int Slab>
__device__ __forceinline__ void multiply(const Params& p, const Shared<T, Slab>& shared, int row,
                                         FragmentC (&sums)[kRowUnits][Slab / kUnit]) {
  const int window_step = p.args.stride_x * p.pixel_words;
  const std::uint32_t* window = shared.region +
                                row * p.args.stride_y * p.region_width * p.pixel_words +
                                fragment_row() * window_step;
  // Past the last tap the weights are 0, but an input might be infinite.
  const auto add = [&](int step, bool is_last) {
    const int* offsets = shared.offsets + step * kUnitWords + fragment_word();
    const int offset[] = {offsets[0], offsets[kUnitWords / 2]};
    Fragment<T, Operand::kA> a[kRowUnits];
#pragma unroll
    for (int i = 0; i < 4 * kRowUnits; ++i) {
      const Quarter<Operand::kA> quarter(i % 4);
      const int at = offset[quarter.vector];
      const std::uint32_t word =
          window[(i / 4 * kUnit + quarter.row) * window_step + (is_last ? max(at, 0) : at)];
      a[i / 4].words[i % 4] = is_last ? word & ~(at >> 31) : word;
    }
#pragma unroll
    for (int n = 0; n < Slab / kUnit; ++n) {
      const auto b = load_transposed<Operand::kB>(
          shared.weights + (step * shared.kPitch + n) * kUnit, shared.kPitch);
#pragma unroll
      for (int m = 0; m < kRowUnits; ++m) sums[m][n].add_product(a[m], b);
    }
  };
  const int last = p.depth / kUnit - 1;
  add(last, true);
#pragma unroll 2
  for (int step = 0; step < last; ++step) add(step, false);
}

// Stores a run of outputs for the lane's four pixels.
template <class T, int Units>
__device__ __forceinline__ void store_run(const Params& p,
                                          const FragmentC (&sums)[kRowUnits][Units], int run,
                                          const float* biases, T* target, int pixels, int outputs) {
  constexpr int kCount = kPerVector<T>;
  const int output = run * kRun + fragment_word() * kCount;
  if (output >= outputs) return;
  const auto bias = *reinterpret_cast<const Vector<float, kCount>*>(biases + output);
  float values[2 * kRowUnits * kCount];
#pragma unroll
  for (int i = 0; i < 2 * kRowUnits * kCount; ++i) {
    const int pixel = i / kCount, k = i % kCount;
    values[i] =
        bias[k] +
        sums[pixel / 2][2 * run + k / 4].values[k / 2 % 2][FragmentC::index(pixel % 2, k % 2)];
  }
  activate(p.args, values);
#pragma unroll
  for (int pixel = 0; pixel < 2 * kRowUnits; ++pixel) {
    const int x = 8 * pixel + fragment_row();
    if (x >= pixels) break;
    Vector<T> rounded;
#pragma unroll
    for (int k = 0; k < kCount; ++k) rounded[k] = T(values[pixel * kCount + k]);
    T* first = target + x * p.args.out.stride[3] + output;
    if (p.stores_vectors) {
      store_global(first, rounded);
    } else {
#pragma unroll
      for (int k = 0; k < kCount; ++k) first[k] = rounded[k];
    }
  }
}

template <class T, int Slab>
__global__ void __launch_bounds__(kThreads, kResident<Slab>)
    few_inputs_kernel(const __grid_constant__ Params p) {
  if constexpr (kAmpere) {
    const Args& args = p.args;
    const Shared<T, Slab> shared(p);
    unsigned tile = blockIdx.x;
    const int first_output = p.slabs.peel(tile) * Slab, row = warp_in_block();
    list_offsets(p, shared.offsets);
    griddepcontrol_wait();
    load_weights(p, shared, first_output);
    for (const unsigned step = gridDim.x / p.slabs; tile < p.tiles.count; tile += step) {
      const auto corner = p.tiles.corner(tile);
      if (p.pixel_words == 1) load_region<1>(p, corner, shared.region);
      if (p.pixel_words == 2) load_region<2>(p, corner, shared.region);
      if (p.pixel_words == 3) load_region<3>(p, corner, shared.region);
      if (p.pixel_words == 4) load_region<4>(p, corner, shared.region);
      __syncthreads();
      FragmentC sums[kRowUnits][Slab / kUnit];
      multiply(p, shared, row, sums);
      __syncthreads();
      if (corner.y + row >= args.out_height()) continue;
      T* target = args.out.at<T>(corner.image, first_output, corner.y + row, corner.x);
#pragma unroll
      for (int run = 0; run < Slab / kRun; ++run) {
        store_run(p, sums, run, shared.biases, target, args.out_width() - corner.x,
                  args.outputs() - first_output);
      }
    }
  }
}

template <class T, int Slab>
bool try_with(const Args& args, dispatch::Context& context) {
  if (!has_vectors_along(args.weight, 0, kPerVector<T>)) return false;
  const DeviceTraits& device = device_traits(context);
  Params p{};
  p.args = args;
  p.slabs = ceil_div(args.outputs(), Slab);
  p.tiles = Tiles(args, kRows, kTileWidth);
  p.pixel_words = ceil_div(args.inputs(), 2);
  p.kernel_width = args.kernel_width();
  p.region_width = (kTileWidth - 1) * args.stride_x + args.kernel_width();
  p.region_pixels = ((kRows - 1) * args.stride_y + args.kernel_height()) * p.region_width;
  p.depth = round_up(args.taps() * 2 * p.pixel_words, kUnit);
  p.stores_vectors = has_vectors_along(args.out, 1, kPerVector<T>);
  const int bytes = Shared<T, Slab>::bytes(p);
  if (bytes > device.shared_bytes || p.tiles.count > std::numeric_limits<int>::max()) return false;
  int resident = kResident<Slab>;
  while (bytes > device.shared_bytes_for(resident)) --resident;
  const std::int64_t for_each_slab =
      std::clamp<std::int64_t>(resident * device.multiprocessors / p.slabs, 1, p.tiles.count);
  launch(context, few_inputs_kernel<T, Slab>,
         Grid{for_each_slab * p.slabs, kThreads, bytes}.early(), p);
  return true;
}

}  // namespace

bool try_few_inputs(const Args& args, dispatch::Context& context) {
  return has_tensor_cores(context, args.out.dtype) && has_small_images(args.input) &&
         with_type(args, [&]<class T>(T) {
           if constexpr (sizeof(T) == 2) {
             return args.outputs() <= kRun ? try_with<T, kRun>(args, context)
                                           : try_with<T, 2 * kRun>(args, context);
           } else {
             return false;
           }
         });
}

}  // namespace percept::cuda::thin
