// The keys of `data` that say what annotations mean, as `init` proposes them.
#pragma once

#include "server/data/annotation_survey.h"

namespace starfeed {

struct DrawnKeys {
  explicit DrawnKeys(const AnnotationSurvey& survey);

  std::vector<std::string> regions;
  std::vector<std::string> class_names;  // The commonest first. None, if there is only one kind.
  std::vector<std::string> parts;        // Kinds that lie within others, and are no objects.
};

}  // namespace starfeed
