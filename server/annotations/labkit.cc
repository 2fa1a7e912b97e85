// Labkit lists the pixels of each label, as [x, y], [x, y, z] or [x, y, z, t].
#include <map>

#include "server/annotations/annotation_files.h"
#include "server/annotations/fill.h"
#include "server/formats/json_file.h"

namespace starfeed {
namespace {

using nlohmann::json;

Annotations labels_of(const std::string& file, const json& root) {
  const json& last = root.at("interval").at("max");
  Annotations result{{}, 0, {{index_of(file, last.at(1)) + 1, index_of(file, last.at(0)) + 1}}};
  int id = 0;
  for (const auto& label : root.at("labels").items()) {
    const bool is_background = lower_case(trimmed(label.key())) == "background";
    id += is_background ? 0 : 1;
    std::map<Plane, std::vector<Run>> planes;
    for (const json& pixel : label.value()) {
      const auto at = [&](size_t axis) { return index_of(file, pixel.at(axis)); };
      Plane plane;
      if (pixel.size() == 3) plane.z = at(2);
      if (pixel.size() > 3) plane = {at(3), at(2)};
      planes[plane].push_back({0, at(1), at(0), at(0) + 1, 0});
    }
    for (auto& [plane, runs] : planes) {
      result.add({.id = id,
                  .kind = is_background ? Annotation::Kind::kBackground : Annotation::Kind::kPlain,
                  .name = label.key(),
                  .object = label.key(),
                  .plane = plane,
                  .area = union_of(std::move(runs))});
    }
  }
  return result;
}

}  // namespace

Annotations read_labkit(const std::filesystem::path& file) {
  Annotations result;
  read_json_file(file, "Labkit's labeling",
                 [&](const json& root) { result = labels_of(file, root); });
  return result;
}

}  // namespace starfeed
