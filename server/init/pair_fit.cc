#include "server/init/pair_fit.h"

#include <algorithm>
#include <cmath>

#include "server/common/errors.h"
#include "server/formats/readers.h"
#include "server/pairing/file_listing.h"

namespace starfeed {
namespace {

namespace fs = std::filesystem;

constexpr int kMostColours = 4;

// In an image one change of value soon follows another, and in a mask the value then stays.
bool looks_like_labels(const RawArray& array) {
  const size_t step = array.axes.back().size <= kMostColours ? array.axes.back().size : 1;
  if (array.is_lossy) return false;
  return std::visit(
      [&](const auto& values) {
        int64_t changes = 0;
        int64_t repeated = 0;
        for (size_t i = 2 * step; i < values.size(); ++i) {
          if (values[i] == values[i - step]) continue;
          if (const auto value = static_cast<double>(values[i]); value != std::floor(value))
            return false;
          ++changes;
          repeated += values[i - step] != values[i - 2 * step] ? 1 : 0;
        }
        return 3 * repeated <= changes;
      },
      array.values);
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
  return role;
}

const PairJudge::Look& PairJudge::look_at(const fs::path& file) {
  constexpr double kMostBytes = 1 << 28;
  const auto [known, is_new] = looks_.try_emplace(file.lexically_normal());
  Look& look = known->second;
  if (!is_new) return look;
  look.named = role_by_name(known->first.lexically_relative(folder_));
  try {
    for (const Axis& axis : read_array(file, {.with_values = false}).axes) {
      if (axis.size > kMostColours) look.sizes.push_back(axis.size);
    }
    std::ranges::sort(look.sizes);
    look.is_labels = looks_like_labels(
        read_array(file, {.role = ReadRequest::Role::kMask, .most_bytes = kMostBytes}));
  } catch (const DataError&) {
    return look;  // It is too large to tell, or else loading it will say what is wrong.
  }
  return look;
}

bool PairJudge::may_be_image(const fs::path& file) {
  const Look& look = look_at(file);
  return look.named == Role::kImage || !look.is_labels.value_or(look.named == Role::kMask);
}

bool PairJudge::may_be_mask(const fs::path& file) {
  const Look& look = look_at(file);
  return look.named == Role::kMask || look.is_labels.value_or(false);
}

std::optional<int> PairJudge::evidence_for(const FilePair& pair) {
  if (!may_be_image(pair.image)) return std::nullopt;
  const Look& image = look_at(pair.image);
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
  const bool fits = std::ranges::includes(image.sizes, mask.sizes);
  if (!fits && mask.named != Role::kMask) return std::nullopt;
  return for_image + (fits ? 2 : 0) + (mask.is_labels == true ? 2 : 0) +
         (has_outlines_beside ? 2 : 0) +
         (mask.named == Role::kMask ? 2
          : mask.named              ? 0
                                    : 1);
}

}  // namespace starfeed
