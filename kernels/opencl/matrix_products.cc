#include "kernels/opencl/matrix_products.h"

#include <clblast.h>

#include "kernels/base/failures.h"
#include "kernels/base/mutex.h"

namespace starfeed::opencl {
namespace {

// CLBlast's caches are global, and it must compile on one thread.
Mutex library_mutex;

void check(clblast::StatusCode status, const char* what) {
  if (status != clblast::StatusCode::kSuccess) throw cl::Error(static_cast<cl_int>(status), what);
}

}  // namespace

MatrixProducts::~MatrixProducts() {
  const MutexLock lock(library_mutex);
  if (prepared_) clblast::ClearCache();  // Its programs would keep the context alive.
}

void MatrixProducts::prepare(const cl::CommandQueue& queue, const cl::Buffer& first,
                             const cl::Buffer& second) {
  const MutexLock lock(library_mutex);
  if (prepared_) return;
  // Its other kernel allocates padded copies, and gains nothing where one side is this short.
  check(clblast::OverrideParameters(queue.getInfo<CL_QUEUE_DEVICE>()(), "GemmRoutine",
                                    clblast::Precision::kSingle,
                                    {{"XGEMM_MIN_INDIRECT_SIZE", 1 << 20}}),
        "clblast::OverrideParameters");
  using Squares = std::array<float, 8>;
  const Squares input{1, 2, 3, 4, 0, 1, 1, 0};
  queue.enqueueWriteBuffer(first, CL_TRUE, 0, kTestBytes, input.data());
  enqueue(queue, {first, 0, 2, 2}, {first, 0, 2, 2, true}, second, 0, 2);
  Squares product{};
  queue.enqueueReadBuffer(second, CL_TRUE, 0, kTestBytes, product.data());
  if (product != Squares{10, 14, 14, 20, 3, 4, 1, 2})
    throw DeviceFailure("CLBlast computes a wrong product on it");
  prepared_ = true;
}

cl::Event MatrixProducts::enqueue(const cl::CommandQueue& queue, const MatrixView& left,
                                  const MatrixView& right, const cl::Buffer& out, size_t first,
                                  size_t count) {
  using clblast::Transpose;
  cl_command_queue handle = queue();
  cl::Event event;
  const size_t rows = left.columns;
  check(clblast::GemmStridedBatched(clblast::Layout::kRowMajor, Transpose::kYes, Transpose::kNo,
                                    rows, right.columns, right.rows, 1.0F, left.buffer(),
                                    left.first, left.columns, left.stride(), right.buffer(),
                                    right.first, right.columns, right.stride(), 0.0F, out(), first,
                                    right.columns, rows * right.columns, count, &handle, &event()),
        "clblast::GemmStridedBatched");
  return event;
}

}  // namespace starfeed::opencl
