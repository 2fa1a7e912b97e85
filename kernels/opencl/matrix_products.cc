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
  using Square = std::array<float, 4>;
  const Square input{1, 2, 3, 4};
  queue.enqueueWriteBuffer(first, CL_TRUE, 0, kTestBytes, input.data());
  for (const auto& [form, expected] : {std::pair(Left::kAsItIs, Square{7, 10, 15, 22}),
                                       std::pair(Left::kTransposed, Square{10, 14, 14, 20})}) {
    enqueue(queue, form, {first, 0, 2, 2}, {first, 0, 2, 2}, second, 0, false);
    Square product{};
    queue.enqueueReadBuffer(second, CL_TRUE, 0, kTestBytes, product.data());
    if (product != expected) throw DeviceFailure("CLBlast computes a wrong product on it");
  }
  prepared_ = true;
}

cl::Event MatrixProducts::enqueue(const cl::CommandQueue& queue, Left form, const MatrixView& left,
                                  const MatrixView& right, const cl::Buffer& out, size_t first,
                                  bool adds) {
  using clblast::Transpose;
  const bool transposed = form == Left::kTransposed;
  cl_command_queue handle = queue();
  cl::Event event;
  check(clblast::Gemm(clblast::Layout::kRowMajor, transposed ? Transpose::kYes : Transpose::kNo,
                      Transpose::kNo, transposed ? left.columns : left.rows, right.columns,
                      right.rows, 1.0F, left.buffer(), left.first, left.columns, right.buffer(),
                      right.first, right.columns, adds ? 1.0F : 0.0F, out(), first, right.columns,
                      &handle, &event()),
        "clblast::Gemm");
  return event;
}

}  // namespace starfeed::opencl
