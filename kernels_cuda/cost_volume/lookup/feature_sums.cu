#include "kernels_cuda/cost_volume/lookup/feature_sums.cuh"

#include <bit>
#include <utility>

#include "kernels_cuda/sums/magnitudes.cuh"

namespace percept::cuda {
namespace {

int log2_of(std::int64_t count) { return std::bit_width(static_cast<std::uint64_t>(count)); }

// The weights that one tap gives its points add up to at most 1, and so do those that one window
// gives a point, unless that lies on a border. So a pixel's sum has a term per tap, and a point's a
// term per window. With indices, all edges may meet in one image.
std::pair<SumBound, SumBound> bound_sums(const dispatch::LookupBackwardArgs& args,
                                         dispatch::Context& context) {
  const std::int64_t* size = args.grad.size;
  const bool per_image = args.edges.are_one_to_one(size[0]);
  const std::int64_t images = per_image ? size[0] : 1, edges = per_image ? 1 : size[0];
  const Magnitudes grad(images, context), pixels(images, context), points(images, context);
  grad.include(args.grad, context);
  pixels.include(args.f1, context);
  for (int l = 0; l < args.level_count; ++l) points.include(args.levels[l], context);
  const std::int64_t windows = edges * args.position.size[1];
  const std::int64_t taps = std::int64_t{args.window.y.taps} * args.window.x.taps;
  return {{{grad.get(), points.get()}, log2_of(windows * args.level_count * taps), per_image},
          {{grad.get(), pixels.get()},
           log2_of(windows * size[5] * size[6] * (args.window.border ? taps : 1)),
           per_image}};
}

}  // namespace

FeatureSums FeatureSums::start(const dispatch::LookupBackwardArgs& args, Gradients& gradients,
                               dispatch::Context& context) {
  const auto [of_pixels, of_points] =
      args.deterministic ? bound_sums(args, context) : std::pair<SumBound, SumBound>{};
  gradients.include(args.grad_f1, args.scale, of_pixels);
  for (int l = 0; l < args.level_count; ++l)
    gradients.include(args.grad_levels[l], args.scale, of_points);
  gradients.start(context);
  FeatureSums sums{gradients[0], {}};
  for (int l = 0; l < args.level_count; ++l) sums.levels[l] = gradients[1 + l];
  return sums;
}

}  // namespace percept::cuda
