percept_add_cpu_kernels(percept_cpu_kernels
  SOURCES
    cost_volume/concat.cpp
    cost_volume/lookup.cpp
    cost_volume/lookup_backward.cpp
    cost_volume/shifted_products.cpp
    cost_volume/shifted_products_backward.cpp
  LINK percept_headers xsimd)
