// Thinning on CUDA: a launch per pass, a thread per word. The host looks once per round of eight
// whether anything changed.
#include "dispatch/stubs/contour/skeleton.h"

#include <utility>

#include "dispatch/arithmetic.h"
#include "kernels_cuda/runtime.cuh"

namespace percept::cuda {
namespace {

using dispatch::ceil_div;
using dispatch::skeleton_stub;

constexpr int kThreads = 256;
static_assert(dispatch::kWordPixels == kWarp);

struct Params : dispatch::SkeletonArgs {
  std::uint32_t *source, *target, *changed;
  int pass;
};

// A warp per word.
__global__ void __launch_bounds__(kThreads) pack_kernel(const __grid_constant__ Params p) {
  const std::int64_t word = global_thread() / kWarp;
  if (word >= p.image_words()) return;
  const int y = static_cast<int>(word) / p.pitch();
  const int x = static_cast<int>(word) % p.pitch() * kWarp + threadIdx.x % kWarp;
  const unsigned bits = __ballot_sync(kAllLanes, x < p.width && p.mask[p.index(y, x)] != 0);
  if (threadIdx.x % kWarp == 0) p.source[word] = bits;
}

__global__ void __launch_bounds__(kThreads) thin_kernel(const __grid_constant__ Params p) {
  const std::int64_t word = global_thread();
  if (word >= p.image_words()) return;
  const std::uint32_t left = dispatch::thinned(p.source + word, p.pitch(), p.pass);
  p.target[word] = left;
  if (left != p.source[word]) *p.changed = 1;
}

__global__ void __launch_bounds__(kThreads) unpack_kernel(const __grid_constant__ Params p) {
  if (global_thread() >= p.pixels()) return;
  const int pixel = static_cast<int>(global_thread()), y = pixel / p.width, x = pixel % p.width;
  p.out[pixel] = p.source[y * p.pitch() + x / kWarp] >> x % kWarp & 1;
}

void skeleton(const dispatch::SkeletonArgs& args, dispatch::Context& context) {
  const std::int64_t words = 2 * args.all_words();
  auto* memory = context.scratch<std::uint32_t>(words + 1);
  Params params{args, memory + args.first_word(), memory + args.all_words() + args.first_word(),
                memory + words, 0};
  fill_bytes(context, memory, 0, words * sizeof *memory);
  launch(context, pack_kernel, {ceil_div(args.image_words() * kWarp, kThreads), kThreads}, params);
  do {
    fill_bytes(context, params.changed, 0, sizeof *params.changed);
    for (params.pass = 0; params.pass < dispatch::kThinningPasses; ++params.pass) {
      launch(context, thin_kernel, {ceil_div(args.image_words(), kThreads), kThreads}, params);
      std::swap(params.source, params.target);
    }
  } while (read_back(context, params.changed) != 0);
  launch(context, unpack_kernel, {ceil_div(args.pixels(), kThreads), kThreads}, params);
}

}  // namespace

PERCEPT_REGISTER_CUDA(skeleton_stub, skeleton);

}  // namespace percept::cuda
