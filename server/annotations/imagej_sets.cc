// Where ImageJ keeps ROIs: alone, in the ROI Manager's archive, or in a folder.
#include <zip.h>

#include <algorithm>
#include <memory>

#include "server/annotations/annotation_files.h"
#include "server/annotations/imagej_roi.h"
#include "server/common/errors.h"
#include "server/formats/readers.h"
#include "server/formats/text_file.h"

namespace starfeed {
namespace {

namespace fs = std::filesystem;
using Archive = std::unique_ptr<zip_t, void (*)(zip_t*)>;

// macOS adds a hidden twin of each file.
bool is_roi_name(const fs::path& name) {
  return lower_case(name.extension().string()) == ".roi" &&
         !name.filename().string().starts_with('.');
}

std::vector<fs::path> rois_in_folder(const fs::path& folder) {
  std::vector<fs::path> files;
  std::error_code error;
  for (fs::directory_iterator entry(folder, error), end; !error && entry != end;
       entry.increment(error)) {
    if (is_roi_name(entry->path())) files.push_back(entry->path());
  }
  std::sort(files.begin(), files.end());
  return files;
}

Archive open_archive(const fs::path& file) {
  std::error_code error;
  return {fs::is_regular_file(file, error) ? zip_open(file.c_str(), ZIP_RDONLY, nullptr) : nullptr,
          zip_discard};
}

std::vector<zip_stat_t> rois_in_archive(zip_t* archive) {
  std::vector<zip_stat_t> entries;
  for (int64_t i = 0; i < zip_get_num_entries(archive, 0); ++i) {
    zip_stat_t entry;
    if (zip_stat_index(archive, i, 0, &entry) == 0 && is_roi_name(entry.name))
      entries.push_back(entry);
  }
  return entries;
}

std::string unzipped(const fs::path& file, zip_t* archive, const zip_stat_t& entry) {
  const std::unique_ptr<zip_file_t, int (*)(zip_file_t*)> in(
      zip_fopen_index(archive, entry.index, 0), zip_fclose);
  // Reading on to the end makes libzip compare the checksum.
  std::string bytes(entry.size + 1, '\0');
  if (!in || zip_fread(in.get(), bytes.data(), bytes.size()) != std::ssize(bytes) - 1 ||
      zip_fread(in.get(), &bytes.back(), 1) != 0)
    refuse_damaged(file, fmt::format("{:.200} cannot be unzipped", entry.name));
  bytes.pop_back();
  return bytes;
}

}  // namespace

bool holds_imagej_rois(const fs::path& archive_or_folder) {
  if (std::error_code error; fs::is_directory(archive_or_folder, error))
    return !rois_in_folder(archive_or_folder).empty();
  const Archive archive = open_archive(archive_or_folder);
  return !archive || !rois_in_archive(archive.get()).empty();  // Reading refuses a damaged one.
}

Annotations read_imagej(const fs::path& path) {
  constexpr uint64_t kMostUnzipped = 1 << 28;
  Filler filler(path);
  Annotations result;
  int id = 0;
  const auto add = [&](const std::string& name, std::string_view bytes) {
    Annotation annotation = decode_roi(name, bytes, filler);
    annotation.id = ++id;
    result.add(std::move(annotation));
  };
  std::error_code error;
  if (const bool is_folder = fs::is_directory(path, error); is_folder || is_roi_name(path)) {
    for (const fs::path& file : is_folder ? rois_in_folder(path) : std::vector{path})
      add(file.filename(), read_small_file(file));
    return result;
  }
  const Archive archive = open_archive(path);
  if (!archive) refuse_damaged(path, "it does not open as a zip archive");
  const std::vector<zip_stat_t> entries = rois_in_archive(archive.get());
  uint64_t bytes = 0;
  for (const zip_stat_t& entry : entries) {
    bytes += std::min<uint64_t>(entry.size, kMostUnzipped + 1);
    if (bytes <= kMostUnzipped) continue;
    throw DataError("{} has over {} of ROIs when unzipped: check it, or split it with its image.",
                    path.string(), format_bytes(kMostUnzipped));
  }
  for (const zip_stat_t& entry : entries) add(entry.name, unzipped(path, archive.get(), entry));
  return result;
}

}  // namespace starfeed
