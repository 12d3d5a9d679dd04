// From the dot products around one pixel's tap to the tap. Every layout rounds alike.
#pragma once

namespace percept::cuda {

template <class Real>
class Blend {
 public:
  __device__ __forceinline__ Blend(Real fy, Real fx, Real scale)
      : fx_(fx), upper_(scale * (1 - fy)), lower_(scale * fy) {}

  __device__ __forceinline__ Real along_x(Real left, Real right) const {
    return fma(right, fx_, left * (1 - fx_));
  }
  __device__ __forceinline__ Real along_y(Real above, Real below) const {
    return fma(lower_, below, upper_ * above);
  }

 private:
  Real fx_, upper_, lower_;
};

}  // namespace percept::cuda
