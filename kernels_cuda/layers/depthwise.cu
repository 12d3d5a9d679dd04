// A depthwise convolution of 3x3, 5x5 or 7x7, with a stride of 1 or 2. A block brings a tile's
// region of 32 channels into shared memory. A lane keeps one channel's weights in registers, and
// takes patches of 4x4 results, for which it reads and converts each input once.
#include "kernels_cuda/layers/thin_convolution.cuh"

namespace percept::cuda::thin {
namespace {

constexpr int kSlab = kWarp;  // channels
constexpr int kPatch = 4;     // 7x7 has eight multiply-adds for each input that it reads
constexpr int kPatchesAcross = 4, kTileWidth = kPatchesAcross * kPatch;
constexpr int kWarps = 8, kThreads = kWarps * kWarp;
// One patch for each warp, or two, which have less halo and share their weights.
constexpr int kFewRows = kWarps / kPatchesAcross * kPatch, kManyRows = 2 * kFewRows;

struct Params {
  Args args;
  Tiles tiles;
  Extent slabs;
};

template <class T, int Size, int Stride>
struct Depthwise {
  static constexpr int kTaps = Size * Size;
  static constexpr int kVectors = kSlab / kPerVector<T>;
  __host__ __device__ static constexpr int reach(int results) {
    return (results - 1) * Stride + Size;
  }
  static constexpr int kRegionWidth = reach(kTileWidth);

  static int shared_bytes(int rows) {
    return (kTaps + reach(rows) * kRegionWidth) * kSlab * int{sizeof(T)};
  }

  __device__ __forceinline__ static void stage_tile(const Params& p, Tiles::Corner corner,
                                                    int first_channel, T* weights, T* region) {
    const Args& args = p.args;
    const int within = threadIdx.x % kVectors * kPerVector<T>;
    const bool exists = first_channel + within < args.outputs();
    const int channel = exists ? first_channel + within : 0;
    for (int tap = threadIdx.x / kVectors; tap < kTaps; tap += kThreads / kVectors) {
      stage(weights + tap * kSlab + within,
            args.weight.at<const T>(channel) + std::int64_t{tap} * args.outputs(), exists);
    }
    const T* image = in_register(args.input.at<const T>(corner.image, channel));
    const int top = corner.y * Stride - args.padding_y, left = corner.x * Stride - args.padding_x;
    const unsigned pixels = reach(p.tiles.height) * kRegionWidth;
    for (unsigned pixel = threadIdx.x / kVectors; pixel < pixels; pixel += kThreads / kVectors) {
      const int y = top + pixel / kRegionWidth, x = left + pixel % kRegionWidth;
      const bool valid = exists && is_within(y, args.height()) && is_within(x, args.width());
      stage(region + pixel * kSlab + within, image + (valid ? offset_of(args.input, y, x) : 0),
            valid);
    }
  }

  __device__ __forceinline__ static void add_patch(const T* first, const float (&weights)[kTaps],
                                                   float (&sums)[kPatch * kPatch]) {
#pragma unroll
    for (int y = 0; y < reach(kPatch); ++y) {
      float row[reach(kPatch)];
#pragma unroll
      for (int x = 0; x < reach(kPatch); ++x) row[x] = first[(y * kRegionWidth + x) * kSlab];
#pragma unroll
      for (int kx = 0; kx < Size; ++kx) {
#pragma unroll
        for (int i = 0; i < kPatch * kPatch; ++i) {
          const int ky = y - i / kPatch * Stride;
          if (ky >= 0 && ky < Size)
            sums[i] += row[i % kPatch * Stride + kx] * weights[ky * Size + kx];
        }
      }
    }
  }
};

template <class T>
__device__ __forceinline__ void store_patch(const Args& args, T* target, int rows, int columns,
                                            const float (&sums)[kPatch * kPatch]) {
#pragma unroll
  for (int y = 0; y < kPatch; ++y, target += args.out.stride[2]) {
    T* pixel = in_register(target);
#pragma unroll
    for (int x = 0; x < kPatch; ++x, pixel = in_register(pixel + args.out.stride[3])) {
      if (y < rows && x < columns) *pixel = T(sums[y * kPatch + x]);
    }
  }
}

// The weights of 7x7 leave registers for three blocks on a multiprocessor.
template <class T, int Size, int Stride>
__global__ void __launch_bounds__(kThreads, Size == 7 ? 3 : 4)
    depthwise_kernel(const __grid_constant__ Params p) {
  using Shape = Depthwise<T, Size, Stride>;
  const Args& args = p.args;
  T* staged = reinterpret_cast<T*>(shared_memory());
  T* region = staged + Shape::kTaps * kSlab;
  unsigned tile = blockIdx.x;
  const int first_channel = p.slabs.peel(tile) * kSlab, lane = threadIdx.x % kWarp;
  const auto corner = p.tiles.corner(tile);
  griddepcontrol_wait();
  Shape::stage_tile(p, corner, first_channel, staged, region);
  const int channel = first_channel + lane, warp = warp_in_block();
  const float bias = bias_of(args, channel);
  await_staged();

  const int x = warp % kPatchesAcross * kPatch, columns = args.out_width() - corner.x - x;
  if (columns <= 0 || channel >= args.outputs()) return;
  float weights[Shape::kTaps];
#pragma unroll
  for (int tap = 0; tap < Shape::kTaps; ++tap) weights[tap] = staged[tap * kSlab + lane];
  const int rows = min(p.tiles.height, args.out_height() - corner.y);
#pragma unroll 1
  for (int y = warp / kPatchesAcross * kPatch; y < rows; y += kFewRows) {
    float sums[kPatch * kPatch];
    for (float& sum : sums) sum = bias;
    Shape::add_patch(region + (y * Shape::kRegionWidth + x) * Stride * kSlab + lane, weights, sums);
    activate(args, sums);
    store_patch(args, args.out.at<T>(corner.image, channel, corner.y + y, corner.x + x), rows - y,
                columns, sums);
  }
}

template <class T, int Size, int Stride>
bool try_with(const Args& args, dispatch::Context& context) {
  using Shape = Depthwise<T, Size, Stride>;
  if (args.kernel_height() != Size || args.kernel_width() != Size || args.stride_y != Stride ||
      args.stride_x != Stride) {
    return false;
  }
  const DeviceTraits& device = device_traits(context);
  const int slabs = ceil_div(args.outputs(), kSlab);
  const bool is_tall =
      Stride == 1 &&
      Tiles(args, kManyRows, kTileWidth).count * slabs >= 2 * device.multiprocessors &&
      Shape::shared_bytes(kManyRows) <= device.shared_bytes_for(3);
  const Tiles tiles(args, is_tall ? kManyRows : kFewRows, kTileWidth);
  const int bytes = Shape::shared_bytes(tiles.height);
  if (bytes > device.shared_bytes) return false;
  launch(context, depthwise_kernel<T, Size, Stride>,
         Grid{tiles.count * slabs, kThreads, bytes}.early(), Params{args, tiles, slabs});
  return true;
}

}  // namespace

bool try_depthwise(const Args& args, dispatch::Context& context) {
  return with_type(args, [&]<class T>(T) {
    return has_small_images(args.input) && has_vectors_along(args.input, 1, kPerVector<T>) &&
           has_vectors_along(args.weight, 0, kPerVector<T>) &&
           (try_with<T, 3, 1>(args, context) || try_with<T, 3, 2>(args, context) ||
            try_with<T, 5, 1>(args, context) || try_with<T, 5, 2>(args, context) ||
            try_with<T, 7, 1>(args, context) || try_with<T, 7, 2>(args, context));
  });
}

}  // namespace percept::cuda::thin
