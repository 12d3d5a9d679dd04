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
      : context_(context),
        count_(count),
        between_polls_(1 + kWorthAPoll / std::max<std::int64_t>(cost, 1)) {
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

  // Calls body(task, worker) for each task, unless the context cancels.
  template <class Body>
  void run(const Body& body) {
    context_.parallel_for(workers_, 1, [&](std::int64_t worker, std::int64_t) {
      for (Turn turn; take(turn);) {
        for (std::int64_t task = turn.begin; task < turn.end; ++task)
          body(task, static_cast<int>(worker));
      }
    });
    next_ = 0;
  }

 private:
  static constexpr std::int64_t kWorthAPoll = 1 << 22;  // at most some milliseconds

  // A worker does the tasks from `begin` to `end` now, and has claimed those up to `claimed`.
  struct Turn {
    std::int64_t begin = 0, end = 0, claimed = 0;
  };

  // Runs of consecutive tasks keep neighbouring tiles in one core's cache. They shrink towards the
  // end, so that the workers finish together.
  [[gnu::noinline]] bool take(Turn& turn) {
    if (turn.end == turn.claimed) {
      turn.end = next_;
      do {
        if (turn.end >= count_) return false;
        turn.claimed = turn.end + dispatch::ceil_div(count_ - turn.end, 2 * workers_);
      } while (!next_.compare_exchange_weak(turn.end, turn.claimed));
    }
    try {
      context_.poll();
    } catch (...) {  // a context may tell only one thread
      cancelled_ = true;
      throw;
    }
    turn.begin = turn.end, turn.end = std::min(turn.claimed, turn.begin + between_polls_);
    return !cancelled_;
  }

  dispatch::Context& context_;
  std::int64_t count_, between_polls_;
  int workers_;
  std::atomic<std::int64_t> next_{0};
  std::atomic<bool> cancelled_{false};
};

}  // namespace percept::cpu
