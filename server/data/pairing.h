// Gives each image its mask, by name and never by order.
#pragma once

#include <filesystem>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "kernels/base/shape.h"
#include "server/annotations/annotation_files.h"
#include "server/common/problems.h"
#include "server/config/data_config.h"

namespace starfeed {

// A box of one frame, which becomes an image of its own.
struct ImagePart {
  int64_t frame;
  Box box;
  Vec3 shape;  // The box's, unless it is resampled.
  bool is_held_out;
  Vec3 frame_origin{};  // It tells the windows of a slide apart.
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
  bool is_optional = false;                  // If it cannot be loaded, that is only a warning.
  std::vector<ImagePart> parts{};            // In place of the whole frames, in their order.
  std::optional<AnnotationFormat> format{};  // Of a mask that is no image file.
  std::shared_ptr<const Annotations> annotations{};
  uint32_t number = 0;  // Among all of the data set's.
  // The Cell Tracking Challenge's gold truth may outline only some cells. Its tracking marks or its
  // silver truth have them all, if they are there.
  bool is_gold_truth = false;
  std::filesystem::path all_cells{};
  std::filesystem::path
      outlines_beside{};  // Of the same image as a label image, which they must match.

  // Some may be empty.
  std::vector<std::filesystem::path> all() const {
    std::vector paths{image, mask, classes};
    for (const auto& entry : plane_masks) paths.push_back(entry.second);
    return paths;
  }
  bool is_drawn() const { return format && format != AnnotationFormat::kMatlab; }
  bool has_classes() const {
    return !classes.empty() || (is_drawn() && !options.class_names.empty());
  }
};

// Reports the files that have no partner, and throws DataError for the rest.
std::vector<FilePair> pair_up(const PairPatterns& patterns, Problems& problems);

}  // namespace starfeed
