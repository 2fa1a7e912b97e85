#include "server/pairing/manifest.h"

#include <algorithm>
#include <set>

#include "server/common/windows_paths.h"
#include "server/formats/csv_reader.h"
#include "server/formats/readers.h"
#include "server/formats/text_file.h"
#include "server/pairing/file_listing.h"
#include "server/storage/paths.h"

namespace starfeed {
namespace {

namespace fs = std::filesystem;

double read_weight(const std::string& place, std::string text) {
  std::replace(text.begin(), text.end(), ',', '.');
  const double weight = parse_number<double>(text).value_or(0);
  if (!(weight >= kMinWeight && weight <= kMaxWeight)) {
    throw DataError("{}: the weight \"{}\" is not a number from {:g} to {:g}: correct it.", place,
                    text.substr(0, 80), kMinWeight, kMaxWeight);
  }
  return weight;
}

fs::path path_in(const fs::path& manifest, const std::string& cell) {
  if (cell.empty()) return {};
  fs::path path = path_from_text(cell);
  if (!is_remote(path)) {
    std::optional<std::string> native = native_path(cell);
    if (!native) throw DataError("{}: {} {}.", manifest.string(), cell, kShareComplaint);
    std::ranges::replace(*native, '\\', '/');
    path = manifest.parent_path() / *native;
    path = is_remote(path) ? normal_path(path) : path.lexically_normal();
  }
  // Whoever runs that server must not choose what else this machine reads.
  if (is_remote(manifest) && (!is_remote(path) || origin_of(path) != origin_of(manifest))) {
    throw DataError(
        "{} names {}, which is not on {}: to allow that, save the manifest on this machine.",
        manifest.string(), path.string(), origin_of(manifest));
  }
  return path;
}

}  // namespace

std::vector<FilePair> read_manifest(const DataConfig& config, Problems& problems) {
  constexpr std::string_view kColumns[] = {"image", "mask", "classes", "weight", "split", "group"};
  enum Column { kImage, kMask, kClasses, kWeight, kSplit, kGroup };
  const fs::path manifest = config.manifest->path();
  const std::vector<TableRow> rows = parse_table(manifest, read_text_file(manifest), kColumns, 4);
  const auto path_of = [&](const std::string& cell) { return path_in(manifest, cell); };
  std::vector<fs::path> masks;
  masks.reserve(rows.size());
  for (const TableRow& row : rows) masks.push_back(path_of(row.cells[kMask]));
  ask_ahead(masks, annotation_format);
  std::vector<FilePair> pairs;
  std::set<fs::path> seen;
  for (const TableRow& row : rows) {
    const std::vector<std::string>& cells = row.cells;
    const std::string split = lower_case(cells[kSplit]);
    FilePair pair{without_secrets(cells[kImage]), path_of(cells[kImage]), path_of(cells[kMask]),
                  path_of(cells[kClasses])};
    pair.is_optional = split == "test";  // Stored manifests have such rows without masks.
    attempt_with(pair, problems, [&] {
      const std::string place = fmt::format("{}:{}", manifest.string(), row.line);
      const bool held_out = split == "validation" || split == "val";
      if (!held_out && !split.empty() && split != "train" && split != "test" &&
          (split != "unlabelled" || !pair.mask.empty())) {
        throw DataError("{}: the split \"{}\" is unknown: write train, validation or test.", place,
                        cells[kSplit].substr(0, 80));
      }
      const bool is_unlabelled = pair.mask.empty() && (split.empty() || split == "unlabelled");
      if (pair.image.empty() || (pair.mask.empty() && !is_unlabelled) || pair.image == pair.mask) {
        throw DataError("{}: the row needs an image, and another file as its mask: correct it.",
                        place);
      }
      if (!pair.is_optional && !seen.insert(pair.image).second)
        throw DataError("{}: {} is listed twice: remove one row.", place, pair.name);
      if (pair.classes.empty() && config.classes && !is_unlabelled)
        pair.classes = config.classes->path();
      pair.format = annotation_format(pair.mask);
      pair.mask_is_object_folder = !pair.format && is_folder(pair.mask) && !is_zarr(pair.mask) &&
                                   Location(pair.mask).container.extension() != ".zarr";
      pair.options = config.options;
      pair.weight_group = row.line;
      pair.stem = pair.image.stem();
      if (!cells[kWeight].empty()) pair.weight = read_weight(place, cells[kWeight]);
      pair.group = cells[kGroup];
      pair.split = split == "test" ? Split::kTest
                   : held_out      ? Split::kValidation
                   : is_unlabelled ? Split::kUnlabelled
                                   : Split::kTrain;
      pairs.push_back(pair);
    });
  }
  const auto has = [&](Split split) {
    return std::ranges::count(pairs, split, &FilePair::split) > 0;
  };
  if (!has(Split::kTrain) && problems.found().empty())
    throw DataError("{} lists no training image: add rows.", manifest.string());
  if (has(Split::kValidation) && (config.hold_out.is_set() || config.validation_files)) {
    throw ConfigError("data.validation is set, but {} has validation rows too: keep one of them.",
                      manifest.string());
  }
  return pairs;
}

}  // namespace starfeed
