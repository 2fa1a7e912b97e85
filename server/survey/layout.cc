#include "server/survey/layout.h"

#include <spdlog/spdlog.h>

#include <algorithm>

#include "server/common/errors.h"
#include "server/data/file_listing.h"
#include "server/data/name_affixes.h"
#include "server/formats/raw_array.h"

namespace starfeed {
namespace {

namespace fs = std::filesystem;
using Part = FolderLayout::Part;
using Names = std::vector<std::string>;

Names names_of(const std::vector<Listed>& entries) {
  Names names;
  for (const Listed& entry : entries) names.push_back(entry.name);
  return names;
}

// Two that could both be meant are left to the user.
std::optional<std::string> the_one_named_as(Role role, Names names, const fs::path& place) {
  std::erase_if(names, [&](const std::string& name) {
    return !is_named_as(role, fs::path(name).filename());
  });
  if (names.size() > 1) {
    throw DataError(
        "{} has both {} and {}: write data.images and data.masks yourself, and run `starfeed "
        "check`.",
        place.string(), names[0], names[1]);
  }
  return names.empty() ? std::nullopt : std::optional(names[0]);
}

std::optional<Part> two_of(const Names& names, const fs::path& place, const std::string& prefix) {
  const auto is_image = [](const std::string& name) {
    return is_named_as(Role::kImage, fs::path(name).filename());
  };
  const auto is_mask = [](const std::string& name) {
    return is_named_as(Role::kMask, fs::path(name).filename());
  };
  if (std::none_of(names.begin(), names.end(), is_image) ||
      std::none_of(names.begin(), names.end(), is_mask))
    return std::nullopt;
  const std::optional<std::string> classes = the_one_named_as(Role::kClasses, names, place);
  return Part{prefix + *the_one_named_as(Role::kImage, names, place),
              prefix + *the_one_named_as(Role::kMask, names, place),
              classes ? prefix + *classes : ""};
}

std::optional<Part> in_containers(const Listed& first) {
  const std::string all = fmt::format("*{}", first.path.extension().string());
  if (std::error_code error; fs::is_directory(first.path / "labels", error)) {
    const Names labels = names_of(list_folder(first.path / "labels").files);
    if (labels.size() > 1) {
      throw DataError(
          "{} has the labels {} and {}: write data.masks yourself, as in '{}/labels/{}'.",
          first.path.string(), labels[0], labels[1], all, labels[0]);
    }
    if (!labels.empty()) return Part{all, all + "/labels/" + labels[0]};
  }
  if (Location(first.path.string() + ":").inside != ":") return std::nullopt;
  return two_of(hdf5_data_sets(first.path), first.path, all + ":");
}

std::optional<Part> part_in(const fs::path& folder) {
  const Listing listing = list_folder(folder);
  const Names folders = names_of(listing.folders);
  // The Cell Tracking Challenge.
  const auto has_truth = [&](const char* suffix) {
    return std::any_of(folders.begin(), folders.end(), [&](const std::string& name) {
      return name.size() == 2 && std::count(folders.begin(), folders.end(), name + suffix) > 0;
    });
  };
  if (has_truth("_GT") && has_truth("_ST")) {
    spdlog::warn(
        "using the gold truth, which may outline only some cells: for the silver truth, which has "
        "nearly all, change _GT to _ST in data.masks");
  }
  if (has_truth("_GT") || has_truth("_ST")) {
    return Part{"[0-9][0-9]/t*.tif",
                fmt::format("[0-9][0-9]_{}/SEG/man_seg*.tif", has_truth("_GT") ? "GT" : "ST")};
  }
  if (std::optional<Part> part = two_of(folders, folder, "")) {
    for (const char* table : {"classes.csv", "classes.json"}) {
      if (std::error_code error; fs::exists(folder / table, error)) part->classes = table;
    }
    return part;
  }
  const auto masks =
      std::count_if(listing.files.begin(), listing.files.end(),
                    [](const Listed& file) { return is_named_as(Role::kMask, file.stem); });
  if (masks > 0 && masks < std::ssize(listing.files)) return Part{".", "."};
  const auto like_the_first = [&](const Listed& file) {
    return file.path.extension() == listing.files[0].path.extension();
  };
  if (listing.files.empty() ||
      !std::all_of(listing.files.begin(), listing.files.end(), like_the_first))
    return std::nullopt;
  return in_containers(listing.files[0]);
}

std::optional<Part> part_below(const fs::path& folder, const Names& folders,
                               std::initializer_list<std::string_view> wanted) {
  for (const std::string& name : folders) {
    if (std::count(wanted.begin(), wanted.end(), lower_case(name)) == 0) continue;
    std::optional<Part> part = part_in(folder / name);
    if (!part) {
      spdlog::warn("leaving out {}, whose layout is not known",
                   printable((folder / name).string()));
      continue;
    }
    for (std::string* pattern : {&part->images, &part->masks, &part->classes}) {
      if (!pattern->empty()) *pattern = *pattern == "." ? name : name + "/" + *pattern;
    }
    return part;
  }
  return std::nullopt;
}

}  // namespace

FolderLayout find_layout(const fs::path& folder) {
  const Names folders = names_of(list_folder(folder).folders);
  if (const auto train = part_below(folder, folders, {"train", "training"})) {
    return {*train, part_below(folder, folders, {"val", "valid", "validation"})};
  }
  if (const auto part = part_in(folder)) return {*part, {}};
  // A folder for each plate, or as on Kaggle for each image.
  Names holding;
  std::optional<Part> each;
  bool alike = true;
  for (const std::string& name : folders) {
    if (const auto part = part_in(folder / name)) {
      holding.push_back(name);
      alike = alike && (!each || each == part);
      each = part;
    }
  }
  if (holding.size() == 1) {
    if (folders.size() > 1)
      spdlog::warn("using only {}: the other folders have no known layout", printable(holding[0]));
    return {*part_below(folder, holding, {lower_case(holding[0])}), {}};
  }
  if (holding.size() > 1 && alike && holding.size() == folders.size() && each->classes.empty()) {
    const auto below = [](const std::string& pattern) {
      return pattern == "." ? "*" : fmt::format("*/{}", pattern);
    };
    return {{below(each->images), below(each->masks)}, {}};
  }
  explain_cellpose_sessions(list_folder(folder));
  for (const std::string& name : holding.empty() ? folders : Names())
    explain_cellpose_sessions(list_folder(folder / name));
  throw DataError(
      "{} has no one layout that is known: {}put the files into images/ and masks/, or end the "
      "masks' names in _masks. Or write data.images and data.masks yourself, and run `starfeed "
      "check`.",
      folder.string(),
      holding.empty() ? "" : fmt::format("name one of its folders, such as {}, or ", holding[0]));
}

}  // namespace starfeed
