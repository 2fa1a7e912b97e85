// YOLO's text: a line for each object, with its class's number and then a polygon or a box, in
// shares of the image's width and height.
#include <absl/strings/str_split.h>
#include <yaml-cpp/yaml.h>

#include <cmath>
#include <map>

#include "server/annotations/annotation_files.h"
#include "server/annotations/fill.h"
#include "server/common/errors.h"
#include "server/formats/text_file.h"
#include "server/storage/paths.h"

namespace starfeed {
namespace {

namespace fs = std::filesystem;
using Names = std::map<int, std::string>;

std::vector<std::string> lines_of(const fs::path& file) {
  return absl::StrSplit(read_text_file(file), '\n');
}

Names names_in_yaml(const fs::path& file) {
  Names names;
  try {
    const YAML::Node listed = YAML::Load(read_text_file(file))["names"];
    if (!listed) return names;
    for (const auto& each : listed) {
      const int number = listed.IsMap() ? each.first.as<int>() : static_cast<int>(names.size());
      names[number] = listed.IsMap() ? each.second.as<std::string>() : each.as<std::string>();
    }
  } catch (const YAML::Exception& error) {
    throw DataError("{} does not list the classes' `names` ({}): correct it, or remove it.",
                    file.string(), error.msg);
  }
  return names;
}

// They are listed beside the labels, or up to two folders above them.
Names class_names(const fs::path& labels) {
  // A signature opens only its own file.
  if (is_remote(labels) && !query_of(url_of(labels)).empty()) return {};
  fs::path folder = normal_path(labels);
  for (int up = 0; up < 3; ++up) {
    folder = folder.parent_path();
    for (const char* name : {"data.yaml", "dataset.yaml"}) {
      if (is_file(folder / name)) return names_in_yaml(folder / name);
    }
    if (!is_file(folder / "classes.txt")) continue;
    Names names;
    for (const std::string& line : lines_of(folder / "classes.txt")) {
      if (!trimmed(line).empty()) names.emplace(names.size(), line);
    }
    return names;
  }
  return {};
}

}  // namespace

Annotations read_yolo(const fs::path& file, const std::array<int, 2>& shape) {
  const Names names = class_names(file);
  const auto [height, width] = shape;
  Filler filler(file);
  Annotations result{{}, 0, shape};
  int line_number = 0;
  int id = 0;
  for (const std::string& line : lines_of(file)) {
    ++line_number;
    std::vector<double> numbers;
    for (const absl::string_view word :
         absl::StrSplit(line, absl::ByAnyChar(" \t"), absl::SkipEmpty()))
      numbers.push_back(parse_number<double>({word.data(), word.size()}).value_or(NAN));
    if (numbers.empty()) continue;
    const auto is_share = [](double value) { return value >= -0.5 && value <= 1.5; };
    if (numbers.size() < 5 || numbers.size() % 2 == 0 || !(std::abs(numbers[0]) < 1e6) ||
        numbers[0] != std::floor(numbers[0]) ||
        !std::all_of(numbers.begin() + 1, numbers.end(), is_share)) {
      throw DataError(
          "{}:{}: the line is not a class's number and then pairs of x and y from 0 to 1: export "
          "it "
          "again for YOLO's segmentation, without confidences or keypoints.",
          file.string(), line_number);
    }
    Ring ring;
    for (size_t i = 1; i < numbers.size(); i += 2)
      ring.push_back({numbers[i] * width, numbers[i + 1] * height});
    const bool is_box = ring.size() == 2;  // Its centre, and its size.
    if (is_box) {
      const Point a{ring[0].x - ring[1].x / 2, ring[0].y - ring[1].y / 2};
      const Point b{a.x + ring[1].x, a.y + ring[1].y};
      ring = {a, {b.x, a.y}, b, {a.x, b.y}};
    }
    const auto number = static_cast<int>(numbers[0]);
    result.add({.id = ++id,
                .kind = is_box ? Annotation::Kind::kBox : Annotation::Kind::kPlain,
                .class_name = names.contains(number) ? names.at(number) : std::to_string(number),
                .area = filler.as_imagej({&ring, 1})});
  }
  return result;
}

}  // namespace starfeed
