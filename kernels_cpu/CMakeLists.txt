percept_glob(sources *.cpp)
percept_add_cpu_kernels(percept_cpu_kernels SEPARATELY SOURCES ${sources} LINK percept_headers xsimd)

# Parsing xsimd takes longer than compiling most kernels. No header of ours is precompiled: ccache
# would hand it to another checkout, where `#pragma once` takes the same header for a second one.
percept_cpu_tiers(tiers)
foreach(tier IN LISTS tiers)
  target_precompile_headers(percept_cpu_kernels_${tier} PRIVATE
    <algorithm> <atomic> <cmath> <optional> <string> <xsimd/xsimd.hpp>)
endforeach()
# The pragmas of simd.h come too late for a precompiled xsimd. The other tiers keep these warnings.
if(avx512 IN_LIST tiers AND CMAKE_CXX_COMPILER_ID STREQUAL GNU)
  target_compile_options(percept_cpu_kernels_avx512 PRIVATE -Wno-uninitialized -Wno-maybe-uninitialized)
endif()
