// Writes that either succeed whole or say so.
#pragma once

#include <sys/types.h>

#include <filesystem>
#include <string_view>
#include <system_error>

#include "server/common/file_descriptor.h"

namespace starfeed {

// If this returns false, errno has the reason.
bool write_all(const FileDescriptor& file, std::string_view bytes);

// Each leaves what was there if it fails. A new file is not written over anything, and at no time
// allows more than `mode`.
std::error_code write_new_file(const std::filesystem::path& file, std::string_view bytes,
                               mode_t mode = 0666);
std::error_code replace_file(const std::filesystem::path& file, std::string_view bytes);

// Throws RunError if anything that was printed has not arrived.
void flush_stdout();

}  // namespace starfeed
