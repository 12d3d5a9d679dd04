target_include_directories(percept_headers INTERFACE include)

percept_glob(sources *.cpp)
add_library(percept_operators OBJECT ${sources})
target_link_libraries(percept_operators PRIVATE percept_headers)
# This code runs once a call, so its size counts for more than its speed.
target_compile_options(percept_operators PRIVATE $<$<NOT:$<CONFIG:Debug>>:-Os> -ffunction-sections)

if(PERCEPT_HAS_CUDA)
  add_library(percept_cuda_context OBJECT EXCLUDE_FROM_ALL cuda_context.cu)
  target_link_libraries(percept_cuda_context PRIVATE percept_headers)
endif()
