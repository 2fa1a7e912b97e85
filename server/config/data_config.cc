#include "server/config/data_config.h"

#include <re2/re2.h>

#include <algorithm>
#include <cstdlib>

#include <fmt/format.h>
#include "server/common/text.h"
#include "server/common/windows_paths.h"
#include "server/config/reading_keys.h"
#include "server/config/schema.h"
#include "server/storage/address.h"

namespace starfeed {
namespace {

using S = const ConfigNode&;

constexpr size_t kMostLayers = 16;
constexpr size_t kMostPicked = 100'000;
constexpr Number kPixelSize{1e-6, 1e6};
constexpr Number kDiameter{2, 4096};

std::span<const ConfigNode> one_or_more(S value, size_t most, std::string_view expected) {
  return value.kind == ConfigNode::Kind::kScalar ? std::span(&value, 1)
                                                 : value.list(1, most, expected);
}

Json one_or_more_json_schema(size_t most) {
  return json_schemas::either(
      {json_schemas::text(), json_schemas::list(json_schemas::text(), 1, most)});
}

const Schema<Layer>& layer_schema() {
  static constexpr std::string_view kInterpolations[] = {"linear", "nearest"};
  static const Schema<Layer> kSchema{
      {{"files", "A folder or a glob, with the images' names", json_schemas::text(),
        [](S v, Layer& layer) { layer.files = read_file_pattern(v); }},
       {"interpolation", "`nearest` keeps the values of a mask",
        Words{kInterpolations}.json_schema(),
        [](S v, Layer& layer) { layer.is_nearest = v.choice(kInterpolations) == 1; }},
       {"axes", "As for the images", json_schemas::text(),
        [](S v, Layer& layer) { layer.axes = read_axes(v); }}}};
  return kSchema;
}

// A layer that `data` has keeps the keys that are not given anew.
void read_layers(S map, PairPatterns& pair) {
  if (map.kind != ConfigNode::Kind::kMap || map.children.size() > kMostLayers)
    map.refuse_value("up to 16 names with their files, as in {weight: {files: weights}}");
  for (S entry : map.children) {
    check_array_name(entry);
    auto layer = std::ranges::find(pair.layers, entry.name, &Layer::name);
    if (layer == pair.layers.end()) layer = pair.layers.insert(layer, {entry.name});
    read_keys(layer_schema(), entry, *layer);
    require_key(entry, "files", "weights");
  }
  std::ranges::sort(pair.layers, {}, &Layer::name);
}

const Schema<PairPatterns>& pair_schema() {
  using namespace json_schemas;
  using P = PairPatterns;
  static const auto kSchema = Schema<P>{
      {{"images", "A folder, a glob or one file. An image without a mask is unlabelled.", text(),
        [](S v, P& p) { p.images = read_file_pattern(v); }},
       {"masks",
        "A folder, a glob or one file of label images or outlines, which are named like the images",
        text(), [](S v, P& p) { p.masks = read_file_pattern(v); }},
       {"classes", "Class images, or a CSV or JSON table", text(),
        [](S v, P& p) { p.classes = read_file_pattern(v); }},
       {"only",
        "Names or globs of the images to take. A source without this key takes those that no "
        "other picks.",
        one_or_more_json_schema(kMostPicked),
        [](S v, P& p) {
          for (S item : one_or_more(v, kMostPicked, "a list of names or globs"))
            p.only.push_back(item.exact_text = item.text());
        }},
       {"layers",
        "Further images that are warped with each patch, by name. Each has `files`, and may "
        "have `interpolation: nearest` and `axes`.",
        Json{{"type", "object"}, {"additionalProperties", layer_schema().json_schema()}},
        read_layers}}}.with(reading_schema(), &P::options);
  return kSchema;
}

void require_pair(S map) {
  require_key(map, "images", "train/images");
  require_key(map, "masks", "train/masks");
}

// It takes the options and layers of its owner, but none of its other files.
PairPatterns read_held_out_pair(S map, const SourceConfig& owner) {
  PairPatterns pair{{}, {}, {}, owner.options, {}, {}, owner.layers};
  read_keys(pair_schema(), map, pair);
  read_null_normalize(map, pair.options);
  require_pair(map);
  if (owner.classes) require_key(map, "classes", map.name + "/classes");
  return pair;
}

const Schema<HoldOut>& fold_schema() {
  static constexpr Integer kFold{0, 999};
  static constexpr Integer kFolds{2, 1000};
  static const Schema<HoldOut> kSchema{
      {{"fold", "The fold that is held out, counted from 0", kFold, &HoldOut::fold},
       {"of", "How many folds there are", kFolds, &HoldOut::fold_count}}};
  return kSchema;
}

const Schema<HoldOut>& region_schema() {
  static const Schema<HoldOut> kSchema{
      {{"region", "The share of each image's objects that is held out",
        Number{0.01, 0.9}.json_schema(), [](S v, HoldOut& h) { h.region = v.number(0.01, 0.9); }}}};
  return kSchema;
}

void read_validation(S value, SourceConfig& config) {
  HoldOut& hold_out = config.hold_out = {};
  if (value.kind != ConfigNode::Kind::kMap) {
    hold_out.share = value.number(0, 1);
    if (hold_out.share == 1) value.refuse_value("below 1, to leave images for training");
    return;
  }
  std::vector<std::string_view> known = pair_schema().names();
  known.insert(known.end(), {"fold", "of", "region"});
  check_keys(value, known);
  const bool has_folds = value.find("fold") != nullptr || value.find("of") != nullptr;
  const bool has_region = value.find("region") != nullptr;
  const auto given = std::count_if(
      known.begin(), known.end(), [&](std::string_view key) { return value.find(key) != nullptr; });
  if (!has_folds && !has_region) {
    config.validation_files = read_held_out_pair(value, config);
  } else if (has_region ? given > 1 : given > 2) {
    value.refuse("mixes two ways to hold data out: keep the files, `fold` with `of`, or `region`");
  } else if (has_region) {
    read_known_keys(region_schema(), value, hold_out);
  } else {
    require_key(value, "fold", "0");
    require_key(value, "of", "5");
    read_known_keys(fold_schema(), value, hold_out);
    if (hold_out.fold >= hold_out.fold_count)
      value.find("fold")->refuse_value("below `of`, as folds count from 0");
  }
}

void read_pixel_size(S value, SourceConfig& config) {
  if (config.size.diameter) value.refuse("cannot go with diameter: keep one of them");
  std::array<double, 3>& sizes = config.size.pixel_size.emplace();
  if (value.kind != ConfigNode::Kind::kMap) return sizes.fill(kPixelSize.read(value));
  constexpr std::string_view kAxes[] = {"z", "y", "x"};
  check_keys(value, kAxes);
  for (size_t axis = 0; axis < sizes.size(); ++axis) {
    if (const ConfigNode* size = value.find(kAxes[axis])) sizes[axis] = kPixelSize.read(*size);
  }
}

// The keys that `data` and each of its sources have.
const Schema<SourceConfig>& common_schema() {
  using namespace json_schemas;
  using C = SourceConfig;
  static const auto kSchema =
      Schema<C>()
          .with(pair_schema(), std::identity())
          .with({{{"name", "What batches, scores and records call these images", text(),
                   [](S v, C& c) {
                     c.name = v.exact_text = v.text();
                     if (c.name.empty() || c.name.size() > 200 || c.name != printable(c.name) ||
                         c.name == kGeneratedSource)
                       v.refuse_value("up to 200 plain letters, and not \"synthetic\"");
                   }},
                  {"unlabelled", "Folders or globs of further images, which have no masks",
                   one_or_more_json_schema(1024),
                   [](S v, C& c) {
                     for (S item : one_or_more(v, 1024, "a folder or a glob, or a list of them"))
                       c.unlabelled.push_back(read_file_pattern(item));
                   }},
                  {"validation",
                   "About this share of the files, e.g. `0.15`; `{fold: 0, of: 5}`; `{region: "
                   "0.2}` of every "
                   "image; or `{images: ..., masks: ...}`, with `classes` if `data` has them",
                   either({Number{0, 1}.json_schema(), pair_schema().json_schema(),
                           fold_schema().json_schema(), region_schema().json_schema()}),
                   read_validation},
                  {"test", "`{images: ..., masks: ...}` for the test split, as for `validation`",
                   pair_schema().json_schema(),
                   [](S v, C& c) { c.test_files = read_held_out_pair(v, c); }},
                  {"diameter",
                   "Resamples all images by one factor, to a median object of so many pixels",
                   kDiameter.json_schema(), [](S v, C& c) { c.size.diameter = kDiameter.read(v); }},
                  {"pixel_size",
                   "Resamples each image to pixels of so many micrometres, or `{z, y, x}`",
                   either({kPixelSize.json_schema(), map({{"z", kPixelSize.json_schema()},
                                                          {"y", kPixelSize.json_schema()},
                                                          {"x", kPixelSize.json_schema()}})}),
                   read_pixel_size}}});
  return kSchema;
}

const Schema<SourceConfig>& source_schema() {
  using C = SourceConfig;
  static const auto kSchema =
      Schema(common_schema())
          .with({{{"weight", "How often this source comes, beside the others",
                   Number{kMinWeight, kMaxWeight}.json_schema(),
                   [](S v, C& c) { c.weight = v.number(kMinWeight, kMaxWeight); }},
                  {"augment", "Its steps or preset, in place of the recipe's",
                   Json{{"$ref", "#/properties/augment"}}, [](S v, C& c) { c.augment = v; }}}});
  return kSchema;
}

SourceConfig with_defaults_of(const DataConfig& config) {
  SourceConfig source;
  source.options = config.options;
  source.layers = config.layers;
  source.hold_out = config.hold_out;
  return source;
}

void read_sources(S list, DataConfig& config) {
  for (S item : list.list(1, 1024, "a list of {images: ..., masks: ...}, each after a \"-\"")) {
    SourceConfig source = with_defaults_of(config);
    read_null_normalize(item, source.options);
    read_keys(source_schema(), item, source);
    if (source.unlabelled.empty() || item.find("images") != nullptr ||
        item.find("masks") != nullptr)
      require_pair(item);
    if (source.hold_out.fold_count > 0 && item.find("validation") != nullptr)
      item.find("validation")
          ->refuse("has folds, which are dealt over all sources: move it to data");
    if (!source.name.empty() &&
        std::ranges::count(config.sources, source.name, &SourceConfig::name) > 0)
      item.find("name")->refuse("is that of another source too: change one of them");
    config.sources.push_back(std::move(source));
  }
  if (std::ranges::none_of(config.sources, &PairPatterns::has_pairs))
    require_pair(list.children[0]);
}

// One source takes them as its own. Among several, it is unknown which they are like.
void place_further_files(S map, DataConfig& config) {
  if (!config.validation_files && !config.test_files && config.unlabelled.empty()) return;
  if (config.sources.size() > 1)
    config.sources.emplace_back(with_defaults_of(config)).is_extra = true;
  SourceConfig& owner = config.sources.back();
  owner.unlabelled.insert(owner.unlabelled.end(), config.unlabelled.begin(),
                          config.unlabelled.end());
  for (const auto& [key, files] : {std::pair("validation", &SourceConfig::validation_files),
                                   std::pair("test", &SourceConfig::test_files)}) {
    if (!(config.*files)) continue;
    if (owner.*files) map.find(key)->refuse("is given for the one source too: keep one of them");
    PairPatterns& placed = (owner.*files).emplace(*(config.*files));
    if (placed.options.normalize == config.options.normalize)
      placed.options.normalize = owner.options.normalize;
  }
}

// Every batch has the same arrays.
void check_layers(S map, const DataConfig& config) {
  const std::vector<Layer>& first =
      config.manifest ? config.layers
                      : std::ranges::find_if(config.sources, &PairPatterns::has_pairs)->layers;
  const auto check = [&](const PairPatterns& files) {
    if ((!files.has_pairs() && files.layers.empty()) ||
        std::ranges::equal(files.layers, first, [](const Layer& a, const Layer& b) {
          return a.name == b.name && a.is_nearest == b.is_nearest;
        }))
      return;
    map.refuse(
        "has other layers in one source or split than in another: give all the same names and "
        "interpolation");
  };
  for (const SourceConfig& source : config.sources) {
    check(source);
    if (source.validation_files) check(*source.validation_files);
    if (source.test_files) check(*source.test_files);
  }
}

void check_where_files_come_from(S map) {
  const ConfigNode* list =
      map.find("sources") != nullptr ? map.find("sources") : map.find("manifest");
  if (list == nullptr) return require_pair(map);
  for (const char* key : {"images", "masks", "manifest", "classes", "only", "name"}) {
    const ConfigNode* other = map.find(key);
    if (other == nullptr || other == list ||
        ((other->name == "classes" || other->name == "name") && list->name == "manifest"))
      continue;
    other->refuse("cannot go with " + list->path +
                  ", which lists all files: move it there, or remove it");
  }
}

void read_groups(S value, DataConfig& config) {
  const RE2 pattern(config.groups = value.text(), RE2::Quiet);
  if (!pattern.ok()) {
    value.refuse("is not a regular expression (" + pattern.error() +
                 "): write one in single quotes, as in '^(patient\\d+)_'");
  }
  const auto is_cut = [](const SourceConfig& source) { return source.hold_out.region > 0; };
  if (is_cut(config) || std::ranges::any_of(config.sources, is_cut)) {
    value.refuse(
        "cannot go with data.validation.region, which puts each image on both sides: remove one of "
        "the two");
  }
}

void read_psfs(S map, DataConfig& config) {
  if (map.kind != ConfigNode::Kind::kMap)
    map.refuse_value("names with their files, as in {bead: psfs/bead.tif}");
  for (S entry : map.children) config.psfs[entry.name] = read_file_pattern(entry);
}

}  // namespace

FilePattern read_file_pattern(S value) {
  if (value.kind != ConfigNode::Kind::kScalar) value.refuse_value("one folder or glob");
  if (const std::string address = path_from_text(value.text()); is_remote(address)) {
    value.exact_text = path_as_text(address);
    return {value.path, "", address};
  }
  const std::optional<std::string> native = native_path(value.text());
  if (!native) value.refuse(kShareComplaint);
  const std::string& text = *native;
  const char* home = std::getenv("HOME");
  FilePattern pattern{value.path, text.starts_with('/') ? "" : *value.folder, text};
  if (text.starts_with("~/") && home != nullptr) pattern = {value.path, home, text.substr(2)};
  std::error_code error;
  std::filesystem::path folder = pattern.folder;
  if (!is_remote(folder)) folder = std::filesystem::current_path(error) / folder;
  if (has_wildcard(pattern.pattern) && !std::filesystem::exists(pattern.path(), error))
    folder = escaped_for_glob(folder.native());
  value.exact_text = folder / pattern.pattern;
  return pattern;
}

std::filesystem::path read_local_path(S value) {
  std::filesystem::path path = read_file_pattern(value).path();
  if (is_remote(path)) value.refuse_value("a local path");
  return path;
}

void check_array_name(S entry) {
  constexpr std::string_view kTaken[] = {"image", "labels",  "dist",    "dist_mask",
                                         "index", "sources", "dataset", "arrays"};
  if (RE2::FullMatch(entry.name, "[A-Za-z][A-Za-z0-9_]{0,63}") &&
      std::ranges::count(kTaken, entry.name) == 0)
    return;
  entry.refuse(fmt::format(
      "cannot be the name of a batch's array: use letters, digits and _, and none of {}",
      fmt::join(kTaken, ", ")));
}

const Schema<DataConfig>& data_schema() {
  using namespace json_schemas;
  using C = DataConfig;
  static const auto kSchema =
      Schema<C>{
          {{"class_names",
            "The names of the classes 1, 2 and so on. It sets `n_classes`, and picks the outlines "
            "to keep.",
            names_json_schema(1), [](S v, C& c) { c.options.class_names = read_names(v, 1); }}}}
          .with(common_schema(), std::identity())
          .with({{{"sources",
                   "Instead of `images` and `masks`: a list of maps with the keys above but "
                   "`class_names`, and with `weight` and `augment`",
                   list(source_schema().json_schema(), 1, 1024), read_sources},
                  {"manifest", "Instead of `images` and `masks`: a table of pairs", text(),
                   [](S v, C& c) { c.manifest = read_file_pattern(v); }},
                  {"fill_holes",
                   "Fills the objects' holes for all targets, or for none. By default only "
                   "`stardist` fills them.",
                   Boolean(), &C::fill_holes},
                  {"split_seed", "Picks the files of the validation's share or fold", Natural(),
                   &C::split_seed},
                  {"groups",
                   "A regular expression. Files whose names have the same match, or the same first "
                   "`(...)` in it, stay on one side.",
                   text(), read_groups},
                  {"keep_copies", "Keeps the validation and test images that training has too",
                   Boolean(), &C::keeps_copies},
                  {"psfs", "Names and files of point-spread functions, for the `psf` step",
                   Json{{"type", "object"}, {"additionalProperties", text()}}, read_psfs}}});
  return kSchema;
}

DataConfig read_data_config(S map) {
  DataConfig config;
  read_null_normalize(map, config.options);
  read_keys(data_schema(), map, config);
  check_where_files_come_from(map);
  if (config.sources.empty()) {
    config.sources = {config};
  } else {
    place_further_files(map, config);
  }
  check_layers(map, config);
  return config;
}

}  // namespace starfeed
