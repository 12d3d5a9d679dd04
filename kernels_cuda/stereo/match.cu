// The stereo matcher, in bytes. All of a strip's paths run in one launch, each into a volume of its
// own: a row's paths alone are too few to fill the GPU, and adding to one volume moves more memory.
#include "dispatch/stubs/stereo/match.h"

#include "kernels_cuda/stereo/decision.cuh"
#include "kernels_cuda/stereo/features.cuh"
#include "kernels_cuda/stereo/paths.cuh"

namespace percept::cuda {
namespace {

using dispatch::ceil_div;
using dispatch::stereo_match_stub;
using dispatch::StereoMatchArgs;
using std::uint8_t;

struct Guide {
  using Mark = int;
  __device__ Mark mark(int pixel) const { return features[pixel].brightness; }
  __device__ int jump(Mark here, Mark before) const { return dispatch::jump_penalty(here, before); }

  const Feature* features;
};

Grid grid_of(std::int64_t threads, int in_block) { return {ceil_div(threads, in_block), in_block}; }

void stereo_match(const StereoMatchArgs& args, dispatch::Context& context) {
  const int height = static_cast<int>(args.left.size[2]),
            width = static_cast<int>(args.left.size[3]);
  const int ways = dispatch::ways_down(args.paths),
            pitch = dispatch::round_up(args.depth, kChosenAtOnce);
  const std::int64_t pixels = std::int64_t{height} * width, row_size = std::int64_t{width} * pitch;
  const dispatch::Strips strips(context, height, args.strip_bytes / ((1 + args.paths) * row_size),
                                ways * row_size);
  const std::int64_t volume = strips.rows() * row_size;
  const int warps_across = ceil_div(width, kWarp);

  auto* const exposures = context.scratch<dispatch::Exposure>(2);
  auto* const features = context.scratch<Feature>(2 * pixels);
  auto* const costs = context.scratch<uint8_t>(volume);
  auto* const volumes = context.scratch<uint8_t>(args.paths * volume);
  auto* const casts = context.scratch<Cast>(pixels);
  auto* const claims = context.scratch<std::uint32_t>(pixels);
  auto* const valid_bits = context.scratch<std::uint32_t>(height * warps_across);
  auto* const filled = args.fill ? context.scratch<float>(pixels) : nullptr;

  const auto describe = [&]<class Pixel>(std::int64_t image, Pixel) {
    const auto step = [](const dispatch::View<4>& view) {
      return view.size[1] > 1 ? view.stride[1] : 0;
    };
    const Description pair{{args.left.at<Pixel>(image), args.right.at<Pixel>(image)},
                           {step(args.left), step(args.right)},
                           height,
                           width,
                           exposures,
                           features,
                           warps_across,
                           ceil_div(height, kCensusTileRows)};
    launch(context, exposure_kernel<Pixel>, {2, kExposureThreads}, pair);
    launch(context, census_kernel<Pixel>, {2 * warps_across * pair.tiles_down, kCensusThreads},
           pair);
  };

  const auto search = [&](const dispatch::Strip& strip) {
    const int first = strip.top * width;
    const Comparison comparison{features + first,
                                features + pixels + first,
                                strip.rows,
                                width,
                                args.lowest,
                                pitch,
                                costs,
                                pitch / kOwnDisparities,
                                ceil_div(width, kComparedRun)};
    launch(
        context, costs_kernel,
        grid_of(std::int64_t{strip.rows} * comparison.runs * comparison.quads, kComparisonThreads),
        comparison);

    Paths<uint8_t, Guide> paths{costs,
                                1,
                                strip.rows,
                                width,
                                args.depth,
                                pitch,
                                dispatch::kSlantPenalty,
                                {features + first}};
    const auto out = [&] {
      return strip.is_climb ? nullptr : volumes + paths.route_count * volume;
    };
    const auto add_across = [&](int dy, dispatch::Seams<uint8_t> seams) {
      for (int way = 0; way < ways; ++way) {
        const auto part = [&](auto* seam) { return seam ? seam + way * row_size : nullptr; };
        paths.add({dy, dispatch::kWays[2 + way].dx}, out(), {part(seams.entry), part(seams.exit)});
      }
    };
    if (!strip.is_climb) {  // the longest lines start first
      paths.add(dispatch::kWays[0], out());
      paths.add(dispatch::kWays[1], out());
      add_across(1, strip.down);
    }
    add_across(-1, strip.up);
    follow<false>(context, paths);
    if (strip.is_climb) return;

    const Choice choice{costs,      volumes, volume, strip.rows * width, args.lowest,
                        args.depth, pitch,   width,  casts + first,      claims + first};
    launch(context, args.paths == 4 ? choice_kernel<4> : choice_kernel<8>,
           grid_of(std::int64_t{choice.pixels} * kChoosers, kDecisionThreads), choice);
  };

  for (std::int64_t image = 0; image < args.left.size[0]; ++image) {
    args.left.dtype == dispatch::DType::kUInt8 ? describe(image, uint8_t{})
                                               : describe(image, float{});
    fill_bytes(context, claims, 0xff, pixels * sizeof *claims);
    strips.for_each(search);
    const Verdict verdict{height,
                          width,
                          args.lowest,
                          args.depth,
                          warps_across,
                          casts,
                          claims,
                          valid_bits,
                          filled,
                          args.disparity + image * pixels,
                          args.valid + image * pixels};
    const Grid grid = grid_of(std::int64_t{height} * warps_across * kWarp, kDecisionThreads);
    launch(context, check_kernel, grid, verdict);
    launch(context, vote_kernel, grid, verdict);
    if (!args.fill) continue;
    launch(context, fill_kernel, grid, verdict);
    launch(context, smooth_kernel, grid, verdict);
  }
}

}  // namespace

PERCEPT_REGISTER_CUDA(stereo_match_stub, stereo_match);

}  // namespace percept::cuda
