percept_add_cpu_kernels(percept_cpu_kernels
  SOURCES
    cost_volume/lookup.cpp
  LINK percept_headers xsimd)
