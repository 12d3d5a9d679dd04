// Runs a kernel's tasks on the caller's threads.
#pragma once

#include <algorithm>
#include <atomic>
#include <cstdint>

#include "dispatch/arithmetic.h"
#include "dispatch/context.h"
#include "kernels_cpu/simd.h"

namespace percept::cpu {

// Each worker starts on its own share of consecutive tasks, so that neighbouring tiles meet in one
// core's cache. Then it helps with the other shares: tiles differ in cost, and cores in speed.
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
    Share shares[kMostShares];
    deal(shares);
    context_.parallel_for(workers_, 1, [&](std::int64_t worker, std::int64_t) {
      for (Turn turn{worker}; take(shares, turn);) {
        for (std::int64_t task = turn.begin; task < turn.end; ++task)
          body(task, static_cast<int>(worker));
      }
    });
  }

 private:
  static constexpr std::int64_t kWorthAPoll = 1 << 22;  // at most some milliseconds
  static constexpr int kMostShares = 64;                // further workers start on the same ones

  struct alignas(kCacheLine) Share {
    std::atomic<std::int64_t> next;
    std::int64_t end;
  };

  // A worker has seen the end of `finished` shares, and now does the tasks from `begin` to `end`.
  struct Turn {
    std::int64_t worker, finished = 0, begin = 0, end = 0;
  };

  int share_count() const { return std::min(workers_, kMostShares); }

  [[gnu::noinline]] void deal(Share* shares) const {
    for (std::int64_t i = 0, dealt = 0; i < share_count(); ++i) {
      shares[i].next.store(dealt, std::memory_order_relaxed);
      shares[i].end = dealt += (count_ - dealt) / (share_count() - i);
    }
  }

  // Turns shrink towards the end of a share, so that the workers finish together.
  [[gnu::noinline]] bool take(Share* shares, Turn& turn) {
    for (; turn.finished < share_count(); ++turn.finished) {
      Share& share = shares[(turn.worker + turn.finished) % share_count()];
      for (turn.begin = share.next; turn.begin < share.end;) {
        const std::int64_t quarter = dispatch::ceil_div(share.end - turn.begin, 4);
        turn.end = turn.begin + std::min(quarter, between_polls_);
        if (share.next.compare_exchange_weak(turn.begin, turn.end)) return may_go_on();
      }
    }
    return false;
  }

  bool may_go_on() {
    try {
      context_.poll();
    } catch (...) {  // a context may tell only one thread
      cancelled_ = true;
      throw;
    }
    return !cancelled_;
  }

  dispatch::Context& context_;
  std::int64_t count_, between_polls_;
  int workers_;
  std::atomic<bool> cancelled_{false};
};

}  // namespace percept::cpu
