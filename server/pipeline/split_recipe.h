// Fits a recipe to one split of the data, and checks that they go together.
#pragma once

#include "kernels/targets/target.h"
#include "server/dataset/dataset.h"

namespace starfeed {

// Without what does not apply to that split. Throws ConfigError and DataError.
Recipe for_split(Recipe recipe, const Dataset& data, Split split);

// Throws ConfigError and DataError.
void check_recipe_fits(const Recipe& recipe, const Targets& targets, const Dataset& data,
                       Split split);

std::vector<std::string> warnings_about(const Recipe& recipe, const Dataset& data, Split split);

template <class Kind>
bool may_apply(const std::vector<Step>& steps) {
  return std::ranges::any_of(possible_steps(steps), [](const Step& step) {
    return std::holds_alternative<Kind>(step.kind);
  });
}

}  // namespace starfeed
