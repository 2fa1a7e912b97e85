// The steps whose parameters depend on the recipe or the data.
#include "server/config/steps/intensity_steps.h"

#include <fmt/core.h>

#include "server/common/text.h"

namespace starfeed {
namespace {

void require_colour(const JointKind& step, const Parameters& p) {
  p.require(step.channels.empty() || step.channels.size() == 3,
            "needs three channels: list red, green and blue, as in channels: [0, 1, 2]");
  const int count = p.context().facts.channels.value_or(3);
  p.require(count >= 3, fmt::format("is a colour step, but the images have {}: remove it",
                                    count_of(count, "channel")));
  p.require(count == 3 || !step.channels.empty(),
            fmt::format("needs to know which of the {} channels are red, green and blue: add e.g. "
                        "channels: [0, 1, 2]",
                        count));
}

}  // namespace

void PsfStep::describe(Parameters& p) {
  constexpr std::string_view kModels[] = {"confocal", "widefield"};
  p.names("names", names, "data.psfs", p.context().facts.psf_names);
  if (!names.empty()) {
    for (const char* name : {"model", "lateral", "axial"}) {
      p.exclude(name, "cannot go with names, whose files give the shape: remove one of the two");
    }
    return;
  }
  p.word("model", model, kModels);
  p.range("lateral", lateral, {0.1, 16});
  if (p.context().dimensions == 2) return p.exclude("axial", "is for 3D patches only: remove it");
  p.range("axial", axial, {0.1, 48});
}

void DropPlanesStep::describe(Parameters& p) {
  p.require_volumes();
  p.range("count", count, kCount);
  p.range("value", value, kAnyValue);
  const int planes = p.context().patch[kZ];
  p.require(count.high < planes, fmt::format("could drop all of the patch's {}: lower its count",
                                             count_of(planes, "plane")));
}

void ClipStep::describe(Parameters& p) {
  p.range("low", low, kAnyValue);
  p.range("high", high, kAnyValue);
  p.require(low.high <= high.low,
            fmt::format("could have low ({:g}) above high ({:g}): keep low below it", low.high,
                        high.low));
}

void DropChannelsStep::describe(Parameters& p) {
  p.range("count", count, kCount);
  p.range("value", value, kAnyValue);
  p.require(channels.empty() || count.high <= static_cast<double>(channels.size()),
            "could drop more channels than it lists: lower its count");
  if (const std::optional<int> all = p.context().facts.channels) {
    p.require(count.high < *all,
              fmt::format("would leave nothing of the images' {}: {}", count_of(*all, "channel"),
                          *all == 1 ? "remove it" : "lower its count"));
  }
}

void ShuffleChannelsStep::describe(Parameters& p) const {
  p.require(p.context().facts.channels != 1,
            "needs two channels, but the images have one: remove it");
  p.require(channels.size() != 1, "lists one channel: list two or more");
}

void HueSaturationStep::describe(Parameters& p) {
  require_colour(*this, p);
  p.range("hue", hue, {-360, 360});
  p.range("saturation", saturation, {0, 100});
}

void StainStep::describe(Parameters& p) {
  require_colour(*this, p);
  p.range("scale", scale, {0, 10});
  p.range("shift", shift, {-10, 10});
  p.range("degrees", degrees, {0, 90});
}

}  // namespace starfeed
