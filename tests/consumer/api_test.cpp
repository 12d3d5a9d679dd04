// The C++ interface, through the shared libraries.
#include <ATen/TensorOperators.h>
#include <ATen/ops/full.h>
#include <ATen/ops/ones.h>
#include <ATen/ops/rand.h>
#include <ATen/ops/tensor.h>
#include <ATen/ops/zeros.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <percept/percept.h>

namespace {

using testing::HasSubstr;
using testing::ThrowsMessage;

TEST(Api, SamplesOnEveryCapability) {
  const at::Tensor features = at::ones({1, 3, 12, 12}), offset = at::zeros({1, 2, 12, 12});
  const std::string initial = percept::cpu_capability();
  for (const std::string& name : percept::supported_cpu_capabilities()) {
    const percept::CpuCapabilityGuard guard(name);
    EXPECT_EQ(percept::cpu_capability(), name);
    const at::Tensor volume = percept::sample_cost_volume(features, features, offset);
    EXPECT_EQ(volume.sizes(), at::IntArrayRef({1, 9, 9, 12, 12}));
    // Along each axis, the nine shifts keep 12 - |shift| pixels: 88 in all.
    EXPECT_EQ(volume.sum().item<float>(), 3 * 88 * 88);
  }
  EXPECT_EQ(percept::cpu_capability(), initial);
}

// Each volume is linear in f1 and in f2, or in both together, so <gradient, map> gives its sum
// back.
TEST(Api, EveryCostVolumeHasGradients) {
  using Volume = std::function<at::Tensor(const at::Tensor&, const at::Tensor&)>;
  const at::Tensor position = at::rand({2, 2, 6, 8}).mul(4);
  const std::pair<Volume, int> volumes_and_degrees[] = {
      {[&](auto a, auto b) {
         return percept::sample_cost_volume(a, b, position, {1, 2});
       },
       2},
      {[](auto a, auto b) {
         return percept::correlation(a, b, 1, {3, 5});
       },
       2},
      {[&](auto a, auto b) { return percept::FlowPyramid(a, b, 2, 1)(position); }, 2},
      {[&](auto a, auto b) { return percept::StereoPyramid(a, b)(position); }, 2},
      {[&](auto a, auto b) {
         return percept::lookup_correlation(a, {b}, position, 1,
                                            {.groups = 2, .padding = "border"});
       },
       2},
      {[](auto a, auto b) { return percept::groupwise_cost_volume(a, b, 3, 2); }, 2},
      {[](auto a, auto b) { return percept::concat_cost_volume(a, b, 3); }, 1},
      {[](auto a, auto b) {
         return percept::correlation(a, b, 1, 3, 2, 0, 1, 1, 1.0, at::MemoryFormat::ChannelsLast);
       },
       2},
      {[](auto a, auto b) {
         return percept::groupwise_cost_volume(a, b, 3, 2, at::MemoryFormat::ChannelsLast3d);
       },
       2},
      {[](auto a, auto b) {
         return percept::concat_cost_volume(a, b, 3, true, at::MemoryFormat::ChannelsLast3d);
       },
       1},
  };
  for (const auto& [volume, degree] : volumes_and_degrees) {
    const at::Tensor maps = at::rand({2, 2, 4, 6, 8}, at::kDouble).requires_grad_();
    const at::Tensor sum = volume(maps[0], maps[1]).sum();
    sum.backward();
    EXPECT_GT(sum.item<double>(), 1);
    EXPECT_NEAR(maps.grad().mul(maps).sum().item<double>(), degree * sum.item<double>(), 1e-9);
  }
}

TEST(Api, SamplesAndWarps) {
  const at::Tensor image = at::rand({1, 2, 4, 6}), still = at::zeros({1, 2, 4, 6});
  EXPECT_TRUE(percept::warp(image, still, "border").equal(image));
  EXPECT_TRUE(percept::splat(image, still, std::nullopt, "zero").equal(image));
  EXPECT_TRUE(percept::sample_patches(image, at::ones({1, 1, 2}), 1)[0][0][4].equal(
      image[0].select(1, 1).select(1, 1)));
  EXPECT_TRUE(percept::lookup_volume({image.unsqueeze(2)}, still.slice(1, 0, 1), 0).equal(image));
  const at::Tensor fine =
      percept::convex_upsample(at::ones({1, 1, 4, 6}), at::rand({1, 36, 4, 6}), 2);
  EXPECT_NEAR(fine[0][0][3][5].item<float>(), 2, 1e-6);
}

TEST(Api, AttendsWithSizesInEitherForm) {
  const at::Tensor value = at::rand({1, 7, 1, 3}), weights = at::ones({1, 1, 1, 2, 1});
  const at::Tensor locations = at::full({1, 1, 1, 2, 1, 2}, 0.5);
  const at::Tensor out = percept::deformable_attention(value, {{2, 3}, {1, 1}}, locations, weights);
  EXPECT_TRUE(out.allclose((value[0][1] + value[0][4]) / 2 + value[0][6]));
  EXPECT_TRUE(
      out.equal(percept::deformable_attention(value, at::tensor({2, 3, 1, 1}).view({2, 2}),
                                              locations.squeeze(4), weights.squeeze(4), {{1, 1}})));
}

TEST(Api, FindsAContour) {
  const at::Tensor image = at::zeros({3, 40, 50});
  image.slice(2, 25).fill_(1);
  const percept::Contours found = percept::gpb(image);
  EXPECT_EQ(found.eigenvectors.sizes(), at::IntArrayRef({16, 40, 50}));
  EXPECT_NEAR(found.thin[20].argmax().item<double>(), 25, 1);
}

TEST(Api, TakesAPointToABox) {
  const std::vector<double> size{1, 1, 4}, range{0, 0, 0, 4, 2, 4};
  const auto [voxels, coords, counts] =
      percept::voxelize(at::ones({5, 3}).mul(1.5), size, range, 3, 9);
  const at::Tensor features = percept::pillar_features(voxels, coords, counts, size, range).amax(1);
  const at::Tensor with_batch = coords.new_zeros({1, 4});
  with_batch.slice(1, 1).copy_(coords);
  const at::Tensor canvas = percept::scatter_pillars(features, with_batch, 1, {2, 4});
  const auto head = [](int channels) { return at::zeros({1, channels, 2, 4}); };
  const auto [boxes, scores, labels] = percept::decode_centers(
      canvas.slice(1, 0, 2), head(2), head(1), head(3), head(2), 2.0, {10, 20}, 2);
  EXPECT_EQ(boxes[0][0][0].item<float>(), 12);
  EXPECT_EQ(boxes[0][0][1].item<float>(), 22);
  const at::Tensor twins = boxes[0].slice(1, 2);  // at (0, 1), 1 by 1
  EXPECT_EQ(percept::box_iou_bev(twins, twins).sum().item<float>(), 4);
  EXPECT_EQ(percept::nms_bev(twins, scores[0], 0.5).numel(), 1);
  EXPECT_EQ(percept::nms_circle(twins.slice(1, 0, 2), scores[0], 1, labels[0]).numel(), 2);
}

TEST(Api, NamesWhatIsWrong) {
  const at::Tensor features = at::ones({1, 3, 4, 4});
  EXPECT_THAT([&] { percept::sample_cost_volume(features, features, features); },
              ThrowsMessage<c10::Error>(HasSubstr("offset must be [B, 2, H, W]")));
  EXPECT_THAT([] { percept::CpuCapabilityGuard("avx3"); },
              ThrowsMessage<c10::ValueError>(HasSubstr("got 'avx3'")));
}

TEST(Api, DescribesTheBuild) {
  const percept::Info info = percept::info();
  EXPECT_EQ(info.kernels.at("lookup_stub").front(), "default");
  EXPECT_EQ(info.kernels.at("lookup_stub").back() == "cuda", LINKS_CUDA);
  EXPECT_EQ(!info.cuda_architectures.empty(), LINKS_CUDA);
  EXPECT_EQ(info.cuda_off_reason.empty(), percept::cuda_available());
}

}  // namespace
