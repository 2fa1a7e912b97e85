// The `data` section: which files to load and how to prepare them. Clients cannot override it.
#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <optional>
#include <string>

#include "server/config/setting.h"

namespace starfeed {

// A folder, a glob or one file.
struct FilePattern {
  std::string key;               // "data.images", for messages.
  std::filesystem::path folder;  // Where a relative pattern starts. Never read as a glob itself.
  std::string pattern;

  std::filesystem::path path() const { return folder / pattern; }
};

FilePattern read_file_pattern(const Setting& value);

struct PairPatterns {
  FilePattern images;
  FilePattern masks;
  std::optional<FilePattern> classes;  // Class images, or a table.
};

struct NormalizeConfig {
  std::optional<double> divide_by;  // Instead of percentiles. `none` divides by 1.
  double pmin = 1;
  double pmax = 99.8;
  bool joint = false;
};

struct DataConfig : PairPatterns {
  std::string axes;  // Upper case; empty if not given.
  NormalizeConfig normalize;
  bool fill_holes = true;
  double validation_share = 0;
  std::optional<PairPatterns> validation_files;
  uint64_t split_seed = 0;
  std::map<std::string, FilePattern> psfs;
};

DataConfig read_data_config(const Setting& map);

}  // namespace starfeed
