#include "server/init/pair_fit.h"

#include <algorithm>
#include <set>

#include "server/common/errors.h"
#include "server/formats/label_likeness.h"
#include "server/formats/readers.h"
#include "server/pairing/file_listing.h"

namespace starfeed {
namespace {

namespace fs = std::filesystem;

std::string sizes_text(const std::vector<int>& sizes) {
  return sizes.empty() ? "unreadable" : format_shape(sizes);
}

}  // namespace

std::optional<Role> role_by_name(const fs::path& path) {
  std::optional<Role> role;
  const Location location(path);
  for (const fs::path& part : location.container / fs::path(location.inside).relative_path()) {
    const std::string name = is_array_name(part) ? part.stem() : part;
    for (const Role each : {Role::kImage, Role::kMask, Role::kClasses}) {
      // A folder of masks may hold files that are named as their images are.
      if (is_named_as(each, name) && (each != Role::kImage || !role || name == part)) role = each;
    }
  }
  if (location.inside.starts_with(':')) {  // As machine learning calls them.
    const std::string name = lower_case(fs::path(location.inside).filename().string());
    if (name == "x" || name == "y") role = name == "x" ? Role::kImage : Role::kMask;
  }
  return role;
}

const PairJudge::Look& PairJudge::look_at(const fs::path& file) {
  const auto [known, is_new] = looks_.try_emplace(file.lexically_normal());
  Look& look = known->second;
  if (!is_new) return look;
  look.named = role_by_name(known->first.lexically_relative(folder_));
  try {
    for (const Axis& axis : read_array(file, {.with_values = false}).axes) {
      if (axis.size > kMostColours) look.sizes.push_back(axis.size);
      look.has_channels |= axis.size > 1 && (axis.name == 'C' || axis.name == Axis::kSamples);
    }
    look.is_labels = looks_like_labels(file);
  } catch (const DataError&) {
    return look;  // Loading it will say what is wrong.
  }
  return look;
}

bool PairJudge::may_be_image(const fs::path& file) {
  const Look& look = look_at(file);
  return look.named == Role::kImage || !look.is_labels.value_or(look.named == Role::kMask);
}

bool PairJudge::is_picture(const fs::path& file) { return look_at(file).is_labels == false; }

bool PairJudge::is_readable(const fs::path& file) { return !look_at(file).sizes.empty(); }

bool PairJudge::may_be_mask(const fs::path& file) {
  const Look& look = look_at(file);
  return look.named == Role::kMask || look.is_labels.value_or(false);
}

std::optional<int> PairJudge::evidence_for(const FilePair& pair) {
  if (!may_be_image(pair.image)) return std::nullopt;
  const Look& image = look_at(pair.image);
  for (const fs::path& file : pair.channel_files) {
    if (file.empty()) continue;
    if (!may_be_image(file) || look_at(file).has_channels || look_at(file).sizes != image.sizes)
      return std::nullopt;
  }
  const int for_image = (image.is_labels != true ? 2 : 0) + (image.named == Role::kImage ? 1 : 0);
  // Cellpose's outlines are a pixel smaller than the masks that it saves with them.
  if (pair.has_outlines()) return for_image + (pair.mask.string().ends_with("_rois.zip") ? 5 : 7);
  // Either may be a correction of the other, which loading finds out.
  const bool has_outlines_beside = !pair.mask_is_object_folder && !pair.outlines_beside.empty();
  const std::vector<Listed> objects =
      pair.mask_is_object_folder ? list_folder(pair.mask).files : std::vector<Listed>();
  const fs::path& file = objects.empty() ? pair.mask : objects[0].path;
  if (!may_be_mask(file)) return std::nullopt;
  const Look& mask = look_at(file);
  const bool fits = std::ranges::includes(std::multiset(image.sizes.begin(), image.sizes.end()),
                                          std::multiset(mask.sizes.begin(), mask.sizes.end()));
  if (!fits && mask.named != Role::kMask) {
    if (misfit.empty()) {
      misfit = fmt::format("{} is {} but {} is {}", file.string(), sizes_text(mask.sizes),
                           pair.image.string(), sizes_text(image.sizes));
    }
    return std::nullopt;
  }
  return for_image + (fits ? 2 : 0) + (mask.is_labels == true ? 2 : 0) +
         (has_outlines_beside ? 2 : 0) +
         (mask.named == Role::kMask ? 2
          : mask.named              ? 0
                                    : 1);
}

}  // namespace starfeed
