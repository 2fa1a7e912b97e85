// Recognises how a data folder is laid out.
#pragma once

#include <filesystem>
#include <optional>
#include <string>

namespace starfeed {

// Patterns, from the folder.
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

// Throws DataError.
FolderLayout find_layout(const std::filesystem::path& folder);

}  // namespace starfeed
