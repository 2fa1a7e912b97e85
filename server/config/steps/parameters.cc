#include "server/config/steps/parameters.h"

#include <fmt/format.h>

#include <algorithm>

#include "server/common/text.h"
#include "server/config/schema.h"

namespace starfeed {
namespace {

constexpr std::string_view kAxisKeys[] = {"z", "y", "x"};
constexpr std::string_view kLog[] = {"log"};
constexpr Number kChance{0, 1};

double read_number(const ConfigNode& value, const Limits& limits) {
  if (!limits.whole) return value.number(limits.least, limits.most);
  return static_cast<double>(
      value.integer(static_cast<int64_t>(limits.least), static_cast<int64_t>(limits.most)));
}

Json write_range(const Range& range, const Limits& limits) {
  const auto write = [&](double end) {
    return limits.whole ? Json(static_cast<int64_t>(end)) : Json(end);
  };
  if (range.low == range.high) return write(range.low);
  Json ends{write(range.low), write(range.high)};
  return range.is_logarithmic ? Json{{"log", ends}} : ends;
}

Json range_shape(const Limits& limits) {
  Json shape = Number{limits.least, limits.most}.json_schema();
  if (limits.whole) shape["type"] = "integer";
  const Json ends = json_schemas::list(shape, 2, 2);
  return json_schemas::either({shape, ends, json_schemas::map({{"log", ends}})});
}

Json per_axis_shape(const Limits& limits) {
  Json shape = range_shape(limits);
  shape["anyOf"].push_back(json_schemas::map({{"z", shape}, {"y", shape}, {"x", shape}}));
  return shape;
}

}  // namespace

Range read_range(const ConfigNode& value, const Limits& limits, std::string_view forms) {
  if (value.kind == ConfigNode::Kind::kScalar) {
    const double fixed = read_number(value, limits);
    return {fixed, fixed};
  }
  if (const ConfigNode* inner =
          value.kind == ConfigNode::Kind::kMap ? value.find(kLog[0]) : nullptr) {
    check_keys(value, kLog);
    inner->list(2, 2, "a range [low, high]");
    Range range = read_range(*inner, limits, forms);
    if (range.low <= 0) inner->refuse("must be above 0, to have a logarithm: raise its low end");
    range.is_logarithmic = true;
    return range;
  }
  const auto ends = value.list(2, 2, forms);
  const Range range{read_number(ends[0], limits), read_number(ends[1], limits)};
  if (range.low > range.high) {
    value.refuse(fmt::format("is reversed: write [{:g}, {:g}]", range.high, range.low));
  }
  return range;
}

const ConfigNode* Parameters::given(std::string_view name) const {
  return is_reading() ? map_->find(name) : nullptr;
}

template <class Shape>
void Parameters::report(std::string_view name, const Json& value, const Shape& shape) {
  if (is_reading()) return;
  (*report_)[std::string(name)] =
      what_ == Report::kValues ? value : json_schemas::with_default(shape(), value);
}

void Parameters::chance(std::string_view name, double& value) {
  if (const ConfigNode* setting = given(name)) value = kChance.read(*setting);
  report(name, value, [] { return kChance.json_schema(); });
}

void Parameters::flag(std::string_view name, bool& value) {
  if (const ConfigNode* setting = given(name)) value = setting->boolean();
  report(name, value ? Json(true) : Json(), Boolean::json_schema);
}

void Parameters::range(std::string_view name, Range& value, const Limits& limits) {
  if (const ConfigNode* setting = given(name)) value = read_range(*setting, limits);
  report(name, write_range(value, limits), [&] { return range_shape(limits); });
}

void Parameters::range(std::string_view name, std::optional<Range>& value, const Limits& limits) {
  if (const ConfigNode* setting = given(name)) value = read_range(*setting, limits);
  report(name, value ? write_range(*value, limits) : Json(), [&] { return range_shape(limits); });
}

void Parameters::per_axis(std::string_view name, PerAxis& value, const Limits& limits,
                          double neutral) {
  const int first_axis = 3 - context_.dimensions;
  const ConfigNode* setting = given(name);
  if (setting != nullptr && setting->kind == ConfigNode::Kind::kMap &&
      setting->find(kLog[0]) == nullptr) {
    if (const ConfigNode* depth = setting->find("z"); depth != nullptr && first_axis > kZ) {
      depth->refuse("is for 3D patches only: remove it");
    }
    check_keys(*setting, std::span(kAxisKeys).subspan(first_axis));
    value.each.emplace().fill({neutral, neutral});
    for (int axis = first_axis; axis < 3; ++axis) {
      if (const ConfigNode* range = setting->find(kAxisKeys[axis]))
        (*value.each)[axis] = read_range(*range, limits);
    }
  } else if (setting != nullptr) {
    value = {read_range(
        *setting, limits,
        "a number, a range [low, high], or one of those per axis, as in {y: 1, x: [1, 2]}")};
  }
  const auto shape = [&] { return per_axis_shape(limits); };
  if (!value.each) return report(name, write_range(value.all, limits), shape);
  Json each;
  for (int axis = first_axis; axis < 3; ++axis) {
    each[std::string(kAxisKeys[axis])] = write_range((*value.each)[axis], limits);
  }
  report(name, each, shape);
}

void Parameters::axes(std::string_view name, Axes& value, size_t fewest, bool ordered) {
  if (value.empty() && what_ == Report::kShapes) return report(name, nullptr, json_schemas::text);
  if (value.empty()) value = context_.dimensions == 2 ? Axes{kY, kX} : Axes{kZ, kY, kX};
  if (const ConfigNode* setting = given(name)) {
    const std::string_view forms = fewest == 1 ? "letters from ZYX, as in YX" : "YX, ZY, ZX or ZYX";
    if (setting->kind != ConfigNode::Kind::kScalar) setting->refuse_value(forms);
    const std::string letters = lower_case(setting->text());
    value.clear();
    for (const int axis : {kZ, kY, kX}) {
      if (letters.find(kAxisKeys[axis]) != std::string::npos) value.push_back(axis);
    }
    if (value.size() < fewest || value.size() != letters.size()) setting->refuse_value(forms);
    // The alphabet has them the other way round.
    if (ordered && value.size() == 2 && letters[0] < letters[1]) {
      setting->refuse(fmt::format("must be in the order of ZYX: write {}{}, and negate the angle",
                                  kAxisNames[value[0]], kAxisNames[value[1]]));
    }
  }
  std::string letters;
  for (const int axis : value) letters += kAxisNames[axis];
  report(name, letters, json_schemas::text);
}

void Parameters::word(std::string_view name, size_t& index,
                      std::span<const std::string_view> words) {
  if (const ConfigNode* setting = given(name)) index = setting->choice(words);
  report(name, words[index], [&] { return Words{words}.json_schema(); });
}

void Parameters::channels(std::vector<int>& value) {
  if (const ConfigNode* setting = given("channels")) {
    constexpr int kMost = 1 << 16;
    const int count = context_.facts.channels.value_or(kMost);
    for (const ConfigNode& item :
         setting->list(1, kMost, "a list of channels, counted from 0, as in [0, 2]")) {
      const auto channel = static_cast<int>(item.integer(0, kMost - 1));
      if (channel >= count) {
        item.refuse(fmt::format("is {}, but the images have {}: count them from 0", channel,
                                count_of(count, "channel")));
      }
      if (std::count(value.begin(), value.end(), channel) > 0)
        item.refuse("is listed twice: remove one");
      value.push_back(channel);
    }
  }
  report("channels", value.empty() ? Json() : Json(value),
         [] { return json_schemas::list(Natural::json_schema(), 1, 1 << 16); });
}

void Parameters::names(std::string_view name, std::vector<std::string>& value,
                       std::string_view section, std::span<const std::string> known) {
  if (const ConfigNode* setting = given(name)) {
    for (const ConfigNode& item : setting->list(1, 1024, "a list of names, as in [a, b]")) {
      if (std::count(known.begin(), known.end(), item.text()) == 0) {
        item.refuse(fmt::format("is \"{}\", which the config's {} lacks: add it there{}{}",
                                item.text(), section,
                                known.empty() ? "" : ", or use one of: ", fmt::join(known, ", ")));
      }
      value.push_back(item.text());
    }
  }
  report(name, value.empty() ? Json() : Json(value),
         [] { return json_schemas::list(json_schemas::text(), 1, 1024); });
}

void Parameters::exclude(std::string_view name, std::string_view complaint) {
  if (const ConfigNode* setting = given(name)) setting->refuse(complaint);
  report(name, nullptr, [] { return Json(false); });
}

void Parameters::require(bool condition, std::string_view complaint) const {
  if (is_reading() && !condition) map_->refuse(complaint);
}

void Parameters::require_volumes() const {
  require(context_.dimensions == 3, "is a 3D step, but the patch is 2D: remove it");
}

}  // namespace starfeed
