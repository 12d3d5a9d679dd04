#include "capability.h"

#include <algorithm>
#include <cstdlib>
#include <stdexcept>

#ifdef HAVE_AVX2_CPU_DEFINITION
#include <cpuid.h>
#endif

namespace percept::dispatch {
namespace {

constexpr const char* kNames[kCapabilityCount] = {"default", "avx", "avx2", "avx512"};

std::string_view trimmed(std::string_view text) {
  constexpr std::string_view kSpace = " \t\r\n\f\v";
  const auto first = text.find_first_not_of(kSpace);
  if (first == std::string_view::npos) return {};
  return text.substr(first, text.find_last_not_of(kSpace) - first + 1);
}

#ifdef HAVE_AVX2_CPU_DEFINITION
// Older Clangs have no __builtin_cpu_supports("f16c").
bool has_f16c() {
  unsigned eax = 0, ebx = 0, ecx = 0, edx = 0;
  return __get_cpuid(1, &eax, &ebx, &ecx, &edx) != 0 && (ecx & bit_F16C) != 0;
}
#endif

// __builtin_cpu_supports also checks that the operating system saves the wider registers.
Capability detect() {
  Capability best = Capability::kDefault;
#ifdef HAVE_AVX_CPU_DEFINITION
  __builtin_cpu_init();  // we may be called from a static initialiser that precedes libgcc's
  if (!__builtin_cpu_supports("avx")) return best;
  best = Capability::kAvx;
#endif
#ifdef HAVE_AVX2_CPU_DEFINITION
  if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("fma") || !has_f16c()) return best;
  best = Capability::kAvx2;
#endif
#ifdef HAVE_AVX512_CPU_DEFINITION
  if (__builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512cd") &&
      __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512dq") &&
      __builtin_cpu_supports("avx512vl")) {
    best = Capability::kAvx512;
  }
#endif
  return best;
}

// What PyTorch calls its tiers on other processors, where we have the default one alone.
bool is_foreign_tier(std::string_view name) {
  return name == "vsx" || name == "zvector" || name == "sve128" || name == "sve256";
}

struct Choice {
  Capability capability;
  std::string warning;
};

Choice read_environment() {
  const Capability best = best_capability();
  for (const char* variable : {"PERCEPT_CPU_CAPABILITY", "ATEN_CPU_CAPABILITY"}) {
    const char* value = std::getenv(variable);
    if (value == nullptr || trimmed(value).empty()) continue;
    const auto asked = parse_capability(value);
    if (asked && *asked <= best) return {*asked, ""};
    if (is_foreign_tier(trimmed(value))) break;
    const char* fault =
        asked ? "is more than this machine can run" : "is not one of default, avx, avx2 and avx512";
    return {best, std::string(variable) + "='" + value + "' " + fault + "; torch-percept uses " +
                      name_of(best)};
  }
  return {best, ""};
}

const Choice& environment_choice() {
  static const Choice choice = read_environment();
  return choice;
}

}  // namespace

const char* name_of(Capability capability) { return kNames[static_cast<int>(capability)]; }

std::optional<Capability> parse_capability(std::string_view text) {
  // Not std::tolower: the locale must not matter.
  const auto same_letter = [](char given, char lower) {
    return (given >= 'A' && given <= 'Z' ? given - 'A' + 'a' : given) == lower;
  };
  text = trimmed(text);
  for (int tier = 0; tier < kCapabilityCount; ++tier) {
    const std::string_view name = kNames[tier];
    if (std::equal(text.begin(), text.end(), name.begin(), name.end(), same_letter)) {
      return static_cast<Capability>(tier);
    }
  }
  return std::nullopt;
}

Capability best_capability() {
  static const Capability best = detect();
  return best;
}

Capability set_capability(Capability capability) {
  if (capability > best_capability()) {
    throw std::invalid_argument(std::string("this machine cannot run the CPU capability '") +
                                name_of(capability) + "'; its best is '" +
                                name_of(best_capability()) + "'");
  }
  current_capability();  // so that the previous tier is a real one
  return static_cast<Capability>(detail::active_capability.exchange(static_cast<int>(capability)));
}

std::optional<std::string> take_capability_warning() {
  static constinit std::atomic_flag taken;
  const std::string& warning = environment_choice().warning;
  if (warning.empty() || taken.test_and_set()) return std::nullopt;
  return warning;
}

namespace detail {

constinit std::atomic<int> active_capability{kUnresolved};

Capability resolve_capability() {
  int expected = kUnresolved;  // another thread may have chosen meanwhile
  active_capability.compare_exchange_strong(expected,
                                            static_cast<int>(environment_choice().capability));
  return static_cast<Capability>(active_capability.load());
}

}  // namespace detail
}  // namespace percept::dispatch
