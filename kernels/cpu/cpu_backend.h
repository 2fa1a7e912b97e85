// The back end that renders on the CPU.
#pragma once

#include <memory>

#include "kernels/backend/backend.h"
#include "kernels/base/thread_pool.h"

namespace starfeed::cpu {

// The pool must outlive the back end.
std::unique_ptr<Backend> make_backend(ThreadPool& pool);

}  // namespace starfeed::cpu
