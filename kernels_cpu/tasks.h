// Runs a kernel's tasks on the caller's threads.
#pragma once

#include <algorithm>
#include <atomic>
#include <cstdint>

#include "dispatch/arithmetic.h"
#include "dispatch/context.h"
#include "kernels_cpu/simd.h"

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

  // Memory for each worker, `count` elements apiece.
  template <class T>
  struct PerWorker {
    T* data;
    std::int64_t pitch;
    T* operator[](int worker) const { return data + worker * pitch; }
  };

  template <class T>
  PerWorker<T> scratch(std::int64_t count) {
    const std::int64_t pitch = dispatch::round_up(count, kCacheLine / std::int64_t{sizeof(T)});
    return {context_.scratch<T>(workers_ * pitch), pitch};
  }

  int workers() const { return workers_; }

  // Calls body(task, worker) for each task.
  template <class Body>
  void run(const Body& body) {
    // Runs of consecutive tasks keep neighbouring tiles in one core's cache. They shrink towards
    // the end, so that the workers finish together.
    std::atomic<std::int64_t> next{0};
    context_.parallel_for(workers_, 1, [&](std::int64_t worker, std::int64_t) {
      for (std::int64_t task = next; task < count_; task = next) {
        const std::int64_t end = task + dispatch::ceil_div(count_ - task, 2 * workers_);
        if (!next.compare_exchange_weak(task, end)) continue;
        for (; task < end; ++task) body(task, static_cast<int>(worker));
      }
    });
  }

 private:
  dispatch::Context& context_;
  std::int64_t count_;
  int workers_;
};

}  // namespace percept::cpu
