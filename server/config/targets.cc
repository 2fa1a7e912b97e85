#include "server/config/targets.h"

#include "kernels/targets/stardist/stardist_target.h"

namespace starfeed {
namespace {

template <class Kind, auto kSpecOf>
std::shared_ptr<const Target> make(const Recipe& recipe) {
  return std::make_shared<Kind>(kSpecOf(recipe));
}

}  // namespace

std::vector<TargetKind>& target_kinds() {
  static std::vector<TargetKind> kinds{
      {stardist::kName, make<stardist::StarDistTarget, stardist::spec_of>},
  };
  return kinds;
}

Targets make_targets(const Recipe& recipe) {
  Targets targets;
  for (const TargetKind& kind : target_kinds()) {
    if (recipe.has_target(kind.name)) targets.push_back(kind.make(recipe));
  }
  return targets;
}

}  // namespace starfeed
