// A zip archive.
#pragma once

#include <zip.h>

#include <filesystem>
#include <memory>
#include <vector>

#include "server/storage/input_file.h"
#include "server/storage/paths.h"

namespace starfeed {

class ZipFile {
 public:
  using Entry = std::unique_ptr<zip_file_t, int (*)(zip_file_t*)>;

  explicit ZipFile(const std::filesystem::path& file) {
    // Opening a pipe would wait for ever.
    if (is_file(file)) archive_.reset(zip_open(LocalName(file).c_str(), ZIP_RDONLY, nullptr));
  }

  bool is_open() const { return archive_ != nullptr; }

  // Their names last as long as the archive.
  std::vector<zip_stat_t> entries() const {
    std::vector<zip_stat_t> all;
    for (int64_t i = 0; archive_ && i < zip_get_num_entries(archive_.get(), 0); ++i) {
      if (zip_stat_t entry; zip_stat_index(archive_.get(), i, 0, &entry) == 0) all.push_back(entry);
    }
    return all;
  }

  // Null if it cannot be unzipped.
  Entry open(const zip_stat_t& entry) const {
    return {zip_fopen_index(archive_.get(), entry.index, 0), zip_fclose};
  }

  static bool read(const Entry& entry, void* to, size_t bytes) {
    return entry && zip_fread(entry.get(), to, bytes) == static_cast<int64_t>(bytes);
  }

  // Reading on to the end makes libzip compare the checksum.
  static bool ends_here(const Entry& entry) {
    char more = 0;
    return zip_fread(entry.get(), &more, 1) == 0;
  }

 private:
  std::unique_ptr<zip_t, void (*)(zip_t*)> archive_{nullptr, zip_discard};
};

}  // namespace starfeed
