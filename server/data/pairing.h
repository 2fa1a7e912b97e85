// Finds the files and gives each image its mask, by name and never by order.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "server/config/data_config.h"

namespace starfeed {

struct FilePair {
  std::string name;  // The image's file name, after any folders that a glob varies.
  std::filesystem::path image;
  std::filesystem::path mask;
  std::filesystem::path classes{};  // A class image, a table of many pairs, or empty.
};

struct SplitFiles {
  std::vector<FilePair> train;
  std::vector<FilePair> validation;
};

// Each list is sorted by name. Throws DataError and ConfigError.
SplitFiles find_files(const DataConfig& config);

}  // namespace starfeed
