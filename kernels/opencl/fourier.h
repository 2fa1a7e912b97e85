// Complex Fourier transforms. This is the only use of clFFT, which is no longer maintained.
#pragma once

#include <map>
#include <vector>

#include "kernels/base/mutex.h"
#include "kernels/base/shape.h"
#include "kernels/opencl/cl.h"

namespace starfeed::opencl {

// Thread-safe, with one queue for all of enqueue(). Throws cl::Error and DeviceFailure.
class Fourier {
 public:
  enum class Direction { kForward, kBackward };

  // Transforms that run together. They take [transform][z][y][x], and give [z][y][x][transform].
  struct Size {
    Vec3 shape;
    int count;

    size_t points() const { return volume(shape) * count; }
    auto operator<=>(const Size&) const = default;
  };

  // For a convolution whose kernel reaches this far. Few lengths are used, as each is compiled.
  static Vec3 shape_for(const Vec3& patch, const Vec3& reach);

  ~Fourier();

  bool is_prepared(const Size& size) const;
  // Compiles and tests the plans, in two buffers that can hold the points.
  void prepare(const cl::CommandQueue& queue, const Size& size, cl::Buffer data, cl::Buffer spare);

  // The two buffers swap with each axis; `data` is the result in the end. The backward transform
  // divides by the size.
  void enqueue(const cl::CommandQueue& queue, const Size& size, Direction direction,
               cl::Buffer& data, cl::Buffer& spare, std::vector<cl::Event>& events) const;

 private:
  using Plans = std::vector<size_t>;  // clFFT's handles, from X to Z.

  mutable Mutex mutex_;
  std::map<Size, Plans> plans_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace starfeed::opencl
