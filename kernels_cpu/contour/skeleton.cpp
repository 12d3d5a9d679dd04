// Thinning on the CPU. Each pass is one loop over the packed image, which the compiler vectorises.
#include "dispatch/stubs/contour/skeleton.h"

#include <algorithm>

#include "kernels_cpu/simd.h"
#include "kernels_cpu/tasks.h"

namespace percept::cpu {
namespace {

using dispatch::kWordPixels;
using dispatch::skeleton_stub;
using dispatch::SkeletonArgs;

// Returns whether a pixel was deleted.
template <int Pass>
bool thin(const std::uint32_t* __restrict source, std::uint32_t* __restrict target,
          std::int64_t words, int pitch) {
  std::uint32_t deleted = 0;
  for (std::int64_t i = 0; i < words; ++i) {
    target[i] = dispatch::thinned(source + i, pitch, Pass);
    deleted |= target[i] ^ source[i];
  }
  return deleted != 0;
}

void skeleton(const SkeletonArgs& args, dispatch::Context& context) {
  auto* memory = context.scratch<std::uint32_t>(2 * args.all_words());
  std::fill_n(memory, 2 * args.all_words(), 0);
  std::uint32_t *source = memory + args.first_word(), *target = source + args.all_words();
  const int width = args.width, pitch = args.pitch();

  Tasks(context, args.height, width).run([&](std::int64_t y, int) {
    const std::uint8_t* mask = args.mask + y * width;
    for (int x = 0; x < width; x += kWordPixels) {
      std::uint32_t word = 0;
      for (int bit = 0; bit < std::min(kWordPixels, width - x); ++bit) {
        word |= std::uint32_t{mask[x + bit] != 0} << bit;
      }
      source[y * pitch + x / kWordPixels] = word;
    }
  });
  for (bool changed = true; changed;) {
    changed = false;
    unroll<dispatch::kThinningPasses>([&](auto pass) {
      changed |= thin<pass>(source, target, args.image_words(), pitch);
      std::swap(source, target);
    });
  }
  Tasks(context, args.height, width).run([&](std::int64_t y, int) {
    const std::uint32_t* words = source + y * pitch;
    bool* out = args.out + y * width;
    for (int x = 0; x < width; ++x) out[x] = (words[x / kWordPixels] >> x % kWordPixels & 1) != 0;
  });
}

}  // namespace

PERCEPT_REGISTER_CPU(skeleton_stub, skeleton);

}  // namespace percept::cpu
