// Gives each image its mask, by name and never by order.
#pragma once

#include <filesystem>
#include <map>
#include <string>
#include <vector>

#include "kernels/base/shape.h"
#include "server/common/problems.h"
#include "server/config/data_config.h"

namespace starfeed {

// A box of one frame, which becomes an image of its own.
struct ImagePart {
  int64_t frame;
  Box box;
  Vec3 shape;  // The box's, unless it is resampled.
  bool is_held_out;
};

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
  std::string group{};
  bool is_optional = false;        // If it cannot be loaded, that is only a warning.
  std::vector<ImagePart> parts{};  // In place of the whole frames, in their order.
};

// Reports the files that have no partner, and throws DataError for the rest.
std::vector<FilePair> pair_up(const PairPatterns& patterns, Problems& problems);

}  // namespace starfeed
