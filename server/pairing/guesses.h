// The masks and outlines that `starfeed predict` writes must not become labels by accident. Each
// has a mark near its start, which is lost when a person saves the file from another program.
#pragma once

#include <filesystem>

namespace starfeed {

// Opens only a file that is named as `predict` names its own.
bool is_guess_in_place(const std::filesystem::path& file);

// Throws DataError if it has the mark, under any name.
void refuse_guess(const std::filesystem::path& mask);

}  // namespace starfeed
