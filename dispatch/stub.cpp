#include "stub.h"

#include <stdexcept>
#include <string>

namespace percept::dispatch {
namespace {

constinit std::atomic<const StubBase*> newest_stub{nullptr};

}  // namespace

const StubBase* StubBase::first() { return newest_stub.load(); }

bool StubBase::enlist() noexcept {
  // Where a program and a library both hold this stub, both enlist the program's.
  for (const StubBase* listed = first(); listed != nullptr; listed = listed->next()) {
    if (listed == this) return true;
  }
  next_ = newest_stub.load();
  while (!newest_stub.compare_exchange_weak(next_, this)) {
  }
  return true;
}

void StubBase::throw_no_cuda_kernel() const {
  throw std::runtime_error(
      std::string(name_) +
      " has no CUDA kernel. In Python, torch_percept.info() says why; in C++, link a target "
      "with CUDA, such as percept::cuda or percept::ops_cuda, or call "
      "percept::load_cuda_library()");
}

}  // namespace percept::dispatch
