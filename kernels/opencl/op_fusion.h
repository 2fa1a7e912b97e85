// Sorts the ops of all samples into as few kernel launches as their order allows.
#pragma once

#include <span>
#include <vector>

#include "kernels/opencl/kernel_params.h"

namespace starfeed::opencl {

enum class PassKind { kPointwise, kMean, kRange, kSeparable, kFourier };

PassKind pass_kind(const OpTable& op);

struct Pass {
  PassKind kind;
  int first_op;
  int op_count;
  int list_at;  // For kPointwise, its kernel's bounds.
};

struct Schedule {
  std::vector<OpTable> ops;  // Pass by pass.
  std::vector<Pass> passes;
};

// `ops` has each sample's, in order. Appends the passes' lists to `words`.
Schedule schedule(std::vector<std::span<const OpTable>> ops, std::vector<int>& words);

}  // namespace starfeed::opencl
