#include "server/annotations/annotation.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <utility>

#include "server/common/text.h"

namespace starfeed {
namespace {

bool contains(const Area& area, int y, int x) {
  const auto run = std::partition_point(area.begin(), area.end(), [&](const Run& each) {
    return std::pair(each.y, each.end) <= std::pair(y, x);
  });
  return run != area.end() && run->y == y && run->begin <= x;
}

}  // namespace

std::string_view Annotation::label() const {
  if (!class_name.empty()) return class_name;
  return name.empty() ? kUnclassified : name;
}

bool Annotation::is_called(std::string_view word) const {
  const std::string wanted = lower_case(word);
  return lower_case(label()) == wanted || lower_case(name) == wanted;
}

void Annotations::add(Annotation annotation) {
  if (annotation.area.empty()) {
    ++skipped;
    return;
  }
  for (const Run& run : annotation.area) {
    annotation.box.include(run.box());
    annotation.pixels += run.end - run.begin;
  }
  for (std::string* text : {&annotation.class_name, &annotation.name})
    *text = printable(trimmed(*text).substr(0, 200));
  annotation.area.shrink_to_fit();
  all.push_back(std::move(annotation));
}

int64_t Annotations::largest(const std::function<bool(const Annotation&)>& fits) const {
  int64_t most = 0;
  for (const Annotation& each : all) {
    if (fits(each)) most = std::max(most, each.pixels);
  }
  return most;
}

void Annotations::settle_points() {
  const auto is_point = [](const Annotation& each) {
    return each.kind == Annotation::Kind::kPoint;
  };
  std::vector<int64_t> areas;
  for (const Annotation& each : all) {
    if (!is_point(each)) areas.push_back(each.pixels);
  }
  if (areas.size() == all.size()) return;
  std::ranges::sort(areas);
  const int64_t usual = areas.empty() ? 0 : areas[(areas.size() - 1) / 2];
  const int reach = static_cast<int>(std::min(std::sqrt(usual), 256.0));
  const std::vector<int> holders = find_holders(all);
  std::vector<Annotation> boxes;
  for (size_t i = 0; i < all.size(); ++i) {
    if (!is_point(all[i])) continue;
    ++skipped;
    if (usual == 0 || (holders[i] >= 0 && all[holders[i]].pixels < 10 * usual)) continue;
    const Run point = all[i].area[0];
    Annotation& box = boxes.emplace_back(
        Annotation{.id = all[i].id, .kind = Annotation::Kind::kBox, .plane = all[i].plane});
    for (int y = point.y - reach; y <= point.y + reach; ++y)
      box.area.push_back({0, y, point.begin - reach, point.end + reach, 0});
  }
  std::erase_if(all, is_point);
  for (Annotation& box : boxes) add(std::move(box));
}

void Annotations::settle_polygons(bool may_split) {
  // An object that another one hides in part has two polygons, or rarely a few.
  std::map<std::string, int64_t> surplus;
  std::map<std::string, int64_t> outlines;
  int last_id = 0;
  for (const Annotation& each : all) {
    const std::string label(each.label());
    surplus[label] += std::max<int64_t>(std::ssize(each.polygons), 1) - 2;
    ++outlines[label];
    last_id = std::max(last_id, each.id);
  }
  const bool has_one_per_class = outlines.size() == all.size() && all.size() > 1 &&
                                 !outlines.contains(std::string(kUnclassified));
  for (Annotation& each : std::exchange(all, {})) {
    std::vector<Area> polygons = std::exchange(each.polygons, {});
    const bool is_many =
        surplus[std::string(each.label())] > 0 || (has_one_per_class && !each.class_name.empty());
    if (!may_split || !is_many || polygons.empty() || each.kind != Annotation::Kind::kPlain) {
      all.push_back(std::move(each));
      continue;
    }
    for (Area& polygon : polygons) {
      add({.id = &polygon == polygons.data() ? each.id : ++last_id,
           .class_name = each.class_name,
           .is_starred = each.is_starred,
           .name = each.name,
           .plane = each.plane,
           .area = std::move(polygon)});
    }
  }
}

std::vector<int> find_holders(std::span<const Annotation> annotations) {
  std::vector<std::tuple<Plane, int, int, int>> middles;  // With Y, X and the index.
  for (int i = 0; i < std::ssize(annotations); ++i) {
    const Run& run = annotations[i].area[annotations[i].area.size() / 2];
    middles.emplace_back(annotations[i].plane, run.y, (run.begin + run.end) / 2, i);
  }
  std::sort(middles.begin(), middles.end());
  std::vector<int> holders(annotations.size(), -1);
  for (int outer = 0; outer < std::ssize(annotations); ++outer) {
    const Annotation& holder = annotations[outer];
    const Box& box = holder.box;
    const auto from = [&](int y, int x) {
      return std::lower_bound(middles.begin(), middles.end(), std::tuple(holder.plane, y, x, 0));
    };
    const auto end = from(box.hi[kY], -Box::kFar);
    for (auto next = from(box.lo[kY], box.lo[kX]); next < end;) {
      const auto [plane, y, x, inner] = *next++;
      if (x < box.lo[kX] || x >= box.hi[kX]) {
        next = from(x < box.lo[kX] ? y : y + 1, box.lo[kX]);
        continue;
      }
      int& known = holders[inner];
      if (2 * holder.pixels >= 3 * annotations[inner].pixels &&
          (known < 0 || holder.pixels < annotations[known].pixels) && contains(holder.area, y, x))
        known = outer;
    }
  }
  return holders;
}

}  // namespace starfeed
