// Deformable attention on the CPU. A task takes a block of rows. It finds their corners with
// vectors across the rows, and then sums each row's with vectors across the channels.
#include "kernels_cpu/sampling/deformable_points.h"

namespace percept::cpu {
namespace {

using dispatch::deformable_attention_stub;

constexpr int kChains = 8;  // of multiply-adds, to hide their latency

template <class Stored, class Real>
void attend(const PointBlock<Real>& block, const dispatch::View<4>& out) {
  const Extent extent(block.in.value);
  const std::int64_t channels = out.size[3];
  for (int row = 0; row < block.size; ++row) {
    Stored* target = block.rows[row].template in<Stored>(out);
    for_each_slab<Real>(channels, [&](std::int64_t first, auto whole) {
      constexpr int kVectors = std::max<int>(whole, 1);
      constexpr int kSums = std::min(kCorners, kChains / kVectors);
      Vec<Real> sums[kVectors][kSums];
      unroll<kVectors * kSums>([&](auto i) { sums[i / kSums][i % kSums] = Vec<Real>(0); });
      for (int p = 0; p < block.points; ++p) {
        unroll<kCorners>([&](auto k) {
          const int corner = block.corner(p, k) + row;
          const Stored* pixel = block.template pixel<const Stored>(corner) + first;
          const Vec<Real> factor(block.factors[corner]);
          unroll<kVectors>([&](auto v) {
            const Vec<Real> values = whole > 0 ? load(pixel + v * kLanes<Real>)
                                               : extent.load_at_least(pixel, channels - first);
            sums[v][k % kSums] = mul_add(factor, values, sums[v][k % kSums]);
          });
        });
      }
      unroll<kVectors>([&](auto v) {
        unroll<kSums - 1>([&](auto i) { sums[v][0] += sums[v][i + 1]; });
        store(target + first + v * kLanes<Real>, sums[v][0],
              whole > 0 ? kLanes<Real> : channels - first);
      });
    });
  }
}

void deformable_attention(const dispatch::DeformableArgs& args, dispatch::Context& context) {
  with_real(args.value.dtype, [&]<class Real>(Real) {
    BlockTasks<Real>(args, context).run([&](const PointBlock<Real>& block, int) {
      with_stored<Real>(args.value.dtype,
                        [&]<class Stored>(Stored) { attend<Stored>(block, args.out); });
    });
  });
}

}  // namespace

PERCEPT_REGISTER_CPU(deformable_attention_stub, deformable_attention);

}  // namespace percept::cpu
