percept_glob(sources *.cu)
add_library(percept_cuda_kernels OBJECT ${sources})
target_link_libraries(percept_cuda_kernels PRIVATE percept_headers)
target_compile_options(percept_cuda_kernels PRIVATE
  $<$<COMPILE_LANGUAGE:CUDA>:--expt-relaxed-constexpr --threads=0>)
# Only the "a" target has warpgroup products. Its code runs wherever that for 9.0 does.
list(TRANSFORM PERCEPT_CUDA_ARCHITECTURES REPLACE "^90-real$" 90a-real OUTPUT_VARIABLE targets)
set_target_properties(percept_cuda_kernels PROPERTIES CUDA_ARCHITECTURES "${targets}")
percept_keep_registrars(percept_cuda_kernels percept_cuda_anchor)

# For reports, and for the error on a GPU that the build has no code for.
percept_spell_cuda_architectures(spelled ${PERCEPT_CUDA_ARCHITECTURES})
message(STATUS "Building CUDA kernels for ${spelled}")
file(CONFIGURE OUTPUT ${CMAKE_CURRENT_BINARY_DIR}/percept_cuda_build.h @ONLY CONTENT [[
#define PERCEPT_CUDA_TOOLKIT "@CMAKE_CUDA_COMPILER_VERSION@"
#define PERCEPT_CUDA_ARCHITECTURES "@spelled@"
]])
target_include_directories(percept_cuda_kernels PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
