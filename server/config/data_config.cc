#include "server/config/data_config.h"

#include <algorithm>
#include <cstdlib>

#include "server/common/text.h"
#include "server/config/schema.h"

namespace starfeed {
namespace {

using S = const Setting&;

std::string read_axes(S value) {
  constexpr std::string_view kForms = "the file's axes, from T, Z, C, Y and X, e.g. ZCYX";
  if (value.kind != Setting::Kind::kScalar) value.refuse_value(kForms);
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

std::vector<int> read_channels(S value) {
  std::vector<int> channels;
  for (S item : value.list(1, 1024, "a list of channels, counted from 0, as in [0, 2]")) {
    channels.push_back(static_cast<int>(item.integer(0, 1 << 16)));
  }
  return channels;
}

template <class T>
Schema<T> pair_schema() {
  static constexpr std::string_view kMaskKinds[] = {"labels", "binary"};
  return {{{"images", [](S v, T& c) { c.images = read_file_pattern(v); }},
           {"masks", [](S v, T& c) { c.masks = read_file_pattern(v); }},
           {"classes", [](S v, T& c) { c.classes = read_file_pattern(v); }},
           {"axes", [](S v, T& c) { c.options.axes = read_axes(v); }},
           {"mask_axes", [](S v, T& c) { c.options.mask_axes = read_axes(v); }},
           {"mask_kind", [](S v, T& c) { c.options.mask_is_binary = v.choice(kMaskKinds) == 1; }},
           {"ignore_label",
            [](S v, T& c) { c.options.ignore_label = v.integer(INT64_MIN, INT64_MAX); }},
           {"nan", [](S v, T& c) { c.options.nan = v.number(-1e30, 1e30); }},
           {"channels", [](S v, T& c) { c.options.channels = read_channels(v); }}}};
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
  Schema<PairPatterns> schema = pair_schema<PairPatterns>();
  schema.keys.emplace_back(
      "weight", [](S v, PairPatterns& c) { c.weight = v.number(kLeastWeight, kMostWeight); });
  for (S item : list.list(1, 1024, "a list of {images: ..., masks: ...}, each after a \"-\"")) {
    config.sources.push_back(read_pair(item, schema, config));
  }
}

void check_where_files_come_from(S map) {
  const Setting* list = map.find("sources") != nullptr ? map.find("sources") : map.find("manifest");
  if (list == nullptr) return require_pair(map);
  for (const char* key : {"images", "masks", "manifest", "classes"}) {
    const Setting* other = map.find(key);
    if (other == nullptr || other == list || (other->name == "classes" && list->name == "manifest"))
      continue;
    other->refuse("cannot go with " + list->path +
                  ", which lists all files: move it there, or remove it");
  }
}

void read_normalize(S value, DataConfig& config) {
  using N = NormalizeConfig;
  N& normalize = config.normalize;
  if (value.is_word("none") || value.is_word("None")) {
    normalize.divide_by = 1;
    return;
  }
  if (value.kind != Setting::Kind::kMap) {
    value.refuse_value("none, {pmin: 1, pmax: 99.8} or {divide_by: 255}");
  }
  const Schema<N> schema{{{"pmin", [](S v, N& n) { n.pmin = v.number(0, 100); }},
                          {"pmax", [](S v, N& n) { n.pmax = v.number(0, 100); }},
                          {"joint", [](S v, N& n) { n.joint = v.boolean(); }},
                          {"divide_by", [](S v, N& n) { n.divide_by = v.number(1e-20, 1e20); }}}};
  read_keys(schema, value, normalize);
  if (normalize.divide_by && value.children.size() > 1) {
    value.refuse("has both divide_by and percentiles: keep one of them");
  }
  if (normalize.pmin >= normalize.pmax) value.refuse_value("a pmin below pmax");
}

void read_validation(S value, DataConfig& config) {
  if (value.kind == Setting::Kind::kMap) {
    config.validation_files = read_pair(value, pair_schema<PairPatterns>(), config);
    if (config.classes) require_key(value, "classes", "validation/classes");
    return;
  }
  config.validation_share = value.number(0, 1);
  if (config.validation_share == 1) value.refuse_value("below 1, to leave images for training");
}

void read_psfs(S map, DataConfig& config) {
  if (map.kind != Setting::Kind::kMap)
    map.refuse_value("names with their files, as in {bead: psfs/bead.tif}");
  for (S entry : map.children) config.psfs[entry.name] = read_file_pattern(entry);
}

}  // namespace

FilePattern read_file_pattern(S value) {
  if (value.kind != Setting::Kind::kScalar) value.refuse_value("one folder or glob");
  const std::string& text = value.text();
  const char* home = std::getenv("HOME");
  if (text.starts_with("~/") && home != nullptr) return {value.path, home, text.substr(2)};
  return {value.path, text.starts_with('/') ? "" : *value.folder, text};
}

DataConfig read_data_config(S map) {
  using C = DataConfig;
  Schema<C> schema = pair_schema<C>();
  schema.keys.insert(schema.keys.end(),
                     {{"sources", read_sources},
                      {"manifest", [](S v, C& c) { c.manifest = read_file_pattern(v); }},
                      {"normalize", read_normalize},
                      {"fill_holes", [](S v, C& c) { c.fill_holes = v.boolean(); }},
                      {"validation", read_validation},
                      {"psfs", read_psfs},
                      {"split_seed", [](S v, C& c) { c.split_seed = v.unsigned_integer(); }}});
  DataConfig config;
  read_keys(schema, map, config);
  check_where_files_come_from(map);
  if (config.sources.empty() && !config.manifest) config.sources = {config};
  for (S entry : map.children) {
    // Python's None arrives as null, which elsewhere asks for the default.
    if (entry.name == "normalize" && entry.kind == Setting::Kind::kNull)
      read_normalize(entry, config);
  }
  return config;
}

}  // namespace starfeed
