#include "server/loading/class_table.h"

#include <spdlog/spdlog.h>

#include <algorithm>
#include <charconv>
#include <cmath>
#include <set>

#include "server/common/errors.h"
#include "server/formats/csv_reader.h"
#include "server/formats/json_file.h"
#include "server/formats/text_file.h"
#include "server/storage/address.h"

namespace starfeed {
namespace {

namespace fs = std::filesystem;
using Json = nlohmann::json;

constexpr std::string_view kColumns[] = {"image", "label", "class"};

struct Entry {
  std::string place;  // "classes.csv:3"
  std::string image;
  std::string label;
  std::string value;
};

// R writes 100000 as 1e+05, and numpy.savetxt every number so.
std::optional<int64_t> whole_number_with_exponent(std::string_view text) {
  const std::optional<double> value = parse_number<double>(text);
  if (!value || *value != std::floor(*value) || std::abs(*value) >= 0x1p53) return std::nullopt;
  return static_cast<int64_t>(*value);
}

// Also as a spreadsheet or pandas writes it: 3.0 or 3,0.
std::optional<int64_t> whole_number(std::string_view text) {
  if (text.find_first_of("eE") != std::string_view::npos) return whole_number_with_exponent(text);
  int64_t value = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  const std::string_view rest = text.substr(end - text.data());
  // "1,000" could be a thousand.
  const bool zeros = rest.size() > 1 && rest.size() != 4 && (rest[0] == '.' || rest[0] == ',') &&
                     rest.find_first_not_of('0', 1) == std::string_view::npos;
  if (error != std::errc() || !(rest.empty() || zeros)) return std::nullopt;
  return value;
}

int32_t read_class(const Entry& entry) {
  constexpr std::string_view kNone[] = {"", "none", "null", "na", "n/a", "nan"};
  if (std::count(std::begin(kNone), std::end(kNone), lower_case(entry.value)) > 0) return kNoClass;
  const std::optional<int64_t> value = whole_number(entry.value);
  if (!value || *value < 0 || *value > kMaxClasses) {
    throw DataError(
        "{}: id {} of {} has the class \"{}\": number the classes from 1 to at most {}, "
        "and leave the class empty where it is unknown.",
        entry.place, entry.label, entry.image, entry.value.substr(0, 80), kMaxClasses);
  }
  return static_cast<int32_t>(*value);
}

// [{"image": ..., "label": ..., "class": ...}, ...] or {image: {label: class, ...}, ...}
std::vector<Entry> json_entries(const std::string& file, const std::string& text) {
  const Json table = parse_json(file, text, "a class table");
  std::vector<Entry> entries;
  for (const auto& item : table.items()) {
    const std::string place = fmt::format("{}[{}]", file, item.key());
    std::map<std::string, std::string> cells;
    if (item.value().is_object()) {
      for (const auto& cell : item.value().items())
        cells[lower_case(cell.key())] = text_of(cell.value());
    }
    const auto has = [&](std::string_view column) { return cells.contains(std::string(column)); };
    if (table.is_object() && item.value().is_object()) {
      for (const auto& [label, value] : cells) entries.push_back({place, item.key(), label, value});
    } else if (table.is_array() && std::all_of(std::begin(kColumns), std::end(kColumns), has)) {
      entries.push_back({place, cells["image"], cells["label"], cells["class"]});
    } else {
      throw DataError(R"({} is not part of a class table: write [{{"image": "a.tif", "label": 1, )"
                      R"("class": 2}}, ...] or {{"a.tif": {{"1": 2, ...}}, ...}}.)",
                      place);
    }
  }
  return entries;
}

std::vector<Entry> read_entries(const fs::path& file) {
  const std::string text = read_text_file(file);
  if (lower_case(file.extension().string()) == ".json") return json_entries(file, text);
  std::vector<Entry> entries;
  for (const TableRow& row : parse_table(file, text, kColumns)) {
    entries.push_back(
        {fmt::format("{}:{}", file.string(), row.line), row.cells[0], row.cells[1], row.cells[2]});
  }
  return entries;
}

// An image is called by its name, or by any end of its own or its mask's path, with or without the
// extension. A name that fits several maps to null.
using Names = std::map<std::string, const FilePair*>;

Names names_of(std::span<const FilePair> pairs) {
  Names names;
  for (const FilePair& pair : pairs) {
    for (const fs::path& path :
         {fs::path(pair.name), normal_path(pair.image), normal_path(pair.mask)}) {
      for (const std::string& whole :
           {path.string(), fs::path(path).replace_extension().string()}) {
        for (size_t start = 0; start != std::string::npos;) {
          const auto [known, added] = names.try_emplace(whole.substr(start), &pair);
          if (known->second != nullptr && known->second->image != pair.image)
            known->second = nullptr;
          start = whole.find('/', start);
          if (start != std::string::npos) ++start;
        }
      }
    }
  }
  return names;
}

}  // namespace

ClassTable::ClassTable(const fs::path& file, std::span<const FilePair> pairs) : file_(file) {
  const Names names = names_of(pairs);
  std::set<std::string> unknown_images;
  for (const Entry& entry : read_entries(file)) {
    std::string name = entry.image;
    std::replace(name.begin(), name.end(), '\\', '/');
    const auto found = names.find(fs::path(name).lexically_normal());
    if (found == names.end()) {
      unknown_images.insert(entry.image);
      continue;
    }
    if (found->second == nullptr) {
      throw DataError("{}: several images are called {}: write its folder too.", entry.place,
                      entry.image);
    }
    const std::optional<int64_t> id = whole_number(entry.label);
    if (!id) {
      throw DataError(
          "{}: the label \"{}\" is not a plain whole number: write the object's id in the mask.",
          entry.place, entry.label.substr(0, 80));
    }
    const int32_t value = read_class(entry);
    if (by_image_[found->second->image].try_emplace(*id, value).first->second != value) {
      throw DataError("{}: id {} of {} already has another class: remove one of its rows.",
                      entry.place, *id, entry.image);
    }
  }
  if (!unknown_images.empty()) {
    spdlog::warn("{}: leaving out the rows of {} that the data lacks, such as \"{}\"",
                 printable(file_), count_of(std::ssize(unknown_images), "image"),
                 printable(unknown_images.begin()->substr(0, 200)));
  }
}

ObjectClasses ClassTable::classes_of(const FilePair& pair, const Mask& mask) const {
  const auto rows = by_image_.find(pair.image);
  ObjectClasses classes{file_, {0}};
  for (const int64_t id : std::span(mask.ids).subspan(1)) {
    if (rows == by_image_.end()) {
      throw DataError(
          "{} has no row for the image {}, such as for its id {}: add its objects, or "
          "correct its name there.",
          file_, pair.name, id);
    }
    const auto row = rows->second.find(id);
    if (row == rows->second.end()) {
      throw DataError(
          "{} has no row for id {} of {}: add one, with an empty class if it is unknown.", file_,
          id, pair.mask.string());
    }
    classes.by_code.push_back(row->second);
  }
  return classes;
}

}  // namespace starfeed
