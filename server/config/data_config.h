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
#include "server/config/read_options.h"

namespace starfeed {

// A folder, a glob or one file.
struct FilePattern {
  std::string key;               // "data.images", for messages.
  std::filesystem::path folder;  // Where a relative pattern starts. Never read as a glob itself.
  std::string pattern;

  std::filesystem::path path() const { return folder / pattern; }
};

FilePattern read_file_pattern(const ConfigNode& value);
std::filesystem::path read_local_path(const ConfigNode& value);

inline constexpr double kMinWeight = 1e-6;
inline constexpr double kMaxWeight = 1e6;

// A further image beside each, which is warped with it.
struct Layer {
  std::string name;
  FilePattern files{};
  std::string axes{};
  bool is_nearest = false;
};

struct PairPatterns {
  FilePattern images;  // Empty if a manifest lists them, or if none has labels.
  FilePattern masks;
  std::optional<FilePattern> classes;  // Class images, or a table.
  ReadOptions options;
  std::optional<double> weight;
  std::vector<std::string> only{};  // Names or globs of the images to take. None stands for all.
  std::vector<Layer> layers{};

  bool has_pairs() const { return !images.key.empty(); }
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

struct Resampling {
  std::optional<double> diameter;
  std::optional<std::array<double, 3>> pixel_size;  // 0 leaves an axis as it is.

  bool is_set() const { return diameter || pixel_size; }
};

struct SourceConfig : PairPatterns {
  std::string name;  // Empty if it has none.
  std::vector<FilePattern> unlabelled;
  Resampling size;  // Its own. All sources without one share that of `data`.
  HoldOut hold_out;
  std::optional<PairPatterns> validation_files;
  std::optional<PairPatterns> test_files;
  std::optional<ConfigNode> augment;  // It is read with each recipe.
  // It stands for the files that `data` lists beside several sources, and has none for training.
  bool is_extra = false;
};

// Its own keys are what its sources start from.
struct DataConfig : SourceConfig {
  std::vector<SourceConfig> sources;  // Itself, unless it lists some.
  std::optional<FilePattern> manifest;
  std::optional<bool> fill_holes;  // If it is not given, each target decides for itself.
  std::string groups;              // A regular expression.
  uint64_t split_seed = 0;
  bool keeps_copies = false;  // Of training images, in the other splits.
  std::map<std::string, FilePattern> psfs;

  const Resampling& size_of(const SourceConfig& source) const {
    return source.size.is_set() ? source.size : size;
  }
};

// What batches call generated samples, so that no source may have this name.
inline constexpr std::string_view kGeneratedSource = "synthetic";

// Refuses a key that cannot be the name of a batch's array.
void check_array_name(const ConfigNode& entry);

DataConfig read_data_config(const ConfigNode& map);

const Schema<DataConfig>& data_schema();

}  // namespace starfeed
