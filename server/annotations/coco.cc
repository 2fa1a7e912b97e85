// COCO's instances: polygons, and run lengths as numbers or as text.
#include <algorithm>
#include <cmath>
#include <map>

#include "server/annotations/annotation_files.h"
#include "server/annotations/fill.h"
#include "server/formats/json_file.h"

namespace starfeed {
namespace {

using nlohmann::json;

// A letter holds five bits, the lowest first, and says whether another follows. The last has the
// sign. From the fourth on, a number is the difference from the last but one.
std::vector<int64_t> decode_lengths(std::string_view text) {
  constexpr int kMostBits = 50;
  std::vector<int64_t> lengths;
  int64_t value = 0;
  int bits = 0;
  for (const char letter : text) {
    const int64_t code = letter - '0';
    if (code < 0 || code >= 64 || bits >= kMostBits) return {-1};
    value += (code % 32) << bits;
    bits += 5;
    if (code >= 32) continue;
    if (code >= 16) value -= int64_t{1} << bits;
    if (lengths.size() > 2) value += lengths[lengths.size() - 2];
    if (value < 0 || value >> kMostBits != 0) return {-1};
    lengths.push_back(std::exchange(value, 0));
    bits = 0;
  }
  return lengths;
}

Area area_of(const json& shape, const CocoImage& image, Filler& filler) {
  const auto [height, width] = *image.annotations.shape;
  if (shape.is_object()) {
    if (shape.at("size") != json{height, width}) {
      throw DataError("{} has run lengths of another size than {} ({}x{}): export it again.",
                      filler.file(), image.file_name, height, width);
    }
    const json& counts = shape.at("counts");
    return filler.from_run_lengths(counts.is_string() ? decode_lengths(counts.get<std::string>())
                                                      : counts.get<std::vector<int64_t>>(),
                                   height, width);
  }
  // VIA leaves out the list around the one polygon.
  if (shape.is_array() && !shape.empty() && shape[0].is_number())
    return area_of(json::array({shape}), image, filler);
  std::vector<Run> runs;
  Point least{HUGE_VAL, HUGE_VAL};
  Point most{-HUGE_VAL, -HUGE_VAL};
  for (const json& numbers : shape) {
    Ring ring;
    for (size_t i = 0; i < numbers.size(); i += 2) {
      const Point point = ring.emplace_back(Point{numbers.at(i), numbers.at(i + 1)});
      least = {std::min(least.x, point.x), std::min(least.y, point.y)};
      most = {std::max(most.x, point.x), std::max(most.y, point.y)};
    }
    const Area part = filler.as_coco(ring, height, width);
    runs.insert(runs.end(), part.begin(), part.end());
  }
  if (least.x <= most.x && (least.x > width || least.y > height || most.x < 0 || most.y < 0)) {
    throw DataError(
        "{} has an outline at x = {:g}, y = {:g}, outside {} ({}x{}): if it was drawn on a larger "
        "image, export it with that one.",
        filler.file(), least.x, least.y, image.file_name, height, width);
  }
  return union_of(std::move(runs));
}

// All pixels that [x, y, width, height] touches, as a list of polygons.
json shape_of_box(const json& box) {
  const std::array<double, 4> numbers = box;
  const double left = std::floor(numbers[0]);
  const double top = std::floor(numbers[1]);
  const double right = std::ceil(numbers[0] + numbers[2]);
  const double bottom = std::ceil(numbers[1] + numbers[3]);
  return json::array({json::array({left, top, right, top, right, bottom, left, bottom})});
}

std::vector<CocoImage> images_of(const std::string& file, const json& root) {
  std::vector<CocoImage> images;
  std::map<std::string, size_t> by_id;  // VIA writes an id now as a number, and now as text.
  for (const json& entry : root.at("images")) {
    const std::array shape{index_of(file, entry.at("height")), index_of(file, entry.at("width"))};
    if (!by_id.try_emplace(text_of(entry.at("id")), images.size()).second || shape[0] == 0) {
      throw DataError("{} lists the image {} twice, or with no size: export it again.", file,
                      text_of(entry.at("id")));
    }
    images.push_back({entry.at("file_name"), {{}, 0, shape}});
  }
  std::map<json, std::string> categories;
  for (const json& entry : member(root, "categories"))
    categories[entry.at("id")] = text_of(entry.at("name"));

  Filler filler(file);
  for (const json& entry : root.at("annotations")) {
    const auto known = by_id.find(text_of(entry.at("image_id")));
    if (known == by_id.end()) {
      throw DataError("{} annotates the image {}, which it does not list: export it again.", file,
                      text_of(entry.at("image_id")));
    }
    CocoImage& image = images[known->second];
    Annotations& of_image = image.annotations;
    const json& category = member(entry, "category_id");
    Annotation annotation{
        .id = static_cast<int>(of_image.all.size()) + of_image.skipped + 1,
        .class_name = category.is_null()
                          ? ""
                          : categories.try_emplace(category, text_of(category)).first->second};
    if (const json& crowd = member(entry, "iscrowd"); crowd == 1 || crowd == json(true))
      annotation.kind = Annotation::Kind::kCrowd;
    annotation.area = area_of(member(entry, "segmentation"), image, filler);
    if (const json& box = member(entry, "bbox"); annotation.area.empty() && box.size() == 4) {
      annotation.kind = Annotation::Kind::kBox;
      annotation.area = area_of(shape_of_box(box), image, filler);
    }
    of_image.add(std::move(annotation));
  }
  const auto is_single = [](const Annotation& each) {
    return each.kind == Annotation::Kind::kPlain;
  };
  int64_t largest = 0;
  for (const CocoImage& image : images)
    largest = std::max(largest, image.annotations.largest(is_single));
  for (CocoImage& image : images) image.annotations.largest_elsewhere = largest;
  return images;
}

}  // namespace

std::vector<CocoImage> read_coco(const std::filesystem::path& file) {
  std::vector<CocoImage> images;
  read_json_file(file, "COCO", [&](const json& root) { images = images_of(file, root); });
  return images;
}

}  // namespace starfeed
