// A CSV or JSON table of image, label and class.
#pragma once

#include <filesystem>
#include <map>
#include <string>
#include <vector>

#include "server/image/classes.h"
#include "server/pairing/file_pair.h"

namespace starfeed {

// Each function throws DataError.
class ClassTable {
 public:
  // `pairs` are all that the table is for. Rows about other images are left out.
  ClassTable(const std::filesystem::path& file, std::span<const FilePair> pairs);

  ObjectClasses classes_of(const FilePair& pair, const Mask& mask) const;

 private:
  std::string file_;
  std::map<std::filesystem::path, std::map<int64_t, int32_t>> by_image_;
};

}  // namespace starfeed
