#include <gmock/gmock.h>
#include <percept/ops/cost_volume.h>
#include <percept/ops/cpu_context.h>

#include <thread>

namespace percept::ops {
namespace {

void on_new_threads(int count, const std::function<void(int)>& job) {
  std::vector<std::jthread> threads;
  threads.reserve(count);
  for (int i = 0; i < count; ++i) threads.emplace_back(job, i);
}

class CpuContextTest : public testing::Test {
 protected:
  // Takes scratch memory, and has work for several threads.
  void correlate(Context& context) {
    const View<4> map = channels_last(ones.data(), {1, 8, 64, 64});
    correlation::run(context, map, map, contiguous(out.data(), {1, 1, 1, 64, 64}), {});
  }

  std::vector<float> ones = std::vector<float>(std::size_t{8} * 64 * 64, 1),
                     out = std::vector<float>(std::size_t{64} * 64);
};

TEST_F(CpuContextTest, CoversEveryIndexOnceOnAnyPool) {
  const CpuContext::Pool backwards = [](int count, const auto& job) {
    while (count-- > 0) job(count);
  };
  for (const CpuContext::Pool& pool : {CpuContext::Pool(on_new_threads), backwards}) {
    CpuContext context(3, pool);
    std::vector<int> visits(100);
    context.parallel_for(100, 7, [&](std::int64_t begin, std::int64_t end) {
      while (begin < end) ++visits[begin++];
    });
    EXPECT_THAT(visits, testing::Each(1));
    correlate(context);
    EXPECT_THAT(out, testing::Each(8));
  }
  EXPECT_THROW(CpuContext(0), std::invalid_argument);
}

TEST_F(CpuContextTest, AHundredThreadsDoEveryTask) {
  CpuContext context(100, on_new_threads);
  const std::vector<float> tall(std::size_t{512} * 131 * 64, 1);
  std::vector<float> volume(std::size_t{131} * 64);
  const View<4> map = contiguous(tall.data(), {1, 512, 131, 64});
  correlation::run(context, map, map, contiguous(volume.data(), {1, 1, 1, 131, 64}), {});
  EXPECT_THAT(volume, testing::Each(512));
}

TEST_F(CpuContextTest, AnExceptionReachesTheCaller) {
  CpuContext context(4, on_new_threads);
  const auto fail = [](std::int64_t begin, std::int64_t) {
    if (begin > 0) throw std::domain_error("");
  };
  EXPECT_THROW(context.parallel_for(8, 1, fail), std::domain_error);
}

TEST_F(CpuContextTest, ACallGivesBackItsScratchAndKeepsTheCallers) {
  CpuContext context;
  int* own = context.scratch<int>(1);
  *own = 7;
  correlate(context);
  EXPECT_EQ(context.scratch_mark(), 1);
  EXPECT_EQ(*own, 7);
}

TEST_F(CpuContextTest, ACallIsCancelledMidwayAndTheNextOneWorks) {
  std::atomic<bool> cancel = false;
  bool cancels = true;
  CpuContext context(2, [&](int count, const auto& job) {
    cancel = cancels;
    on_new_threads(count, job);
  });
  context.cancel = &cancel;
  const std::vector<float> large(std::size_t{8} * 128 * 128, 1);
  std::vector<float> volume(std::size_t{9} * 128 * 128);
  const auto call = [&] {
    const View<4> map = contiguous(large.data(), {1, 8, 128, 128});
    correlation::run(context, map, map, contiguous(volume.data(), {1, 3, 3, 128, 128}),
                     {.patch_size = 3});
  };
  EXPECT_THROW(call(), Cancelled);
  EXPECT_THAT(volume, testing::Each(0));
  EXPECT_EQ(context.scratch_mark(), 0);
  cancel = cancels = false;
  call();
  EXPECT_EQ(volume[std::size_t{4} * 128 * 128], 8);
}

}  // namespace
}  // namespace percept::ops
