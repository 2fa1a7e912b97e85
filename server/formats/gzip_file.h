// A file that may be gzipped. Each function throws DataError.
#pragma once

#include <zlib.h>

#include <cerrno>
#include <memory>

#include "server/common/errors.h"
#include "server/formats/raw_array.h"
#include "server/storage/input_file.h"

namespace starfeed {

class GzipFile {
 public:
  explicit GzipFile(const std::filesystem::path& path) : path_(path) {
    const LocalName local(path);
    std::error_code error;
    // Opening a pipe would wait for ever.
    size_ = std::filesystem::file_size(local.c_str(), error);
    if (!error) file_.reset(gzopen(local.c_str(), "rbe"));
    if (file_) return;
    throw DataError("{} cannot be read ({}): check its name and permissions.", path.string(),
                    error ? error.message() : system_message(errno));
  }

  size_t stored_bytes() const { return size_; }
  // The most that its content can be larger than the file.
  double most_ratio() const { return gzdirect(file_.get()) != 0 ? 1 : 1100; }

  // Returns fewer bytes only at the end.
  size_t read_some(void* to, size_t bytes) {
    const size_t count = gzfread(to, 1, bytes, file_.get());
    int status = Z_OK;
    gzerror(file_.get(), &status);
    if (status != Z_OK) refuse_damaged(path_, "it cannot be read to its end");
    return count;
  }

  void read_at(int64_t offset, std::span<uint8_t> to) {
    if (gzseek(file_.get(), offset, SEEK_SET) != offset ||
        read_some(to.data(), to.size()) != to.size())
      refuse_damaged(path_, "data is missing");
  }

 private:
  std::filesystem::path path_;
  size_t size_ = 0;
  std::unique_ptr<gzFile_s, int (*)(gzFile)> file_{nullptr, gzclose};
};

}  // namespace starfeed
