// Which instruction set the CPU kernels use. All give the same bytes.
#pragma once

#include <string>
#include <vector>

namespace starfeed {

// The instruction sets that this build has and this machine runs, best first.
std::vector<std::string> instruction_sets();

std::string current_instruction_set();

// Returns false if `name` is not among instruction_sets(). Call it while no kernel runs.
bool use_instruction_set(const std::string& name);

}  // namespace starfeed
