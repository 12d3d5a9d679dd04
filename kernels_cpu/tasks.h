// Runs a kernel's tasks on the caller's threads.
#pragma once

#include <algorithm>
#include <atomic>
#include <cstdint>

#include "dispatch/arithmetic.h"
#include "dispatch/context.h"

namespace percept::cpu {

// Hands out task numbers first come, first served: tiles differ in cost, and cores in speed.
// A task's result must not depend on the worker that takes it.
class Tasks {
 public:
  // `cost` is roughly the multiply-adds or elements of one task.
  Tasks(dispatch::Context& context, std::int64_t count, std::int64_t cost)
      : context_(context), count_(count) {
    constexpr double kWorthAThread = 1 << 15;  // a few microseconds
    const double worth = static_cast<double>(count) * static_cast<double>(cost) / kWorthAThread;
    const auto most = static_cast<double>(std::min<std::int64_t>(context.thread_count(), count));
    workers_ = std::max(1, static_cast<int>(std::min(worth, most)));
  }

  // Calls body(task, memory) for each task, where `memory` is `count` elements of scratch that
  // belong to the worker.
  template <class T, class Body>
  void run_with(std::int64_t count, const Body& body) {
    const std::int64_t pitch = dispatch::round_up(count, kCacheLine);
    T* memory = context_.scratch<T>(workers_ * pitch);
    run_numbered([&](std::int64_t task, std::int64_t id) { body(task, memory + id * pitch); });
  }

  template <class Body>
  void run(const Body& body) {
    run_numbered([&](std::int64_t task, std::int64_t) { body(task); });
  }

 private:
  static constexpr int kCacheLine = 64;

  template <class Body>
  void run_numbered(const Body& body) {
    // Runs of consecutive tasks keep neighbouring tiles in one core's cache.
    constexpr int kRunsPerWorker = 16;
    const std::int64_t run = dispatch::ceil_div(count_, workers_ * kRunsPerWorker);
    std::atomic<std::int64_t> next{0};
    context_.parallel_for(workers_, 1, [&](std::int64_t worker, std::int64_t) {
      for (std::int64_t first = 0; (first = next.fetch_add(run)) < count_;) {
        for (std::int64_t task = first; task < std::min(first + run, count_); ++task) {
          body(task, worker);
        }
      }
    });
  }

  dispatch::Context& context_;
  std::int64_t count_;
  int workers_;
};

}  // namespace percept::cpu
