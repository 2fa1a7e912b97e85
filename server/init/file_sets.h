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
  Listing unread;  // Only its sessions, its images in other formats, and its other files.
};

// Throws DataError.
FoundFiles find_all_below(const std::filesystem::path& folder);

using FileList = std::vector<const FoundFile*>;

struct FileSet {
  std::string pattern;
  FileList files;  // None for a pattern that the user has stated.
  int complexity = 0;
};

// The likeliest few dozen, each by its simplest glob. The largest come first.
std::vector<FileSet> file_sets(const FileList& files);

}  // namespace starfeed
