// The device that a torch-free test program runs on. It links one of two implementations.
#pragma once

#include <cstddef>
#include <memory>
#include <vector>

#include "dispatch/context.h"

namespace percept::test {

// Device memory, whose release checks that nothing wrote beside it.
std::shared_ptr<void> allocate_on_device(std::size_t bytes);
std::shared_ptr<void> allocate_exactly(std::size_t bytes);

// `make sanitize` sets PERCEPT_TEST_SANITIZED. Guards and poison would hide faults from it.
bool is_sanitized();

// Between host and device, in either direction. Waits for earlier work.
void copy_bytes(void* target, const void* source, std::size_t bytes);

// What Context::served_by must be after a call.
const char* expected_kernel();

class TestContext final : public dispatch::Context {
 public:
  explicit TestContext(int threads = 2);
  int thread_count() const override { return threads_; }

 private:
  void* allocate(std::size_t bytes) override;
  void run_ranges(std::int64_t count, std::int64_t grain, RangeFunction function,
                  const void* state) override;

  int threads_;
  std::vector<std::shared_ptr<void>> scratch_;
};

dispatch::DeviceType device_type();

}  // namespace percept::test
