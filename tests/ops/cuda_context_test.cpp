#include <gmock/gmock.h>
#include <percept/ops/cost_volume.h>
#include <percept/ops/cuda_context.h>

#include "tests/support/buffer.h"

namespace percept::test {
namespace {

class CudaContextTest : public testing::Test {
 protected:
  void SetUp() override {
    ASSERT_EQ(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking), cudaSuccess);
  }
  void TearDown() override { cudaStreamDestroy(stream); }

  // Takes scratch memory for its layout and for its kernel.
  void correlate(ops::Context& context) {
    const auto map = ops::channels_last(features.data(), {1, 4, 3, 3});
    ops::correlation::run(context, map, map, ops::contiguous(out.data(), {1, 1, 1, 2, 2}),
                          {.kernel_size = 2});
  }

  cudaStream_t stream = nullptr;
  const Buffer<float> features{std::vector<float>(36, 1)}, out{4};
};

TEST_F(CudaContextTest, AGraphCapturesACallAndItsMemory) {
  ops::CudaContext context(stream);
  cudaGraph_t graph = nullptr;
  cudaGraphExec_t replay = nullptr;
  ASSERT_EQ(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal), cudaSuccess);
  correlate(context);
  ASSERT_EQ(cudaStreamEndCapture(stream, &graph), cudaSuccess);
  ASSERT_EQ(cudaGraphInstantiate(&replay, graph), cudaSuccess);
  for (const float value : {2.0F, 3.0F}) {  // a second launch fails if the graph frees too little
    copy_bytes(features.data(), std::vector<float>(36, value).data(), 36 * sizeof(float));
    cudaDeviceSynchronize();
    ASSERT_EQ(cudaGraphLaunch(replay, stream), cudaSuccess);
    ASSERT_EQ(cudaStreamSynchronize(stream), cudaSuccess);
    EXPECT_THAT(out.read(), testing::Each(16 * value * value));
  }
  cudaGraphExecDestroy(replay), cudaGraphDestroy(graph);
}

TEST_F(CudaContextTest, TakesItsMemoryFromAPoolAndSurvivesRunningOut) {
  cudaMemPoolProps properties{};
  properties.allocType = cudaMemAllocationTypePinned,
  properties.location.type = cudaMemLocationTypeDevice;
  cudaMemPool_t pool = nullptr;
  ASSERT_EQ(cudaMemPoolCreate(&pool, &properties), cudaSuccess);
  {
    ops::CudaContext context(stream, pool);
    EXPECT_THROW(context.scratch<char>(std::int64_t{1} << 50), std::runtime_error);
    cudaDeviceSynchronize();
    correlate(context);
    ASSERT_EQ(cudaStreamSynchronize(stream), cudaSuccess);
    EXPECT_THAT(out.read(), testing::Each(16));
    std::uint64_t now = 1, most = 0;
    cudaMemPoolGetAttribute(pool, cudaMemPoolAttrUsedMemCurrent, &now);
    cudaMemPoolGetAttribute(pool, cudaMemPoolAttrUsedMemHigh, &most);
    EXPECT_EQ(now, 0);
    EXPECT_GT(most, 0);

    const std::atomic<bool> cancel = true;
    context.cancel = &cancel;
    EXPECT_THROW(correlate(context), ops::Cancelled);
  }
  cudaMemPoolDestroy(pool);
}

}  // namespace
}  // namespace percept::test
