#include "server/dataset/measure_objects.h"

#include <cmath>
#include <map>

#include "server/dataset/appearance.h"

namespace starfeed {
namespace {

std::optional<Anisotropy> anisotropy_of(std::optional<Extents> extents) {
  if (!extents) return std::nullopt;
  const double longest = *std::max_element(extents->begin(), extents->end());
  for (double& extent : *extents) extent = longest / extent;
  return extents;
}

// The median over the volumes that state a voxel size.
std::optional<Anisotropy> stated_anisotropy(const std::vector<SourceImage>& images,
                                            const std::optional<Anisotropy>& measured) {
  std::vector<Extents> ratios;
  for (const SourceImage& image : images) {
    const double finest = std::ranges::min(image.voxel_size);
    if (finest <= 0) continue;
    // ImageJ gives a spacing of 1 to a stack that was calibrated in Y and X alone.
    if (measured && image.voxel_size[kZ] == 1) {
      const double apart = (*measured)[kZ] / (*measured)[kX] * image.voxel_size[kX];
      if (std::max(apart, 1 / apart) > 2) continue;
    }
    for (double& size : ratios.emplace_back(image.voxel_size))
      size = std::min(std::round(100 * size / finest) / 100, 1e4);
  }
  if (ratios.empty()) return std::nullopt;
  std::ranges::sort(ratios);
  return ratios[ratios.size() / 2];
}

// Generated cells then have the looks of all kinds, in any colour.
void measure_sources(Dataset& data) {
  std::vector<SourceFacts>& sources = data.facts.sources;
  std::map<ImageKind, std::vector<Look>> looks;
  std::vector<bool> has_objects;
  for (int i = 0; i < std::ssize(sources); ++i) {
    sources[i].kind = data.facts.kind;
    if (sources.size() == 1) return;
    const std::vector<SampledImage> samples = sample_objects(data.train, i);
    has_objects.push_back(!samples.empty());
    if (samples.empty()) continue;
    DataFacts facts = data.facts;
    sources[i].kind = facts.kind = find_image_kind(samples);
    looks.try_emplace(facts.kind, measure_traits(samples, facts, data.has_unit_range).looks);
  }
  if (looks.empty()) return;
  if (!looks.contains(data.facts.kind)) data.facts.kind = looks.begin()->first;
  for (size_t i = 0; i < sources.size(); ++i) {
    if (!has_objects[i]) sources[i].kind = data.facts.kind;
  }
  if (looks.size() == 1) return;
  data.facts.cells.colour.clear();
  data.facts.cells.looks.clear();
  for (const auto& entry : looks)
    std::ranges::copy(entry.second, std::back_inserter(data.facts.cells.looks));
}

}  // namespace

// As in StarDist's examples, the extents are the median of the images' medians.
void measure_objects(Dataset& data) {
  std::vector<Extents> per_image;
  for (SourceImage& image : data.train) {
    if (const auto extents = image.median_extents())
      image.diameter = diameter_of(per_image.emplace_back(*extents));
  }
  data.median_extents = median_of(std::move(per_image));
  data.facts.anisotropy = anisotropy_of(data.median_extents);
  if (data.facts.dimensions == 3)
    data.facts.stated_anisotropy = stated_anisotropy(data.train, data.facts.anisotropy);
  const std::vector<SampledImage> samples = sample_objects(data.train);
  data.facts.kind = find_image_kind(samples);
  data.facts.cells = measure_traits(samples, data.facts, data.has_unit_range);
  measure_sources(data);
  for (SourceImage& image : data.train) {
    if (image.diameter == 0 && data.median_extents)
      image.diameter = diameter_of(*data.median_extents);
  }
}

}  // namespace starfeed
