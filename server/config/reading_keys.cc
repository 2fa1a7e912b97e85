#include "server/config/reading_keys.h"

#include <algorithm>

#include "server/common/text.h"
#include "server/config/schema.h"

namespace starfeed {
namespace {

using S = const ConfigNode&;

constexpr Integer kClassNumber{1, 1024};
constexpr size_t kMostMaskChannels = 64;

void read_channels(S value, ReadOptions& options) {
  options.channels.clear();
  options.channel_files.clear();
  options.colours = value.is_word("grey") || value.is_word("gray") ? Colours::kGrey
                    : value.is_word("rgb")                         ? Colours::kRgb
                                                                   : Colours::kAsStored;
  if (options.colours != Colours::kAsStored) return;
  const auto items =
      value.list(1, 1024, "a list of channels, counted from 0, as in [0, 2]; or grey or rgb");
  const bool has_patterns =
      items[0].kind == ConfigNode::Kind::kScalar && !parse_number<double>(items[0].scalar);
  for (S item : items) {
    if (has_patterns) {
      options.channel_files.push_back(item.text());
    } else {
      options.channels.push_back(static_cast<int>(item.integer(0, 1 << 16)));
    }
  }
}

void read_mask_channels(S value, ReadOptions& options) {
  constexpr std::string_view kForms =
      "a list with one `objects`, as in [objects, classes]; or with the number of each channel's "
      "class, as in [1, 2, unused]";
  constexpr std::string_view kWords[] = {"unused", "objects", "classes"};  // 0, -1 and -2
  std::vector<int>& held = options.mask_channels = {};
  for (S item : value.list(1, kMostMaskChannels, kForms)) {
    held.push_back(parse_number<double>(item.text()) ? static_cast<int>(kClassNumber.read(item))
                                                     : -static_cast<int>(item.choice(kWords)));
  }
  const bool is_by_class = std::ranges::max(held) > 0;
  if (std::ranges::count(held, kObjectChannel) != (is_by_class ? 0 : 1) ||
      std::ranges::count(held, kClassChannel) > (is_by_class ? 0 : 1))
    value.refuse_value(kForms);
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

void read_normalize(S value, ReadOptions& options) {
  NormalizeConfig& normalize = options.normalize = {};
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

}  // namespace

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

const Schema<ReadOptions>& reading_schema() {
  using namespace json_schemas;
  using O = ReadOptions;
  static constexpr std::string_view kMaskKinds[] = {"auto", "labels", "binary", "inverted",
                                                    "pieces"};
  static constexpr std::string_view kLabelled[] = {"auto", "everything", "planes", "objects"};
  static constexpr std::string_view kOrientations[] = {"auto", "shown", "stored"};
  static constexpr std::string_view kCellParts[] = {"cell", "nucleus"};
  static const Schema<O> kOptions{
      {{"axes", "The images' axes, from T, Z, C, Y and X. They replace the files' own names.",
        text(), [](S v, O& o) { o.axes = read_axes(v); }},
       {"mask_axes", "The masks' axes, written as for `axes`", text(),
        [](S v, O& o) { o.mask_axes = read_axes(v); }},
       {"mask_kind",
        "`labels`; or an object for each connected piece that is not 0 (`binary`), that is 0 "
        "(`inverted`), or that has one value (`pieces`). `auto` tells labels from binary masks, "
        "and stops at a mask that looks like neither.",
        Words{kMaskKinds}, &O::mask_kind},
       {"mask_channels",
        "What each channel of the masks holds: `objects`, their `classes`, the objects of the "
        "class "
        "with that number, or something `unused`",
        list(either({word("objects"), word("classes"), word("unused"), kClassNumber.json_schema()}),
             1, kMostMaskChannels),
        read_mask_channels},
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
        "both kinds alike. Patterns, as in `[\"*_w1\", \"*_w2\"]`, name a file for each channel.",
        either({list(either({Natural::json_schema(), text()}), 1, 1024), word("grey"), word("gray"),
                word("rgb")}),
        read_channels},
       {"normalize", "Percentiles of each image and channel, a divisor, or `none`",
        either({word("none"), word("None"), normalize_schema().json_schema()}), read_normalize},
       {"regions",
        "The class or name of the annotations outside which nothing is labelled, or a list",
        names_json_schema(0), [](S v, O& o) { o.regions = read_names(v, 0); }},
       {"cell_part", "Which outline of QuPath's cells to use: `cell` or `nucleus`",
        Words{kCellParts}, &O::cell_part}}};
  return kOptions;
}

void read_null_normalize(S map, ReadOptions& options) {
  for (S entry : map.children) {
    if (entry.name == "normalize" && entry.kind == ConfigNode::Kind::kNull)
      read_normalize(entry, options);
  }
}

}  // namespace starfeed
