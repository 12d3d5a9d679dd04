// Convex upsampling on the CPU. A tile's weights are brought into lines, whatever their layout;
// vectors go across the pixels of the input, and the result's lines are zipped into its rows.
#include "kernels_cpu/sampling/upsample_tiles.h"

namespace percept::cpu {
namespace {

using dispatch::convex_upsample_stub;

template <class Real>
void blend(const UpsampleTiles<Real>& tiles, int count, const Real* halo, const Real* weight_lines,
           Real* out_lines) {
  const auto scale = static_cast<Real>(tiles.in.scale);
  for (std::int64_t line = 0; line < tiles.blends; ++line) {
    for (int x = 0; x < count; x += kLanes<Real>) {
      Vec<Real> weights[kNine];
      tiles.load_weights(weight_lines + line * kNine * tiles.pitch + x, weights);
      for (std::int64_t c = 0; c < tiles.channels; ++c) {
        Vec<Real> sum(0);
        unroll<kNine>(
            [&](auto k) { sum = mul_add(weights[k], tiles.neighbour(halo + x, c, k), sum); });
        store(out_lines + (line * tiles.channels + c) * tiles.pitch + x, sum * scale);
      }
    }
  }
}

void upsample(const dispatch::UpsampleArgs& args, dispatch::Context& context) {
  with_real(args.input.dtype, [&]<class Real>(Real) {
    const UpsampleTiles<Real> tiles(args);
    const auto weights = tiles.lines(context, args.weights), out = tiles.lines(context, args.out);
    Tasks tasks = tiles.tasks(context);
    const auto halos = tasks.scratch<Real>(tiles.halo_size());
    const auto weight_lines = tasks.scratch<Real>(tiles.blends * kNine * tiles.pitch);
    const auto out_lines = tasks.scratch<Real>(tiles.blends * tiles.channels * tiles.pitch);
    tasks.run([&](std::int64_t task, int worker) {
      const Segment at = tiles.segments[task];
      tiles.read_halo(at, halos[worker]);
      for (int i = 0; i < tiles.factor; i += tiles.rows) {
        weights.read(at, i, weight_lines[worker]);
        blend(tiles, at.count, halos[worker], weight_lines[worker], out_lines[worker]);
        out.write(at, i, out_lines[worker]);
      }
    });
  });
}

}  // namespace

PERCEPT_REGISTER_CPU(convex_upsample_stub, upsample);

}  // namespace percept::cpu
