#include "server/pairing/name_affixes.h"

#include <algorithm>
#include <cctype>
#include <optional>
#include <span>

#include "server/common/text.h"

namespace starfeed {
namespace {

// A word comes before any that it ends or starts with.
constexpr std::string_view kImageWords[] = {"images", "image", "imgs", "img", "raw", "im"};
constexpr std::string_view kMaskWords[] = {
    "cp_masks", "man_seg",     "man_track",     "masks",        "mask", "labels",
    "label",    "lbl",         "segmentations", "segmentation", "seg",  "instances",
    "inst",     "annotations", "annotation",    "ground_truth", "gt"};
constexpr std::string_view kClassWords[] = {"classes", "class", "types", "type"};

std::span<const std::string_view> words_for(Role role) {
  if (role == Role::kImage) return kImageWords;
  if (role == Role::kMask) return kMaskWords;
  if (role == Role::kClasses) return kClassWords;
  return {};
}

bool is_separator(char letter) {
  return std::string_view("_-. ").find(letter) != std::string::npos;
}
bool is_digit(char letter) { return letter >= '0' && letter <= '9'; }

// `name` is in lower case.
std::optional<std::string_view> without_affix(Role role, std::string_view name) {
  // The Cell Tracking Challenge's folders of silver truth. Elsewhere "st" says too little.
  if (role == Role::kMask && name.size() == 5 && is_digit(name[0]) && is_digit(name[1]) &&
      name.ends_with("_st")) {
    return name.substr(0, 2);
  }
  for (const std::string_view word : words_for(role)) {
    if (name == word) return "";
    if (!name.ends_with(word)) continue;
    const std::string_view rest = name.substr(0, name.size() - word.size());
    if (is_separator(rest.back())) return rest.substr(0, rest.size() - 1);
    if (is_digit(rest.back())) return rest;
  }
  for (const std::string_view word : words_for(role)) {
    if (!name.starts_with(word)) continue;
    const std::string_view rest = name.substr(word.size());
    if (is_separator(rest.front())) return rest.substr(1);
    if (is_digit(rest.front())) return rest;
  }
  // The Cell Tracking Challenge's frames.
  if (role == Role::kImage && name.size() > 1 && name[0] == 't' &&
      std::all_of(name.begin() + 1, name.end(), is_digit)) {
    return name.substr(1);
  }
  return std::nullopt;
}

}  // namespace

bool is_named_as(Role role, const std::string& name) {
  return without_affix(role, lower_case(name)).has_value();
}

std::string pairing_key(const std::filesystem::path& stem, Role role, Likeness likeness) {
  if (likeness == Likeness::kExact) return stem;
  const bool strips = likeness == Likeness::kAnyAffix ||
                      (likeness == Likeness::kPartnerAffix && role != Role::kImage);
  std::string key;
  for (const std::filesystem::path& part : stem) {
    const std::string name = lower_case(part.string());
    key += strips ? without_affix(role, name).value_or(name) : name;
    key += '/';
  }
  return key;
}

}  // namespace starfeed
