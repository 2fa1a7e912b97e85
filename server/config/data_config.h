// The `data` section: which files to load and how to prepare them. Clients cannot override it.
#pragma once

#include <array>
#include <cstdint>
#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "server/config/config_node.h"

namespace starfeed {

// A folder, a glob or one file.
struct FilePattern {
  std::string key;               // "data.images", for messages.
  std::filesystem::path folder;  // Where a relative pattern starts. Never read as a glob itself.
  std::string pattern;

  std::filesystem::path path() const { return folder / pattern; }
};

FilePattern read_file_pattern(const ConfigNode& value);

enum class MaskKind { kAuto, kLabels, kBinary, kInverted, kPieces };
constexpr bool is_split_into_pieces(MaskKind kind) {
  return kind != MaskKind::kAuto && kind != MaskKind::kLabels;
}

// Where a mask's 0 is background. Elsewhere it is not labelled.
enum class Labelled { kAuto, kEverything, kPlanes, kObjects };
// Of an image that an EXIF tag turns.
enum class Orientation { kAuto, kShown, kStored };

enum class Colours { kAsStored, kGrey, kRgb };
enum class CellPart { kCell, kNucleus };

// What the files do not say themselves, or say wrongly.
struct ReadOptions {
  std::string axes;  // Upper case; empty if not given.
  std::string mask_axes;
  MaskKind mask_kind = MaskKind::kAuto;
  Labelled labelled = Labelled::kAuto;
  Orientation orientation = Orientation::kAuto;
  std::optional<int64_t> ignore_label;
  std::optional<double> nan;
  std::vector<int> channels;  // None stands for all.
  Colours colours = Colours::kAsStored;
  std::vector<std::string> class_names;
  std::vector<std::string> regions;
  std::vector<std::string> background;  // Outlines' classes or names, or a label image's values.
  CellPart cell_part = CellPart::kCell;
};

inline constexpr double kMinWeight = 1e-6;
inline constexpr double kMaxWeight = 1e6;

struct PairPatterns {
  FilePattern images;
  FilePattern masks;
  std::optional<FilePattern> classes;  // Class images, or a table.
  ReadOptions options;
  std::optional<double> weight;
};

struct NormalizeConfig {
  std::optional<double> divide_by;  // Instead of percentiles. `none` divides by 1.
  double pmin = 1;
  double pmax = 99.8;
  bool joint = false;
};

// What to hold out of the training files. At most one of the three is set.
struct HoldOut {
  double share = 0;
  int fold = 0;
  int fold_count = 0;
  double region = 0;

  bool takes_files() const { return share > 0 || fold_count > 0; }
  bool is_set() const { return takes_files() || region > 0; }
};

// Its own patterns and options are what its other PairPatterns start from.
struct DataConfig : PairPatterns {
  std::vector<PairPatterns> sources;  // Itself, unless it lists sources or has a manifest.
  std::optional<FilePattern> manifest;
  NormalizeConfig normalize;
  std::optional<bool> fill_holes;  // If it is not given, each target decides for itself.
  HoldOut hold_out;
  std::optional<PairPatterns> validation_files;
  std::optional<PairPatterns> test_files;
  std::string groups;  // A regular expression.
  std::optional<double> diameter;
  std::optional<std::array<double, 3>> pixel_size;  // 0 leaves an axis as it is.
  uint64_t split_seed = 0;
  bool keeps_copies = false;  // Of training images, in the other splits.
  std::map<std::string, FilePattern> psfs;
};

DataConfig read_data_config(const ConfigNode& map);

const Schema<DataConfig>& data_schema();

}  // namespace starfeed
