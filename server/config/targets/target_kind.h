// All that the daemon knows of a target beyond its class: its keys, and its advice on them.
#pragma once

#include "kernels/labels/object_shape.h"
#include "kernels/targets/target.h"
#include "server/config/recipe.h"
#include "server/config/schema.h"

namespace starfeed {

struct TrainingObjects {
  Vec3 median_extents;
  std::vector<ObjectShape> examples;
};

struct Advice {
  struct Setting {
    std::string line;  // Of YAML.
    std::string comment;
  };
  struct Fact {
    std::string key;  // In `check --json`.
    Json value;
    std::string title;
    std::string text;
  };

  std::vector<Setting> settings;  // That `init` writes.
  std::vector<Fact> facts;        // That `check` reports.
  std::vector<std::string> warnings;
};

// Only the first two are needed.
struct TargetKind {
  std::string_view name;
  std::shared_ptr<const Target> (*make)(const Recipe&);
  bool brings_foreground = false;  // And with classes, `class_map`.
  std::vector<Key<Recipe>> keys{};
  // Once all keys are read from `map`: sets defaults, and refuses what does not fit together.
  void (*finish)(const ConfigNode& map, Recipe&) = nullptr;
  // For `init`: sets its keys to suit the objects.
  Advice (*propose)(const TrainingObjects&, Recipe&) = nullptr;
  // For `check`, even where the recipe does not have it.
  Advice (*judge)(const TrainingObjects&, const Recipe&) = nullptr;
};

}  // namespace starfeed
