#include "kernels_cuda/choice.h"

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <limits>
#include <stdexcept>
#include <string>
#include <utility>

namespace percept::cuda {
namespace {

using dispatch::DType;

static_assert(std::size(kKernelNames) <= std::numeric_limits<unsigned>::digits);

thread_local ForcedKernels* innermost = nullptr;

unsigned bit_of(Kernel kernel) { return 1U << static_cast<int>(kernel); }

Kernel kernel_named(std::string_view name) {
  const auto* found = std::ranges::find(kKernelNames, name);
  if (found != std::end(kKernelNames)) return static_cast<Kernel>(found - kKernelNames);
  std::string message =
      "PERCEPT_CUDA_KERNEL has no kernel '" + std::string(name) + "'; choose from ";
  for (const std::string_view known : kKernelNames) message.append(known).append(", ");
  message.resize(message.size() - 2);
  throw std::invalid_argument(message);
}

unsigned parse(std::string_view names) {
  unsigned kernels = 0;
  while (!names.empty()) {
    const std::string_view name = names.substr(0, names.find_first_of(", "));
    if (!name.empty()) kernels |= bit_of(kernel_named(name));
    names.remove_prefix(std::min(name.size() + 1, names.size()));
  }
  return kernels;
}

std::string_view variable(const char* name) {
  const char* text = std::getenv(name);
  return text == nullptr ? "" : text;
}

struct Environment {
  unsigned forced = parse(variable("PERCEPT_CUDA_KERNEL"));
  bool prints = !variable("PERCEPT_CUDA_PRINT").empty() && variable("PERCEPT_CUDA_PRINT") != "0";
};

// One write, so that the lines of several threads do not mix.
void print(Kernel kernel, bool forced, DType dtype, std::span<const std::int64_t> shape) {
  std::string line = "percept: " + std::string(kKernelNames[static_cast<int>(kernel)]) + " for ";
  line += dtype == DType::kBFloat16 ? "bfloat" : "float";
  line += std::to_string(8 * element_size(dtype));
  char separator = ' ';
  for (const std::int64_t size : shape)
    line += std::exchange(separator, 'x') + std::to_string(size);
  line += forced ? " (forced)\n" : "\n";
  std::fputs(line.c_str(), stderr);
}

}  // namespace

Kernel choose(DType dtype, std::span<const std::int64_t> shape,
              std::initializer_list<Candidate> candidates) {
  static const Environment environment;
  const unsigned forced = innermost != nullptr ? innermost->kernels_ : environment.forced;
  const Candidate* chosen = std::ranges::find_if(candidates, [&](const Candidate& c) {
    return c.can_serve && (forced & bit_of(c.kernel)) != 0;
  });
  const bool is_forced = chosen != candidates.end();
  if (!is_forced) {
    chosen =
        std::ranges::find_if(candidates, [](const Candidate& c) { return c.can_serve && c.suits; });
  }
  if (chosen == candidates.end()) throw std::logic_error("no CUDA kernel serves this call");
  if (is_forced && innermost != nullptr) ++innermost->served_;
  if (environment.prints) print(chosen->kernel, is_forced, dtype, shape);
  return chosen->kernel;
}

ForcedKernels::ForcedKernels(std::string_view names)
    : kernels_(parse(names)), outer_(std::exchange(innermost, this)) {}

ForcedKernels::~ForcedKernels() { innermost = outer_; }

}  // namespace percept::cuda
