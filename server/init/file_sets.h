// The globs that could stand for one kind of file below a folder.
#pragma once

#include <filesystem>
#include <set>
#include <string>
#include <vector>

#include "server/pairing/file_listing.h"

namespace starfeed {

enum class NamedSplit { kNone, kTrain, kValidation, kTest };

// An array or an image's annotations.
struct FoundFile {
  std::filesystem::path path;  // From the folder.
  std::string data_set{};      // As in ":/raw".
  std::optional<AnnotationFormat> format{};
  NamedSplit split = NamedSplit::kNone;
  std::set<std::string> split_names{};  // The parts of its path that say so.
};

struct FoundFiles {
  std::vector<FoundFile> all;
  Listing unread;  // Only its sessions and its files in other formats.
};

// Throws DataError.
FoundFiles find_all_below(const std::filesystem::path& folder);

struct FileSet {
  std::string pattern;
  std::vector<const FoundFile*> files;
  int complexity = 0;
};

// The largest few dozen, each by its simplest glob, among the files of that split or of none.
std::vector<FileSet> file_sets(const std::vector<FoundFile>& files, NamedSplit split);

}  // namespace starfeed
