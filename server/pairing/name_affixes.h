// The words with which people mark a file or folder as an image, a mask or classes.
#pragma once

#include <filesystem>
#include <string>

namespace starfeed {

enum class Role { kImage, kMask, kClasses, kLayer };

enum class Likeness { kExact, kAnyCase, kPartnerAffix, kAnyAffix };

// Whether the name is, starts with or ends in such a word.
bool is_named_as(Role role, const std::string& name);

// Files pair if this is the same. `stem` may have folders.
std::string pairing_key(const std::filesystem::path& stem, Role role, Likeness likeness);

}  // namespace starfeed
