#include "server/config/data_config.h"

#include <algorithm>
#include <cstdlib>

#include "server/common/text.h"
#include "server/config/schema.h"

namespace starfeed {
namespace {

using S = const Setting&;

template <class T>
std::vector<Key<T>> pair_keys() {
  return {{"images", [](S v, T& c) { c.images = read_file_pattern(v); }},
          {"masks", [](S v, T& c) { c.masks = read_file_pattern(v); }},
          {"classes", [](S v, T& c) { c.classes = read_file_pattern(v); }}};
}

void require_pair(S map) {
  require_key(map, "images", "train/images");
  require_key(map, "masks", "train/masks");
}

void read_axes(S value, DataConfig& config) {
  size_t known = 0;
  const std::string letters = lower_case(value.text());
  for (const char axis : {'z', 'c', 'y', 'x'}) {
    known += letters.find(axis) != std::string::npos ? 1 : 0;
  }
  if (known != letters.size() || letters.find('y') >= letters.find('x') ||
      letters.find('x') == std::string::npos) {
    value.refuse_value("the image's axes, from Z, C, Y and X with Y before X, e.g. ZCYX");
  }
  for (const char letter : letters) config.axes += static_cast<char>(letter - 'a' + 'A');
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
                          {"divide_by", [](S v, N& n) { n.divide_by = v.number(1e-20, 1e20); }}},
                         {}};
  read_keys(schema, value, normalize);
  if (normalize.divide_by && value.children.size() > 1) {
    value.refuse("has both divide_by and percentiles: keep one of them");
  }
  if (normalize.pmin >= normalize.pmax) value.refuse_value("a pmin below pmax");
}

void read_validation(S value, DataConfig& config) {
  if (value.kind == Setting::Kind::kMap) {
    read_keys({pair_keys<PairPatterns>(), {}}, value, config.validation_files.emplace());
    require_pair(value);
    if (config.classes) require_key(value, "classes", "validation/classes");
    if (const Setting* own = value.find("classes"); own != nullptr && !config.classes) {
      own->refuse("is given, but data.classes is not: give both or neither");
    }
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
  Schema<C> schema{pair_keys<C>(), {"mask_axes", "mask_kind", "ignore_label", "nan", "channels"}};
  schema.keys.insert(schema.keys.end(),
                     {{"axes", read_axes},
                      {"normalize", read_normalize},
                      {"fill_holes", [](S v, C& c) { c.fill_holes = v.boolean(); }},
                      {"validation", read_validation},
                      {"psfs", read_psfs},
                      {"split_seed", [](S v, C& c) { c.split_seed = v.unsigned_integer(); }}});
  DataConfig config;
  read_keys(schema, map, config);
  require_pair(map);
  for (S entry : map.children) {
    // Python's None arrives as null, which elsewhere asks for the default.
    if (entry.name == "normalize" && entry.kind == Setting::Kind::kNull)
      read_normalize(entry, config);
  }
  return config;
}

}  // namespace starfeed
