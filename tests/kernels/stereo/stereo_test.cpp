#include <gtest/gtest.h>
#include <percept/ops/stereo.h>

#include <span>

#include "dispatch/stubs/stereo/match.h"
#include "tests/kernels/stereo/reference.h"
#include "tests/support/buffer.h"

namespace percept::test {
namespace {

// Whole costs and penalties make every type exact.
template <class T, class Sum = T>
void check_sums(int height, int width, int depth, int paths, int threads = 2) {
  SCOPED_TRACE(testing::Message() << height << 'x' << width << 'x' << depth << ", " << paths
                                  << " paths");
  const std::int64_t pixels = std::int64_t{height} * width, size = pixels * depth;
  const std::vector<int> whole = uniform<int>(2 * size, depth, -20, 60);
  std::vector<Sum> expected(2 * size);
  for (const std::int64_t first : {std::int64_t{0}, size}) {
    Array cost({height, width, depth});
    for (std::int64_t i = 0; i < size; ++i)
      cost.values()[i] = whole[first + i % depth * pixels + i / depth];
    const Array sums = path_sums(
        cost, 7, [](auto...) { return 45; }, paths);
    for (std::int64_t i = 0; i < size; ++i)
      expected[first + i % depth * pixels + i / depth] = static_cast<Sum>(sums.values()[i]);
  }
  const Buffer<T> cost(std::vector<T>(whole.begin(), whole.end()));
  const Buffer<Sum> out(2 * size);
  TestContext context(threads);
  ops::semi_global::run(context, ops::contiguous(cost.data(), {2, depth, height, width}),
                        ops::contiguous(out.data(), {2, depth, height, width}), {7, 45, paths});
  EXPECT_EQ(out.read(), expected);
}

TEST(Stereo, SumsFollowTheRecurrence) {
  for (const int paths : {4, 8}) {
    check_sums<float>(1, 1, 1, paths);
    check_sums<float>(35, 70, 3, paths, 5);
    check_sums<double>(19, 3, 17, paths);
    check_sums<std::int16_t, std::int32_t>(3, 11, 128, paths);
    check_sums<std::int8_t, std::int32_t>(2, 3, 300, paths);
  }
  check_sums<double>(2, 2, 4096, 8);
}

struct Scene {
  int channels, height, width, lowest, depth, paths;
  bool fill;
  std::int64_t strip_bytes;
  int threads;
};

// A wall, a nearer block and a plain band, with noise that the two images do not share.
std::vector<std::uint8_t> photograph(const Scene& scene, int side) {
  const int rows = 2 * scene.channels * scene.height;
  const auto texture = uniform<int>(rows + 1009, 1, 0, 240);
  auto image = uniform<std::uint8_t>(std::int64_t{rows} * scene.width, 2 + side, 0, 8);
  for (int i = 0; i < rows * scene.width; ++i) {
    const int row = i / scene.width, y = row % scene.height, x = i % scene.width;
    const int wall = std::clamp(2, scene.lowest, scene.lowest + scene.depth - 1),
              block = wall + std::min(6, scene.depth / 2);
    const bool is_near = y > scene.height / 3 && (x + side * block + 5000) % 40 < 15;
    const int place = x + side * (is_near ? block : wall) + 5000;
    image[i] += y % 20 > 16 ? 100 : texture[row + (place * (37 + row) + 500 * is_near) % 1009];
  }
  return image;
}

// Returns the share of valid pixels.
template <class Pixel>
double check_match(const Scene& scene) {
  SCOPED_TRACE(testing::Message() << scene.height << 'x' << scene.width << 'x' << scene.depth);
  const std::vector<std::uint8_t> left = photograph(scene, 0), right = photograph(scene, 1);
  const std::int64_t pixels = std::int64_t{scene.height} * scene.width;
  const auto as_pixels = [](const std::vector<std::uint8_t>& image) {
    std::vector<Pixel> values(image.begin(), image.end());
    for (Pixel& value : values) value /= std::is_integral_v<Pixel> ? 1 : 255;
    return Buffer(values);
  };
  const Buffer<Pixel> images[] = {as_pixels(left), as_pixels(right)};
  const Buffer<float> disparity(2 * pixels);
  const Buffer<std::uint8_t> valid(2 * pixels);
  const ops::Shape<4> shape{2, scene.channels, scene.height, scene.width};
  TestContext context(scene.threads);
  dispatch::stereo_match_stub(
      context, {ops::contiguous(images[0].data(), shape), ops::contiguous(images[1].data(), shape),
                scene.lowest, scene.depth, scene.paths, scene.fill, disparity.data(), valid.data(),
                scene.strip_bytes});
  EXPECT_STREQ(context.served_by, expected_kernel());

  const Matched found{disparity.read(), valid.read()};
  for (const std::int64_t first : {std::int64_t{0}, pixels}) {
    const auto greys = [&](const std::vector<std::uint8_t>& image) {
      return greys_of(&image[first * scene.channels], scene.channels, scene.height, scene.width);
    };
    const Matched expected =
        matched(greys(left), greys(right), scene.lowest, scene.depth, scene.paths, scene.fill);
    EXPECT_TRUE(std::ranges::equal(expected.valid, std::span(&found.valid[first], pixels)));
    EXPECT_TRUE(std::ranges::equal(
        expected.disparity, std::span(&found.disparity[first], pixels),
        [](float a, float b) { return a == b || (std::isnan(a) && std::isnan(b)); }));
  }
  return static_cast<double>(std::ranges::count(found.valid, 1)) / static_cast<double>(2 * pixels);
}

TEST(Stereo, MatchesAsDefinedWhateverTheStrips) {
  for (const std::int64_t strip_bytes : {0, 1 << 30}) {
    EXPECT_GT(check_match<std::uint8_t>({3, 37, 75, 0, 16, 8, true, strip_bytes, 3}), 0.5);
    EXPECT_GT(check_match<float>({1, 21, 41, -5, 19, 4, false, strip_bytes, 1}), 0.4);
  }
}

TEST(Stereo, MatchesAnyRange) {
  check_match<std::uint8_t>({1, 9, 40, -60, 128, 8, true, 0, 2});
  check_match<std::uint8_t>({1, 5, 33, -129, 261, 8, true, 0, 2});
  check_match<float>({3, 6, 20, -50, 7, 4, true, 0, 2});
  check_match<float>({3, 6, 20, 50, 1, 8, true, 0, 2});
  check_match<std::uint8_t>({1, 1, 10, -4090, 4096, 8, true, 0, 2});
}

TEST(Stereo, MatchesSlivers) {
  check_match<std::uint8_t>({1, 1, 1, 0, 3, 8, true, 0, 2});
  check_match<std::uint8_t>({3, 40, 2, 0, 5, 8, true, 0, 2});
  check_match<std::uint8_t>({3, 2, 420, 0, 9, 8, true, 0, 1});
}

}  // namespace
}  // namespace percept::test
