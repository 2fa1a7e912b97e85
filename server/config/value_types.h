// The forms that a key's value can take. Each reads a value, reports one, and describes itself as
// JSON Schema, so that its limits are stated once.
#pragma once

#include <nlohmann/json.hpp>
#include <span>
#include <string_view>
#include <vector>

#include "server/config/config_node.h"

namespace starfeed {

using Json = nlohmann::ordered_json;

struct Boolean {
  static Json json_schema();
  static bool read(const ConfigNode& value) { return value.boolean(); }
  static Json write(bool value) { return value; }
};

// A value beyond the limits stands for "not given".
struct Integer {
  int64_t least;
  int64_t most;

  Json json_schema() const;
  int64_t read(const ConfigNode& value) const { return value.integer(least, most); }
  Json write(int64_t value) const { return value < least || value > most ? Json() : Json(value); }
};

struct Number {
  double least;
  double most;

  Json json_schema() const;
  double read(const ConfigNode& value) const { return value.number(least, most); }
  static Json write(double value) { return value; }
};

// Any 64-bit whole number from 0 on.
struct Natural {
  static Json json_schema();
  static uint64_t read(const ConfigNode& value) { return value.unsigned_integer(); }
  static Json write(uint64_t value) { return value; }
};

struct Size {
  uint64_t least = 0;
  uint64_t most = UINT64_MAX;

  static Json json_schema();
  uint64_t read(const ConfigNode& value) const;
  static Json write(uint64_t bytes);
};

// For an enum whose values are in the words' order.
struct Words {
  std::span<const std::string_view> words;

  Json json_schema() const;
  size_t read(const ConfigNode& value) const { return value.choice(words); }
  template <class Enum>
  Json write(Enum value) const {
    return words[static_cast<size_t>(value)];
  }
};

// For the keys that have a reader of their own.
namespace json_schemas {

Json text();
Json word(std::string_view only);
Json list(const Json& item, size_t least, size_t most);
Json either(const std::vector<Json>& alternatives);
Json with_default(Json shape, const Json& value);
// With no other keys. Any of them may be null.
Json map(const Json& shape_by_key);

}  // namespace json_schemas
}  // namespace starfeed
