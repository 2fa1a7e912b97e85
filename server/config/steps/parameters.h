// A step lists its parameters once, to an object that reads, reports or describes them.
#pragma once

#include <array>
#include <nlohmann/json_fwd.hpp>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "server/config/config_node.h"
#include "server/config/range.h"
#include "server/config/steps/step_context.h"

namespace starfeed {

// One range for the patch, or {z: ..., y: ..., x: ...}.
struct PerAxis {
  Range all;
  std::optional<std::array<Range, 3>> each{};
};

using Axes = std::vector<int>;  // Ascending.

struct Limits {
  double least;
  double most;
  bool whole = false;
};

inline constexpr std::string_view kRangeForms = "a number or a range [low, high]";
// `forms` is for the refusal of any other.
Range read_range(const ConfigNode& value, const Limits& limits,
                 std::string_view forms = kRangeForms);

// Reading changes only what the map gives, and throws ConfigError.
class Parameters {
 public:
  enum class Report { kValues, kShapes };  // Shapes are JSON Schema.

  // Reads from `map`.
  Parameters(const StepContext& context, const ConfigNode& map) : context_(context), map_(&map) {}
  // Reports into `report`, an object. A parameter that does not apply is null there.
  Parameters(const StepContext& context, nlohmann::ordered_json& report,
             Report what = Report::kValues)
      : context_(context), report_(&report), what_(what) {}

  const StepContext& context() const { return context_; }
  bool is_reading() const { return map_ != nullptr; }
  bool is_given(std::string_view name) const { return given(name) != nullptr; }

  void chance(std::string_view name, double& value);
  void flag(std::string_view name, bool& value);
  void range(std::string_view name, Range& value, const Limits& limits);
  // One that a step does without, unless it is given.
  void range(std::string_view name, std::optional<Range>& value, const Limits& limits);
  // An axis that the map leaves out gets `neutral`.
  void per_axis(std::string_view name, PerAxis& value, const Limits& limits, double neutral);
  // Letters, at least `fewest`. If `value` is empty, it starts as all of the patch's axes.
  void axes(std::string_view name, Axes& value, size_t fewest, bool ordered = false);
  void word(std::string_view name, size_t& index, std::span<const std::string_view> words);
  // Indices of the data's channels, each at most once. None stands for all.
  void channels(std::vector<int>& value);
  // Of those that the config's `section` defines.
  void names(std::string_view name, std::vector<std::string>& value, std::string_view section,
             std::span<const std::string> known);
  // A parameter that does not apply here.
  void exclude(std::string_view name, std::string_view complaint);

  // While reading, refuses the step unless the condition holds.
  void require(bool condition, std::string_view complaint) const;
  void require_volumes() const;

 private:
  const ConfigNode* given(std::string_view name) const;
  template <class Shape>
  void report(std::string_view name, const nlohmann::ordered_json& value, const Shape& shape);

  const StepContext& context_;
  const ConfigNode* map_ = nullptr;
  nlohmann::ordered_json* report_ = nullptr;
  Report what_ = Report::kValues;
};

inline constexpr std::string_view kAxisNames = "ZYX";

}  // namespace starfeed
