percept_glob(sources *.cpp)
percept_add_cpu_kernels(percept_cpu_kernels SEPARATELY SOURCES ${sources} LINK percept_headers xsimd)

# Parsing xsimd takes longer than compiling most kernels.
percept_cpu_tiers(tiers)
foreach(tier IN LISTS tiers)
  target_precompile_headers(percept_cpu_kernels_${tier} PRIVATE
    <algorithm> <atomic> <cmath> <optional> <string> ${CMAKE_CURRENT_SOURCE_DIR}/simd.h)
endforeach()
# GCC forgets the pragmas of simd.h once that is precompiled. The other tiers keep these warnings.
if(avx512 IN_LIST tiers AND CMAKE_CXX_COMPILER_ID STREQUAL GNU)
  target_compile_options(percept_cpu_kernels_avx512 PRIVATE -Wno-uninitialized -Wno-maybe-uninitialized)
endif()
