// Dense matrix products, by CLBlast.
#pragma once

#include <atomic>

#include "kernels/opencl/cl.h"

namespace starfeed::opencl {

// Floats in a buffer, row by row.
struct MatrixView {
  const cl::Buffer& buffer;
  size_t first;
  size_t rows;
  size_t columns;
};

// Thread-safe. Throws cl::Error and DeviceFailure.
class MatrixProducts {
 public:
  enum class Left { kAsItIs, kTransposed };

  MatrixProducts() = default;
  MatrixProducts(const MatrixProducts&) = delete;
  MatrixProducts& operator=(const MatrixProducts&) = delete;
  ~MatrixProducts();

  bool is_prepared() const { return prepared_; }
  // Compiles and tests the kernels, in two buffers of at least kTestBytes.
  static constexpr size_t kTestBytes = 16;
  void prepare(const cl::CommandQueue& queue, const cl::Buffer& first, const cl::Buffer& second);

  // Writes left * right from out[first] on, or adds it to what is there.
  static cl::Event enqueue(const cl::CommandQueue& queue, Left form, const MatrixView& left,
                           const MatrixView& right, const cl::Buffer& out, size_t first, bool adds);

 private:
  std::atomic<bool> prepared_ = false;
};

}  // namespace starfeed::opencl
