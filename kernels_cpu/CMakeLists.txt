percept_glob(sources *.cpp)
percept_add_cpu_kernels(percept_cpu_kernels SEPARATELY SOURCES ${sources} LINK percept_headers xsimd)
