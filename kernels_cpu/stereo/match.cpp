// The stereo matcher, in bytes. A strip is small enough to stay in the cache, and takes three
// rounds of tasks: its rows' costs; its tiles' paths down and up; and its rows' own paths, and
// their choice.
#include "dispatch/stubs/stereo/match.h"

#include "kernels_cpu/stereo/decision.h"
#include "kernels_cpu/stereo/features.h"
#include "kernels_cpu/stereo/paths.h"

namespace percept::cpu {
namespace {

using dispatch::stereo_match_stub;
using dispatch::StereoMatchArgs;
using std::uint8_t;

struct Jump {
  const uint8_t* brightness;
  PERCEPT_INLINE int operator()(std::int64_t pixel, std::int64_t before) const {
    return dispatch::jump_penalty(brightness[pixel], brightness[before]);
  }
};
using Walk = Paths<uint8_t, Jump>;

void stereo_match(const StereoMatchArgs& args, dispatch::Context& context) {
  const int height = static_cast<int>(args.left.size[2]),
            width = static_cast<int>(args.left.size[3]);
  const int ways = dispatch::ways_down(args.paths);
  const std::int64_t pitch = dispatch::round_up(args.depth, kByteLanes), row_size = width * pitch;
  const dispatch::Strips strips(
      context, height,
      std::min<std::int64_t>(strip_rows(context), args.strip_bytes / (3 * row_size)),
      ways * row_size);
  const int rows = strips.rows(), columns = tile_columns(width, rows, context.thread_count());

  Features left(context, height, width), right(context, height, width);
  Decision decision(context, args);
  Tasks image_rows(context, height, std::int64_t{dispatch::kCensusBits} * width);
  Tasks row_tasks(context, rows, row_size);
  Tasks tile_tasks(context, dispatch::ceil_div(width, columns), pitch * ways * rows * columns);
  uint8_t *costs = context.scratch<uint8_t>(rows * row_size),
          *down = context.scratch<uint8_t>(rows * row_size),
          *up = context.scratch<uint8_t>(rows * row_size);
  const auto mirrors = row_tasks.scratch<uint8_t>(Features::kPlanes * (width + pitch));
  const auto along = row_tasks.scratch<uint8_t>(row_size);
  const auto claims = row_tasks.scratch<std::uint32_t>(width);
  const auto row_paths = row_tasks.scratch<uint8_t>(2 * Walk::path_size(pitch));
  const auto tile_paths =
      tile_tasks.scratch<uint8_t>(Walk::path_size(pitch) * ways * (columns + rows));

  const auto search = [&](const dispatch::Strip& strip) {
    const Jump jump{left.brightness() + std::int64_t{strip.top} * width};
    const Walk walk{costs, strip.rows, width, args.depth, pitch, dispatch::kSlantPenalty, jump};
    row_tasks.run([&](std::int64_t row, int worker) {
      if (row >= strip.rows) return;
      left.compare(right, strip.top + static_cast<int>(row), args.lowest, args.depth, pitch,
                   mirrors[worker], costs + row * row_size);
    });
    tile_tasks.run([&](std::int64_t tile, int worker) {
      const int begin = static_cast<int>(tile) * columns, end = std::min(begin + columns, width);
      walk.across_rows(-1, ways, begin, end, strip.up, tile_paths[worker],
                       strip.is_climb ? nullptr : up);
      if (!strip.is_climb)
        walk.across_rows(1, ways, begin, end, strip.down, tile_paths[worker], down);
    });
    if (strip.is_climb) return;
    row_tasks.run([&](std::int64_t row, int worker) {
      if (row >= strip.rows) return;
      const std::int64_t first = row * row_size;
      std::fill_n(along[worker], row_size, 0);
      walk.along_row(static_cast<int>(row), row_paths[worker], along[worker]);
      decision.choose(strip.top + static_cast<int>(row),
                      {costs + first, {along[worker], down + first, up + first}}, pitch,
                      claims[worker]);
    });
  };

  for (std::int64_t image = 0; image < args.left.size[0]; ++image) {
    const auto describe = [&](Features& features, const dispatch::View<4>& view) {
      const std::int64_t step = view.size[1] > 1 ? view.stride[1] : 0;
      view.dtype == dispatch::DType::kUInt8
          ? features.describe(image_rows, view.at<uint8_t>(image), step)
          : features.describe(image_rows, view.at<float>(image), step);
    };
    describe(left, args.left), describe(right, args.right);
    strips.for_each(search);
    const std::int64_t first = image * height * width;
    decision.finish(image_rows, args.disparity + first, args.valid + first);
  }
}

}  // namespace

PERCEPT_REGISTER_CPU(stereo_match_stub, stereo_match);

}  // namespace percept::cpu
