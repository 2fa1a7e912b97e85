// What the annotations of all images hold, by their classes and names.
#pragma once

#include "server/loading/outlines/annotated_pair.h"
namespace starfeed {

struct OutlineSurvey {
  struct Label {
    int64_t outlines = 0;
    int64_t unlisted = 0;
    bool is_unexplained = false;  // No key of the config says what they are.
    bool is_kind = false;         // A class, or a name that recurs on one plane.
    bool is_ignored = false;
    bool looks_like_regions = false;
    std::string lies_within{};  // The other label, if most of its outlines do.
  };

  OutlineSurvey() = default;
  explicit OutlineSurvey(std::span<const AnnotatedPair> pairs);

  std::map<std::string, Label> labels;
  int64_t skipped = 0;
  int64_t boxes = 0;
  int64_t parents = 0;
  bool has_nuclei = false;
  std::vector<std::string> warnings;
};

// Throws if a key names what no file has, if they have nothing, or if regions would be objects.
void check_outline_names(std::span<const AnnotatedPair> pairs, const OutlineSurvey& survey);

}  // namespace starfeed
