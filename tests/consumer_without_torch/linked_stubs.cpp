// Calls voxelize, and lists the stubs that the link has brought in for that.
#include <percept/dispatch/stub.h>
#include <percept/ops/cpu_context.h>
#include <percept/ops/lidar.h>

#include <iostream>
#include <map>
#include <string>

int main() {
  namespace ops = percept::ops;
  const float point[] = {0.5, 0.5, 0.5};
  float voxel[3];
  std::int32_t coords[3], count = 0;
  ops::CpuContext context;
  ops::voxelize::run(context, ops::contiguous(point, {1, 3}),
                     {ops::contiguous(voxel, {1, 1, 3}), ops::contiguous(coords, {1, 3}),
                      ops::contiguous(&count, {1})},
                     {{{1, 1, 1}, {0, 0, 0, 1, 1, 1}}, 1, 1});
  if (count != 1) return 1;

  std::map<std::string, bool> stubs;
  for (const auto* stub = percept::dispatch::StubBase::first(); stub != nullptr;
       stub = stub->next()) {
    stubs[stub->name()] = stub->has_cuda_kernel();
  }
  for (const auto& [name, has_cuda] : stubs) std::cout << name << (has_cuda ? " cuda\n" : "\n");
}
