// Recognises how a data folder is laid out.
#pragma once

#include <filesystem>
#include <optional>
#include <string>

namespace starfeed {

// Globs, from the folder.
struct FolderLayout {
  struct Part {
    std::string images;
    std::string masks;
    std::string classes{};  // Or empty.

    bool operator==(const Part&) const = default;
  };

  Part train;
  std::optional<Part> validation;
};

// A config takes a pattern without wildcards as it stands, so that must not be escaped.
std::string as_config_pattern(const std::string& glob);

// Throws DataError.
FolderLayout find_layout(const std::filesystem::path& folder);

}  // namespace starfeed
