#include "server/init/propose_synthetic.h"

#include <fmt/format.h>

#include "server/config/synthetic_keys.h"

namespace starfeed {
namespace {

constexpr double kGeneratedShare = 0.5;

bool has_few_fluorescent_nuclei(const Dataset& data, const DataStatistics& statistics) {
  constexpr size_t kMostImages = 3;
  constexpr size_t kFewestObjects = 20;
  constexpr size_t kMostObjects = 400;
  constexpr double kMostCover = 0.4;  // Above that they are whole cells, or a tissue.
  const DataFacts& facts = data.facts;
  return facts.kind == ImageKind::kFluorescence && facts.dimensions == 2 && data.channels() == 1 &&
         !facts.has_classes && facts.layers.empty() && facts.sources.size() == 1 &&
         data.has_unit_range && data.train.size() <= kMostImages &&
         statistics.extents.size() >= kFewestObjects && statistics.extents.size() <= kMostObjects &&
         statistics.foreground_share <= kMostCover;
}

}  // namespace

void propose_synthetic(const Dataset& data, const DataStatistics& statistics, Draft& draft) {
  if (!has_few_fluorescent_nuclei(data, statistics)) return;
  Recipe recipe;
  recipe.synthetic = {data.facts.cells, kGeneratedShare};
  Setting block{
      "synthetic", "", "",
      "\n# So few images show little of what nuclei can look like, so generated ones are mixed "
      "in.\n"
      "# The ranges are those of your images, widened. Remove this if only some nuclei are "
      "labelled.\n"};
  const Json keys = synthetic_key().write(recipe);
  for (const auto& entry : keys.items()) {
    std::vector<std::string> values;
    for (const Json& value : entry.value())
      values.push_back(value.is_string() ? value.get<std::string>()
                                         : fmt::format("{:g}", value.get<double>()));
    block.after += fmt::format(
        "  {}: {}\n", entry.key(),
        entry.value().is_array() ? fmt::format("[{}]", fmt::join(values, ", ")) : values[0]);
  }
  draft.propose(std::move(block));
}

}  // namespace starfeed
