// The files of one image. Pairing makes it, and no later stage changes it.
#pragma once

#include <filesystem>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "server/annotations/annotation_files.h"
#include "server/common/problems.h"
#include "server/common/text.h"
#include "server/config/data_config.h"
#include "server/config/split.h"

namespace starfeed {

inline bool is_class_table(const std::filesystem::path& path) {
  const std::string extension = lower_case(path.extension().string());
  return extension == ".csv" || extension == ".tsv" || extension == ".txt" || extension == ".json";
}

struct FilePair {
  std::string name;  // The image's file name, after any folders that a glob varies.
  std::filesystem::path image;
  std::filesystem::path mask;       // Empty if the image is unlabelled.
  std::filesystem::path classes{};  // A class image, a table of many pairs, or empty.
  ReadOptions options{};
  std::optional<AnnotationFormat> format{};  // Of a mask that is no image file.
  std::optional<double> weight{};            // The pairs of one `weight_group` share it.
  bool mask_is_object_folder = false;
  // Where only some planes of a stack have masks: those, by Z. `mask` is the first.
  std::map<int, std::filesystem::path> plane_masks{};
  std::filesystem::path outlines_beside{};  // Of the same image as the mask, which they must match.
  std::shared_ptr<const Annotations> coco_entry{};  // If pairing had to read the COCO file.
  Split split = Split::kTrain;                      // That the config lists it for.
  int source = 0;
  int weight_group = 0;  // Its source, or its row of a manifest.
  std::string group{};
  bool is_optional = false;  // If it cannot be loaded, that is only a warning.
  // The Cell Tracking Challenge's gold truth may outline only some cells. Its tracking marks or its
  // silver truth have them all, if they are there.
  bool is_gold_truth = false;
  std::filesystem::path all_cells{};
  std::vector<std::filesystem::path> channel_files{};  // If each has one. `image` is the first.
  std::filesystem::path stem{};                        // What its partners are named after.
  struct LayerFile {
    std::filesystem::path path;  // Empty if an unlabelled image has none.
    std::string axes;
    bool is_nearest;
  };
  std::vector<LayerFile> layers{};

  // Some may be empty.
  std::vector<std::filesystem::path> all() const {
    std::vector paths{image, mask, classes};
    for (const auto& entry : plane_masks) paths.push_back(entry.second);
    paths.insert(paths.end(), channel_files.begin(), channel_files.end());
    for (const LayerFile& layer : layers) paths.push_back(layer.path);
    return paths;
  }
  bool has_outlines() const { return format && format != AnnotationFormat::kMatlab; }
  bool has_class_image() const { return !classes.empty() && !is_class_table(classes); }
  bool has_classes() const {
    return !classes.empty() || (has_outlines() && !options.class_names.empty());
  }
};

// As Problems::attempt, but the problem of an optional pair is logged.
bool attempt_with(const FilePair& pair, Problems& problems, const std::function<void()>& work);

}  // namespace starfeed
