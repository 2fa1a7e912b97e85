// What a folder, a glob or one file's name stands for.
#pragma once

#include <filesystem>
#include <vector>

#include "server/config/data_config.h"

namespace starfeed {

struct Listed {
  std::filesystem::path path;  // For read_array.
  std::filesystem::path name;  // The file's, after any folders that a glob varies.
  std::filesystem::path stem;  // The same without the extension.
};

struct Listing {
  std::vector<Listed> files;
  std::vector<Listed> folders;  // Any of them may hold one file per object.
  bool is_one_file = false;     // And was named as such.
  bool is_whole_folder = false;
  std::vector<std::filesystem::path> cellpose_sessions;  // They are pickles, and are skipped.
};

// Sorted, without hidden files, thumbnails and annotation tools' side files. Throws DataError.
Listing list_files(const FilePattern& pattern);

// The same for what lies directly in a folder.
Listing list_folder(const std::filesystem::path& folder);

// For where masks are missing: throws DataError if Cellpose's sessions lie there instead.
void explain_cellpose_sessions(const Listing& listing);

}  // namespace starfeed
