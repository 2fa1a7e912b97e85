#include "server/config/data_config.h"

#include <re2/re2.h>

#include <algorithm>
#include <cstdlib>

#include "server/common/text.h"
#include "server/common/windows_paths.h"
#include "server/config/schema.h"

namespace starfeed {
namespace {

using S = const ConfigNode&;

std::string read_axes(S value) {
  constexpr std::string_view kForms = "the file's axes, from T, Z, C, Y and X, e.g. ZCYX";
  if (value.kind != ConfigNode::Kind::kScalar) value.refuse_value(kForms);
  std::string axes;
  for (const char letter : lower_case(value.text())) {
    const size_t known = std::string_view("tzcyxs").find(letter);  // tifffile calls colours S.
    if (known == std::string::npos || axes.find("TZCYXC"[known]) != std::string::npos)
      value.refuse_value(kForms);
    axes += "TZCYXC"[known];
  }
  if (axes.find('Y') == std::string::npos || axes.find('X') == std::string::npos)
    value.refuse_value(kForms);
  return axes;
}

void read_channels(S value, ReadOptions& options) {
  options.channels.clear();
  options.colours = value.is_word("grey") || value.is_word("gray") ? Colours::kGrey
                    : value.is_word("rgb")                         ? Colours::kRgb
                                                                   : Colours::kAsStored;
  if (options.colours != Colours::kAsStored) return;
  for (S item :
       value.list(1, 1024, "a list of channels, counted from 0, as in [0, 2]; or grey or rgb"))
    options.channels.push_back(static_cast<int>(item.integer(0, 1 << 16)));
}

std::vector<std::string> read_names(S value, size_t least) {
  std::vector<std::string> names;
  for (S item : value.kind == ConfigNode::Kind::kScalar
                    ? std::span(&value, 1)
                    : value.list(least, 1024, "a list of names, as in [tumour, immune]")) {
    item.exact_text = item.text();
    const std::string name = printable(trimmed(item.text()));
    const auto is_same = [&](const std::string& other) {
      return lower_case(other) == lower_case(name);
    };
    if (name.empty() || std::ranges::any_of(names, is_same))
      item.refuse("is empty, or is listed twice: remove it");
    names.push_back(name);
  }
  return names;
}

Json names_json_schema(size_t least) {
  const Json name{{"type", {"string", "number"}}};
  return json_schemas::either({name, json_schemas::list(name, least, 1024)});
}

const Schema<PairPatterns>& pair_schema() {
  using namespace json_schemas;
  using O = ReadOptions;
  using P = PairPatterns;
  static constexpr std::string_view kMaskKinds[] = {"auto", "labels", "binary", "inverted",
                                                    "pieces"};
  static constexpr std::string_view kLabelled[] = {"auto", "everything", "planes", "objects"};
  static constexpr std::string_view kOrientations[] = {"auto", "shown", "stored"};
  static constexpr std::string_view kCellParts[] = {"cell", "nucleus"};
  static const Schema<O> kOptions{
      {{"axes", "The images' axes, from T, Z, C, Y and X. They replace the files' own names.",
        text(), [](S v, O& o) { o.axes = read_axes(v); }},
       {"mask_axes", "The same for the masks", text(),
        [](S v, O& o) { o.mask_axes = read_axes(v); }},
       {"mask_kind",
        "`labels`; or an object for each connected piece that is not 0 (`binary`), that is 0 "
        "(`inverted`), or that has one value (`pieces`). `auto` tells labels from binary masks, "
        "and stops at a mask that looks like neither.",
        Words{kMaskKinds}, &O::mask_kind},
       {"labelled",
        "What the masks cover: `everything`, only the `planes` that have an object, or only their "
        "`objects`. The rest is ignored.",
        Words{kLabelled}, &O::labelled},
       {"background", "The classes of outlines, or the values of masks, that are background",
        names_json_schema(0), [](S v, O& o) { o.background = read_names(v, 0); }},
       {"orientation",
        "Whether an image that its EXIF tag turns was labelled as `shown` or as `stored`. With "
        "`stored`, NIfTI's headers turn no mask.",
        Words{kOrientations}, &O::orientation},
       {"ignore_label", "The masks' value for \"ignore\"", Json{{"type", "integer"}},
        [](S v, O& o) { o.ignore_label = v.integer(INT64_MIN, INT64_MAX); }},
       {"nan", "The value that NaN and infinite pixels take", Number{-1e30, 1e30}, &O::nan},
       {"channels",
        "The channels to use, counted from 0; by default all. `grey` and `rgb` make images of "
        "both kinds alike.",
        either({list(Natural::json_schema(), 1, 1024), word("grey"), word("gray"), word("rgb")}),
        read_channels},
       {"regions",
        "The class or name of the annotations outside which nothing is labelled, or a list",
        names_json_schema(0), [](S v, O& o) { o.regions = read_names(v, 0); }},
       {"cell_part", "Which outline of QuPath's cells to use: `cell` or `nucleus`",
        Words{kCellParts}, &O::cell_part}}};
  static const auto kSchema = Schema<P>{
      {{"images", "A folder, a glob or one file", text(),
        [](S v, P& p) { p.images = read_file_pattern(v); }},
       {"masks", "Label images or outlines with the same names, likewise", text(),
        [](S v, P& p) { p.masks = read_file_pattern(v); }},
       {"classes", "Class images, or a CSV or JSON table", text(), [](S v, P& p) {
          p.classes = read_file_pattern(v);
        }}}}.with(kOptions, &P::options);
  return kSchema;
}

const Schema<PairPatterns>& source_schema() {
  static const auto kSchema =
      Schema(pair_schema())
          .with({{{"weight", "How often this source comes, beside the others",
                   Number{kMinWeight, kMaxWeight}, &PairPatterns::weight}}});
  return kSchema;
}

const Schema<NormalizeConfig>& normalize_schema() {
  using N = NormalizeConfig;
  static const Schema<N> kSchema{
      {{"pmin", "The percentile that becomes 0", Number{0, 100}, &N::pmin},
       {"pmax", "The percentile that becomes 1", Number{0, 100}, &N::pmax},
       {"joint", "Takes the percentiles over all channels together", Boolean(), &N::joint},
       {"divide_by", "Instead of percentiles, e.g. 255", Number{1e-20, 1e20}, &N::divide_by}}};
  return kSchema;
}

void require_pair(S map) {
  require_key(map, "images", "train/images");
  require_key(map, "masks", "train/masks");
}

// It takes the options of `data`, but none of its files.
PairPatterns read_pair(S map, const Schema<PairPatterns>& schema, const DataConfig& config) {
  PairPatterns pair{{}, {}, {}, config.options, {}};
  read_keys(schema, map, pair);
  require_pair(map);
  return pair;
}

void read_sources(S list, DataConfig& config) {
  for (S item : list.list(1, 1024, "a list of {images: ..., masks: ...}, each after a \"-\"")) {
    config.sources.push_back(read_pair(item, source_schema(), config));
  }
}

void check_where_files_come_from(S map) {
  const ConfigNode* list =
      map.find("sources") != nullptr ? map.find("sources") : map.find("manifest");
  if (list == nullptr) return require_pair(map);
  for (const char* key : {"images", "masks", "manifest", "classes"}) {
    const ConfigNode* other = map.find(key);
    if (other == nullptr || other == list || (other->name == "classes" && list->name == "manifest"))
      continue;
    other->refuse("cannot go with " + list->path +
                  ", which lists all files: move it there, or remove it");
  }
}

void read_normalize(S value, DataConfig& config) {
  NormalizeConfig& normalize = config.normalize;
  if (value.is_word("none") || value.is_word("None")) {
    normalize.divide_by = 1;
    return;
  }
  if (value.kind != ConfigNode::Kind::kMap) {
    value.refuse_value("none, {pmin: 1, pmax: 99.8} or {divide_by: 255}");
  }
  read_keys(normalize_schema(), value, normalize);
  if (normalize.divide_by && value.children.size() > 1) {
    value.refuse("has both divide_by and percentiles: keep one of them");
  }
  if (normalize.pmin >= normalize.pmax) value.refuse_value("a pmin below pmax");
}

PairPatterns read_held_out_pair(S map, const DataConfig& config) {
  PairPatterns pair = read_pair(map, pair_schema(), config);
  if (config.classes) require_key(map, "classes", map.name + "/classes");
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

void read_validation(S value, DataConfig& config) {
  HoldOut& hold_out = config.hold_out;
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

void read_groups(S value, DataConfig& config) {
  const RE2 pattern(config.groups = value.text(), RE2::Quiet);
  if (!pattern.ok()) {
    value.refuse("is not a regular expression (" + pattern.error() +
                 "): write one in single quotes, as in '^(patient\\d+)_'");
  }
  if (config.hold_out.region > 0) {
    value.refuse(
        "cannot go with data.validation.region, which puts each image on both sides: remove one of "
        "the two");
  }
}

constexpr Number kPixelSize{1e-6, 1e6};

void read_pixel_size(S value, DataConfig& config) {
  if (config.diameter) value.refuse("cannot go with data.diameter: keep one of them");
  std::array<double, 3>& sizes = config.pixel_size.emplace();
  if (value.kind != ConfigNode::Kind::kMap) return sizes.fill(kPixelSize.read(value));
  constexpr std::string_view kAxes[] = {"z", "y", "x"};
  check_keys(value, kAxes);
  for (size_t axis = 0; axis < sizes.size(); ++axis) {
    if (const ConfigNode* size = value.find(kAxes[axis])) sizes[axis] = kPixelSize.read(*size);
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
  const std::optional<std::string> native = native_path(value.text());
  if (!native) value.refuse(kShareComplaint);
  const std::string& text = *native;
  const char* home = std::getenv("HOME");
  FilePattern pattern{value.path, text.starts_with('/') ? "" : *value.folder, text};
  if (text.starts_with("~/") && home != nullptr) pattern = {value.path, home, text.substr(2)};
  std::error_code error;
  std::filesystem::path folder = std::filesystem::current_path(error) / pattern.folder;
  if (has_wildcard(pattern.pattern) && !std::filesystem::exists(pattern.path(), error))
    folder = escaped_for_glob(folder.native());
  value.exact_text = folder / pattern.pattern;
  return pattern;
}

const Schema<DataConfig>& data_schema() {
  using namespace json_schemas;
  using C = DataConfig;
  static const auto kSchema =
      Schema<C>()
          .with(pair_schema(), std::identity())
          .with(
              {{{"class_names",
                 "Of the classes 1, 2, ... It sets `n_classes`, and picks the outlines to keep.",
                 names_json_schema(1), [](S v, C& c) { c.options.class_names = read_names(v, 1); }},
                {"sources",
                 "Instead of `images` and `masks`: a list of maps with the keys above and a "
                 "`weight`",
                 list(source_schema().json_schema(), 1, 1024), read_sources},
                {"manifest", "Instead of `images` and `masks`: a table of pairs", text(),
                 [](S v, C& c) { c.manifest = read_file_pattern(v); }},
                {"normalize", "Percentiles of each image and channel, a divisor, or `none`",
                 either({word("none"), word("None"), normalize_schema().json_schema()}),
                 read_normalize},
                {"fill_holes",
                 "Fills the objects' holes for all targets, or for none. By default only "
                 "`stardist` fills them.",
                 Boolean(), &C::fill_holes},
                {"validation",
                 "About this share of the files, e.g. `0.15`; `{fold: 0, of: 5}`; `{region: 0.2}` "
                 "of "
                 "every image; or `{images: ..., masks: ...}`, with `classes` if `data` has them",
                 either({Number{0, 1}.json_schema(), pair_schema().json_schema(),
                         fold_schema().json_schema(), region_schema().json_schema()}),
                 read_validation},
                {"split_seed", "Picks the files of that share or fold", Natural(), &C::split_seed},
                {"groups",
                 "A regular expression. Files whose names have the same match, or the same first "
                 "`(...)` in it, stay on one side.",
                 text(), read_groups},
                {"keep_copies", "Keeps the validation and test images that training has too",
                 Boolean(), &C::keeps_copies},
                {"test", "`{images: ..., masks: ...}` for the test split, as for `validation`",
                 pair_schema().json_schema(),
                 [](S v, C& c) { c.test_files = read_held_out_pair(v, c); }},
                {"diameter",
                 "Resamples all images by one factor, to a median object of so many pixels",
                 Number{2, 4096}, &C::diameter},
                {"pixel_size",
                 "Resamples each image to pixels of so many micrometres, or `{z, y, x}`",
                 either({kPixelSize.json_schema(), map({{"z", kPixelSize.json_schema()},
                                                        {"y", kPixelSize.json_schema()},
                                                        {"x", kPixelSize.json_schema()}})}),
                 read_pixel_size},
                {"psfs", "Names and files of point-spread functions, for the `psf` step",
                 Json{{"type", "object"}, {"additionalProperties", text()}}, read_psfs}}});
  return kSchema;
}

DataConfig read_data_config(S map) {
  DataConfig config;
  read_keys(data_schema(), map, config);
  check_where_files_come_from(map);
  if (config.sources.empty() && !config.manifest) config.sources = {config};
  for (S entry : map.children) {
    // Python's None arrives as null, which elsewhere asks for the default.
    if (entry.name == "normalize" && entry.kind == ConfigNode::Kind::kNull)
      read_normalize(entry, config);
  }
  return config;
}

}  // namespace starfeed
