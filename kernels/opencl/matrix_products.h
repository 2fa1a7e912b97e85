// Dense matrix products, by CLBlast.
#pragma once

#include <atomic>

#include "kernels/opencl/cl.h"

namespace starfeed::opencl {

// Matrices of floats in a buffer, row by row.
struct MatrixView {
  const cl::Buffer& buffer;
  size_t first;
  size_t rows;
  size_t columns;
  bool is_shared = false;  // Whether one serves all products. Otherwise each follows the last.

  size_t stride() const { return is_shared ? 0 : rows * columns; }
};

// Thread-safe. Throws cl::Error and DeviceFailure.
class MatrixProducts {
 public:
  ~MatrixProducts();

  bool is_prepared() const { return prepared_; }
  // Compiles and tests the kernels, in two buffers of at least kTestBytes.
  static constexpr size_t kTestBytes = 32;
  void prepare(const cl::CommandQueue& queue, const cl::Buffer& first, const cl::Buffer& second);

  // Writes `count` products transposed(left) * right from out[first] on. No buffer's size is
  // checked.
  static cl::Event enqueue(const cl::CommandQueue& queue, const MatrixView& left,
                           const MatrixView& right, const cl::Buffer& out, size_t first,
                           size_t count);

 private:
  std::atomic<bool> prepared_ = false;
};

}  // namespace starfeed::opencl
