// What a kernel borrows from its caller: a device, a stream, scratch memory and threads.
#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <stdexcept>

#include "macros.h"

namespace percept::dispatch {

enum class DeviceType : std::uint8_t { kCpu, kCuda };

// Ends a call early. Its results are then unfinished.
class PERCEPT_EXPORT Cancelled : public std::runtime_error {
 public:
  Cancelled() : std::runtime_error("the call was cancelled") {}
};

// A context serves one call at a time. The ATen layer implements it with PyTorch's allocator and
// threads; <percept/ops/cpu_context.h> and <percept/ops/cuda_context.h> do without.
class Context {
 public:
  DeviceType device = DeviceType::kCpu;
  int device_index = 0;
  void* stream = nullptr;  // a cudaStream_t

  // The variant that ran last, "avx2" or "cuda" for example. Its own entry point writes this.
  const char* served_by = "";

  // While this is true, calls throw Cancelled. Another thread or a signal handler may set it.
  const std::atomic<bool>* cancel = nullptr;

  Context() = default;
  Context(const Context&) = delete;
  Context& operator=(const Context&) = delete;

  // Uninitialised memory on the device, 64-byte aligned, that lives as long as the context, or
  // the operator's call that asks for it, and the work queued on the stream. Not for use inside
  // parallel_for.
  template <class T>
  T* scratch(std::int64_t count) {
    std::int64_t bytes = 0;
    if (__builtin_mul_overflow(count, static_cast<std::int64_t>(sizeof(T)), &bytes) || bytes < 0) {
      throw std::length_error("the scratch memory that this call needs exceeds the address space");
    }
    return static_cast<T*>(allocate(static_cast<std::size_t>(bytes)));
  }

  // Calls body(begin, end) on disjoint ranges that cover [0, count), on several threads where
  // there is more than `grain` to do. An exception from the body comes out here.
  template <class Body>
  void parallel_for(std::int64_t count, std::int64_t grain, const Body& body) {
    if (count <= 0) return;
    const RangeFunction call = [](std::int64_t begin, std::int64_t end, const void* state) {
      (*static_cast<const Body*>(state))(begin, end);
    };
    run_ranges(count, grain, call, &body);
  }

  // The most ranges that parallel_for runs at once.
  virtual int thread_count() const = 0;

 protected:
  using RangeFunction = void (*)(std::int64_t begin, std::int64_t end, const void* state);

  ~Context() = default;
  virtual void* allocate(std::size_t bytes) = 0;
  virtual void run_ranges(std::int64_t count, std::int64_t grain, RangeFunction function,
                          const void* state) = 0;

 public:
  // Kernels call this between pieces of work, on any thread. It throws to cancel the call.
  virtual void poll() const {
    if (cancel != nullptr && cancel->load(std::memory_order_relaxed)) throw Cancelled();
  }

  // For a context that outlives a call: an operator gives back the scratch that it took after
  // asking for a mark.
  virtual std::size_t scratch_mark() const { return 0; }
  virtual void release_scratch(std::size_t /*mark*/) noexcept {}
};

}  // namespace percept::dispatch
