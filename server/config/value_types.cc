#include "server/config/value_types.h"

#include <fmt/core.h>

namespace starfeed {

Json Boolean::json_schema() { return {{"type", "boolean"}}; }

Json Integer::json_schema() const {
  return {{"type", "integer"}, {"minimum", least}, {"maximum", most}};
}

Json Number::json_schema() const {
  return {{"type", "number"}, {"minimum", least}, {"maximum", most}};
}

Json Natural::json_schema() { return {{"type", "integer"}, {"minimum", 0}}; }

Json Size::json_schema() {
  return {{"type", "string"}, {"pattern", "^[0-9.eE+-]+ *[KkMmGgTt][Ii]?[Bb]$"}};
}

uint64_t Size::read(const ConfigNode& value) const {
  const uint64_t bytes = value.bytes();
  if (bytes >= least && bytes <= most) return bytes;
  const auto lowest = write(least).get<std::string>();
  value.refuse_value(most == UINT64_MAX
                         ? "at least " + lowest
                         : fmt::format("from {} to {}", lowest, write(most).get<std::string>()));
}

Json Size::write(uint64_t bytes) {
  if (bytes % (1 << 30) == 0) return fmt::format("{}GiB", bytes >> 30);
  if (bytes % (1 << 20) == 0) return fmt::format("{}MiB", bytes >> 20);
  return fmt::format("{}KiB", static_cast<double>(bytes) / 1024);
}

Json Words::json_schema() const { return {{"enum", std::vector(words.begin(), words.end())}}; }

namespace json_schemas {

Json text() { return {{"type", "string"}}; }

Json word(std::string_view only) { return Words{{&only, 1}}.json_schema(); }

Json list(const Json& item, size_t least, size_t most) {
  return {{"type", "array"}, {"items", item}, {"minItems", least}, {"maxItems", most}};
}

Json either(const std::vector<Json>& alternatives) { return {{"anyOf", alternatives}}; }

Json with_default(Json shape, const Json& value) {
  if (!value.is_null()) shape["default"] = value;
  return shape;
}

Json map(const Json& shape_by_key) {
  Json properties = shape_by_key;
  for (Json& shape : properties) {
    if (shape.contains("type") && shape["type"].is_string())
      shape["type"] = Json::array({shape["type"], "null"});
    if (shape.contains("enum")) shape["enum"].push_back(nullptr);
    if (shape.contains("anyOf")) shape["anyOf"].push_back({{"type", "null"}});
  }
  return {{"type", "object"}, {"additionalProperties", false}, {"properties", properties}};
}

}  // namespace json_schemas
}  // namespace starfeed
