// A CPU allocator for PyTorch that poisons what it hands out and puts guards around it, so that the
// property tests see an unwritten element or an overrun in any result or scratch memory.
#include <c10/core/CPUAllocator.h>

#include <algorithm>
#include <atomic>
#include <new>

namespace {

constexpr std::size_t kGuard = 256;
constexpr std::align_val_t kAlignment{64};
constexpr char kPattern = -2, kPoison = -1;

std::atomic<int> overruns{0};

struct Block {
  std::size_t bytes;
  char* memory;
};

struct GuardAllocator final : c10::Allocator {
  c10::DataPtr allocate(std::size_t bytes) override {
    auto* memory = static_cast<char*>(::operator new(bytes + 2 * kGuard, kAlignment));
    std::fill_n(memory, bytes + 2 * kGuard, kPattern);
    std::fill_n(memory + kGuard, bytes, kPoison);
    return {memory + kGuard, new Block{bytes, memory}, release, c10::kCPU};
  }

  void copy_data(void* target, const void* source, std::size_t bytes) const override {
    default_copy_data(target, source, bytes);
  }

  static void release(void* context) {
    const std::unique_ptr<Block> block(static_cast<Block*>(context));
    for (const char* guard : {block->memory, block->memory + kGuard + block->bytes}) {
      overruns += std::count(guard, guard + kGuard, kPattern) != kGuard;
    }
    ::operator delete(block->memory, kAlignment);
  }
} allocator;

}  // namespace

// Returns the overruns of the memory that was released since the last call.
extern "C" __attribute__((visibility("default"))) int use_guards(bool on) {
  c10::SetCPUAllocator(on ? &allocator : c10::GetDefaultCPUAllocator());
  return overruns.exchange(0);
}
