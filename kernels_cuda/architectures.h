// Which GPUs a build's code runs on. A compute capability is 10 * major + minor.
#pragma once

#include <sstream>
#include <string>

namespace percept::cuda {

inline constexpr int kOldestCapability = 75;

// Jetson Orin and Thor, which CUDA 12 knows as 10.1 and CUDA 13 as 11.0.
inline bool is_tegra(int capability) {
  return capability == 87 || capability == 101 || capability == 110;
}

// `built` is spelled as in TORCH_CUDA_ARCH_LIST: "8.0 9.0+PTX", or "7.5-PTX" for PTX alone. PTX
// runs on anything at least as new. Machine code runs within its major version, but neither to nor
// from a Tegra.
inline bool has_code_for(int gpu, const std::string& built) {
  std::istringstream words(built);
  for (std::string word; words >> word;) {
    const int code = 10 * std::stoi(word) + (word[word.find('.') + 1] - '0');
    const bool is_family = code / 10 == gpu / 10 && !is_tegra(code) && !is_tegra(gpu);
    if (code == gpu || (code < gpu && (is_family || word.ends_with("PTX")))) return true;
  }
  return false;
}

inline std::string describe_missing_code(const std::string& name, int gpu,
                                         const std::string& built) {
  const std::string capability = std::to_string(gpu / 10) + "." + std::to_string(gpu % 10);
  const std::string described = name + " (compute capability " + capability + ")";
  if (gpu < kOldestCapability) {
    return described + " is not supported: torch-percept needs 7.5 or later";
  }
  return "torch-percept has no code for " + described + ": it was built for " + built +
         ". Rebuild it with TORCH_CUDA_ARCH_LIST=" + capability;
}

}  // namespace percept::cuda
