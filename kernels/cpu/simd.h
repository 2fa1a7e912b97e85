// Which instruction set the CPU kernels use. All give the same bytes.
#pragma once

#include <string>
#include <vector>

namespace starfeed::cpu {

// The targets that this build has and this machine runs, best first.
std::vector<std::string> simd_targets();

std::string current_simd_target();

// Returns false if `name` is not among simd_targets(). Call it while no kernel runs.
bool use_simd_target(const std::string& name);

}  // namespace starfeed::cpu
