// Finds all that is wrong with a config and its data, and goes on past each problem.
#pragma once

#include <filesystem>
#include <optional>

#include "server/check/report.h"

namespace starfeed {

struct ExamineOptions {
  std::optional<std::filesystem::path> config;
  std::vector<std::string> assignments;
  bool counts_by_pair;
  bool makes_figures;
};

// Meanwhile, the warnings that are logged go into the report.
Report examine(const ExamineOptions& options);

}  // namespace starfeed
