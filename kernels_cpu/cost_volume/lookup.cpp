// The window lookup on the CPU.
//
// The levels are packed pixel by pixel once. Then, a strip of f1 at a time (strip.h), the dot
// products at integer points are taken with vectors across channels, and blended into taps with
// vectors across pixels, which is how the result is laid out.
#include "dispatch/stubs/cost_volume/lookup.h"

#include "kernels_cpu/cost_volume/lattice_dots.h"
#include "kernels_cpu/cost_volume/pixels.h"
#include "kernels_cpu/cost_volume/strip.h"
#include "kernels_cpu/storage.h"
#include "kernels_cpu/tasks.h"

namespace percept::cpu {
namespace {

using dispatch::Context;
using dispatch::lookup_stub;
using dispatch::LookupArgs;

template <class Stored, class Real>
void blend(const LookupArgs& args, const Strip<Real>& strip, int level, const Patch& patch,
           const Real* dots) {
  using V = Vec<Real>;
  // An axis that does not blend has fraction 0 and takes its second point from the first.
  const int right = args.window.x.blends ? kSlotPitch : 0;
  const int below = args.window.y.blends ? patch.x.points * kSlotPitch : 0;
  const V scale(static_cast<Real>(args.scale)), one(1);
  for (int i = 0; i < patch.y.taps; ++i) {
    for (int j = 0; j < patch.x.taps; ++j) {
      for (int row = 0; row < strip.height; ++row) {
        Stored* out = args.out.at<Stored>(strip.batch, level, patch.y.first_tap + i,
                                          patch.x.first_tap + j, strip.y + row, strip.x);
        for (int column = 0; column < strip.width; column += kLanes<Real>) {
          const int slot = row * kStripWidth + column;
          const V fy = load(strip.fy + slot), fx = load(strip.fx + slot);
          const auto along_x = [&](const Real* left) {
            const V near = load(left) * (one - fx);
            return right != 0 ? mul_add(load(left + right), fx, near) : near;
          };
          const Real* corner = dots + patch.corner(i, j) + slot;
          V tap = along_x(corner);
          if (below != 0) tap = mul_add(along_x(corner + below), fy, tap * (one - fy));
          store(out + column, tap * scale, strip.width - column);
        }
      }
    }
  }
}

template <class Real>
void lookup_in(const LookupArgs& args, Context& context) {
  PixelMap<Real> maps[dispatch::kMaxLevels];
  for (int l = 0; l < args.level_count; ++l)
    maps[l] = PixelMap<Real>::from(args.levels[l], context);

  const StripGrid grid(args.f1);
  const std::int64_t channels = padded_channels<Real>(args.f1);
  const std::int64_t cost = args.out.numel() / grid.count() * (channels + 1);
  constexpr int kDots = kMaxLatticePoints * kSlotPitch;
  Tasks tasks(context, grid.count(), cost);
  tasks.run_with<Real>(kDots + kSlots * channels, [&](std::int64_t index, Real* dots) {
    Real* packed = dots + kDots;
    Strip<Real> strip = grid.strip<Real>(index);
    strip.pack(args.f1, packed);
    for (int level = 0; level < args.level_count; ++level) {
      strip.place(args, level);
      for_each_patch(args.window, [&](const Patch& patch) {
        lattice_dots(strip, patch, packed, channels, maps[level], dots);
        with_stored<Real>(args.out.dtype, [&]<class Stored>(Stored) {
          blend<Stored>(args, strip, level, patch, dots);
        });
      });
    }
  });
}

void lookup(const LookupArgs& args, Context& context) {
  with_real(args.f1.dtype, [&]<class Real>(Real) { lookup_in<Real>(args, context); });
}

}  // namespace

PERCEPT_REGISTER_CPU(lookup_stub, lookup);

}  // namespace percept::cpu
