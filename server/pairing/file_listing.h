// What a folder, a glob or one file's name stands for.
#pragma once

#include <filesystem>
#include <vector>

#include "server/annotations/annotation_files.h"
#include "server/config/data_config.h"

namespace starfeed {

struct Listed {
  std::filesystem::path path;  // For read_array.
  std::filesystem::path name;  // The file's, after any folders that a glob varies.
  std::filesystem::path stem;  // The same without the extension.
  std::optional<AnnotationFormat> format{};
  std::vector<std::filesystem::path> channel_files{};  // Empty ones are missing.
};

struct Listing {
  std::vector<Listed> files;
  std::vector<Listed> folders;  // Any of them may hold one file per object.
  // They may be annotations, by their names. Only `annotations_in` looks into them.
  std::vector<Listed> other_files;
  bool is_one_file = false;  // And was named as such.
  bool is_whole_folder = false;
  std::vector<std::filesystem::path> cellpose_sessions;  // They are pickles, and are skipped.
  std::vector<std::filesystem::path> unread;             // Images in formats that are not read.
  std::vector<std::filesystem::path> guesses;            // Of `predict`. They are skipped.
};

bool is_zarr(const std::filesystem::path& folder);

// The name of the file, without its folders and without an ending such as .ome.tif or .nii.gz.
std::filesystem::path without_extension(const std::filesystem::path& name);

// Sorted, without hidden files, thumbnails and annotation tools' side files. Throws DataError.
Listing list_files(const FilePattern& pattern);

// The same for what lies directly in a folder.
Listing list_folder(const std::filesystem::path& folder);

// The annotation files and the folders of ROIs, each with the stem of its image.
std::vector<Listed> annotations_in(const Listing& listing);

// For where masks are missing: throws DataError if Cellpose's sessions lie there instead.
void explain_cellpose_sessions(const Listing& listing);
[[noreturn]] void explain_cellpose_session(const std::filesystem::path& file);
// The same for images in a format that is not read.
void explain_unread(const Listing& listing);

}  // namespace starfeed
