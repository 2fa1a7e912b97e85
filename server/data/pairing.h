// Gives each image its mask, by name and never by order.
#pragma once

#include <filesystem>
#include <map>
#include <string>
#include <vector>

#include "server/common/problems.h"
#include "server/config/data_config.h"

namespace starfeed {

struct FilePair {
  std::string name;  // The image's file name, after any folders that a glob varies.
  std::filesystem::path image;
  std::filesystem::path mask;
  std::filesystem::path classes{};  // A class image, a table of many pairs, or empty.
  bool mask_is_object_folder = false;
  ReadOptions options{};
  // The pairs of one source share its weight, if there are weights.
  int source = 0;
  std::optional<double> weight{};
  // Where only some planes of a stack have masks: those, by Z. `mask` is the first.
  std::map<int, std::filesystem::path> plane_masks{};
};

// Reports the files that have no partner, and throws DataError for the rest.
std::vector<FilePair> pair_up(const PairPatterns& patterns, Problems& problems);

}  // namespace starfeed
