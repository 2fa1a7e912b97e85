// S3 has only keys. Here a prefix that ends in a slash is a folder. What a listing shows is kept
// for the life of the process. Each function is thread-safe, and throws DataError.
#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

namespace starfeed {

// Whether listings have shown it to exist, or not to. Nothing if they do not tell.
std::optional<bool> is_listed_on_s3(const std::filesystem::path& address, bool as_folder);

// False, too, if the bucket may not be listed.
bool is_s3_folder(const std::filesystem::path& address);

std::vector<std::filesystem::path> list_s3_folder(const std::filesystem::path& folder);

// Lists all that is below it. Returns a hash of the names and the versions.
uint64_t list_s3_tree(const std::filesystem::path& folder);

}  // namespace starfeed
