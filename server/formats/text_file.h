// Files that are read whole. Each function throws DataError.
#pragma once

#include <filesystem>
#include <string>

namespace starfeed {

// Unzipped, if it is gzipped.
std::string read_small_file(const std::filesystem::path& file);

// As UTF-8, without a byte-order mark.
std::string decode_text(const std::string& file, std::string bytes);

// Decoded, and with \n at the end of each line.
std::string read_text_file(const std::filesystem::path& file);

}  // namespace starfeed
