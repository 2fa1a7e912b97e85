#include "server/synthetic/looks.h"

#include <algorithm>
#include <numbers>

#include "server/augment/optics.h"

namespace starfeed {
namespace {

using Weights = std::array<float, kLayerCount>;

constexpr float kLeastCoarseSize = 6;  // Some fields are computed for every fourth row only.

// The ranges are wide on purpose: a network gains more from variety than from realism (Billot et
// al. 2023; Dey et al. 2024).
class Stylist {
 public:
  Stylist(const Setting& setting, SceneRandom& random, Scene& scene)
      : setting_(setting),
        radius_(setting.radius),
        clutter_(1 / setting.contrast),
        random_(random),
        table_(scene.table),
        weights_(scene.weights) {}

  Style sample() && {
    any_look();
    switch (setting_.look) {
      case Look::kFluorescence:
        fluorescence();
        break;
      case Look::kHistology:
        histology();
        break;
      case Look::kPhaseContrast:
        phase_contrast();
        break;
      case Look::kBrightField:
        bright_field();
        break;
      case Look::kMembranes:
        membranes();
        break;
    }
    if (!shows(kAroundLayer) && table_.clearing + table_.walls == 0) table_.reach = 3;
    table_.reach_sharpness = 1 / table_.reach;
    table_.channels = style_.is_grey ? 1 : setting_.channels();
    for (const auto& [field, layer] : {std::pair(kSpotField, kSpotLayer),
                                       {kRidgeField, kRidgeLayer},
                                       {kSpeckField, kSpeckLayer},
                                       {kFibreField, kTissueLayer}}) {
      if (!shows(layer)) table_.fields[field].seed = 0;
    }
    return style_;
  }

 private:
  // Its lattice is `size` wide, and `stretch` times as long in a random direction.
  void set_field(int which, float size, float stretch = 1) {
    const Vector first = random_.direction();
    const Matrix axes = random_.axes_along(first);
    SceneField& field = table_.fields[which];
    for (int i = 0; i < 3; ++i) {
      float* row = field.rows[kX - i];
      for (int axis = 0; axis < 3; ++axis)
        row[axis] = static_cast<float>(axes[i][axis]) / (i == 0 ? size * stretch : size);
      row[3] = random_.between(0, 1);
    }
    field.seed = static_cast<uint32_t>(random_.bits());
  }

  bool shows(int layer) const {
    return std::ranges::any_of(weights_, [&](const Weights& each) { return each[layer] != 0; });
  }

  // At a third of the fields' size, outlines would begin to fold.
  void set_warp(float size, float share) {
    for (const int which : {kWarpZ, kWarpY, kWarpX})
      set_field(which, std::max(size, kLeastCoarseSize));
    table_.warp = size * share;
  }

  void any_look() {
    table_.is_flat = random_.is_flat() ? 1 : 0;
    std::ranges::copy(setting_.recipe.spacing(), table_.spacing);
    const float warp_size = radius_ * random_.between(0.7, 2);
    set_warp(warp_size, random_.spread(0.03, 0.25));
    set_field(kFineGrain, random_.spread(1.2, 2.5 + radius_ / 10));
    const float coarse = random_.spread(2.5, 3 + radius_ / 2);
    set_field(kCoarseGrain, coarse);
    set_field(kSpotField, random_.spread(2, 2.5 + radius_ / 3));
    set_field(kEdgeField, std::max(radius_ * random_.between(0.6, 1.8), kLeastCoarseSize));
    set_field(kLargeField, radius_ * random_.spread(1.5, 10));
    const float fibre = random_.spread(1.5, 8);
    set_field(kFibreField, fibre, random_.spread(1, 14));
    const float mesh = radius_ * random_.spread(1, 6);
    set_field(kRidgeField, mesh, random_.spread(1, 4));
    table_.ridge_sharpness = mesh / random_.spread(1.5, 6);
    set_field(kSpeckField, random_.spread(1.5, 2 + radius_ / 5));
    table_.specks_above = random_.between(0.6, 1.15);

    table_.roughness = coarse * random_.between(0, 0.15);
    table_.reach = 3;
    table_.inset = random_.between(0.2, 0.8);  // People draw an outline around what they see.
    table_.speck_sharpness = 4;
    table_.debris_grain = random_.between(0.3, 2);
    table_.step = random_.between(0.1, 1);
    table_.rise_sharpness = 1 / (radius_ * random_.between(0.1, 0.9));
    table_.edge_variation = random_.between(0, 0.8);
    table_.fine_share = random_.between(0.15, 0.85);
    table_.seam = random_.sometimes(0.7, 0.1, 0.7);
    table_.seam_sharpness = 1 / random_.between(0.8, 2.5);
    table_.overlap = random_.sometimes(0.25, 0.2, 0.8);
    table_.rim_sharpness = 1 / random_.between(1.5, 2.5 + radius_ / 6);
    table_.spots_above = random_.between(0.1, 0.7);
    table_.spots_within = random_.between(0, 0.3);
    table_.nucleus_within = random_.between(0.35, 0.65);
    table_.tissue_above = random_.between(-1.2, 0.2);
    table_.tissue_sharpness = random_.spread(1, 15);
    table_.tissue_fibres = random_.between(0, 0.9);
    table_.tissue_grain = random_.between(0.1, 0.9);
    table_.hiding = random_.between(0, 1);

    style_.size_spread = random_.between(0.05, 0.3);
    style_.level_spread = random_.between(0.05, 0.5);
    style_.level_by_size = random_.between(0, 1);
    style_.rim_spread = random_.between(0, 0.5);
    style_.grain = random_.between(0.05, 0.9);
    style_.edge_width = random_.between(1, 2);
    style_.dividing = random_.sometimes(0.5, 0, 0.12);
    style_.debris_radius = std::max(1.0F, radius_ / 5);
    style_.blur = random_.spread(0.4, std::clamp(radius_ / 4.0, 0.8, 2.2));
  }

  // Some of the structures that are not cells.
  void add_clutter(Weights& weights, float level) {
    weights[kTissueLayer] += level * random_.sometimes(0.5, 0.2, 1.3);
    weights[kRidgeLayer] += level * random_.sometimes(0.3, 0.3, 2.5);
    weights[kSpeckLayer] += level * random_.sometimes(0.4, 0.5, 4);
    weights[kHazeLayer] += level * random_.sometimes(0.7, 0, 2);
    weights[kDebrisLayer] += level * random_.between(1, 4);
  }

  void show_in_grey(const Weights& weights) {
    weights_.assign(setting_.channels(), weights);
    style_.is_grey = true;
  }

  // The dye shows in the objects' channels, and `other` in the rest.
  void show_dyes(const Weights& dye, const Weights& other) {
    show_in_grey(dye);
    std::vector<float> colour(setting_.channels(), 1);
    if (const std::vector<double>& given = setting_.recipe.synthetic.colour; !given.empty()) {
      std::ranges::copy(given, colour.begin());
    } else if (random_.chance(colour.size() == 3 ? 0.15 : 0.8)) {
      for (float& part : colour) part = random_.sometimes(0.4, 0, 1);
      colour[random_.below(colour.size())] = 1;
    }
    if (std::ranges::min(colour) == std::ranges::max(colour)) return;
    style_.is_grey = false;
    for (size_t channel = 0; channel < colour.size(); ++channel) {
      Weights& weights = weights_[channel];
      const float rest = (1 - colour[channel]) * random_.between(0, 1);
      for (int layer = 0; layer < kLayerCount; ++layer)
        weights[layer] = colour[channel] * dye[layer] + rest * other[layer];
      add_clutter(weights, 0.3F * rest);
    }
  }

  void fluorescence() {
    style_.has_whole_cells = random_.chance(setting_.elongation > 2.5 ? 0.6 : 0.04);
    style_.edge_spread = random_.sometimes(0.5, 0, 0.7);
    style_.dividing_level = random_.between(1.3, 2.5);
    style_.ghosts = random_.sometimes(0.3, 0, 0.2);
    style_.debris = random_.sometimes(0.3, 0, 0.3);
    style_.scratches = random_.chance(0.1) ? 1 : 0;
    style_.counts_photons = random_.chance(0.6);
    table_.dome = random_.sometimes(0.5, -0.3, 1.2);
    table_.reach = 3 + radius_ * random_.between(0, 0.8);
    Weights dye{};
    dye[kBodyLayer] = 1;
    dye[kRimLayer] = random_.sometimes(0.2, 0, 1);
    dye[kSpotLayer] = random_.sometimes(0.6, -0.6, 1.5);
    dye[kNucleusLayer] = random_.sometimes(0.08, -0.6, 0.8);
    dye[kAroundLayer] = table_.step * random_.sometimes(0.7, 0, 0.35);
    dye[kGhostLayer] = random_.between(0.03, 0.15);
    style_.level_spread += 0.05F;
    if (!random_.is_flat()) {  // Nuclei in a tissue.
      style_.ghosts = 0;
      style_.edge_spread = 0;
      table_.reach += radius_ / 3;
      table_.walls = random_.sometimes(0.4, 0, 1);
      table_.ridge_sharpness /= 1.5F;
      dye[kRidgeLayer] = random_.chance(0.5) ? random_.spread(0.2, 2) : 0;
      table_.hiding = random_.between(0.5, 1);
      dye[kAroundLayer] = random_.sometimes(0.8, 0, 0.6) * table_.step;
      style_.level_spread *= 0.7F;
      style_.counts_photons = random_.chance(0.9);
    }
    add_clutter(dye, clutter_);
    Weights cytoplasm{};
    cytoplasm[kAroundLayer] = 1;
    cytoplasm[kBodyLayer] = random_.between(0, 0.7);
    show_dyes(dye, cytoplasm);
  }

  void membranes() {
    style_.has_whole_cells = true;
    style_.level_spread /= 2;
    style_.rim_spread /= 2;
    style_.dividing = 0;
    style_.debris = random_.sometimes(0.3, 0, 0.3);
    style_.counts_photons = random_.chance(0.6);
    Weights walls{};
    walls[kRimLayer] = 1;
    walls[kBodyLayer] = random_.sometimes(0.7, 0, 0.4);
    walls[kSpotLayer] = random_.sometimes(0.4, 0, 0.5);
    walls[kNucleusLayer] = -walls[kBodyLayer] * random_.between(0, 0.8);
    walls[kAroundLayer] = random_.between(0, 0.8);
    add_clutter(walls, clutter_);
    walls[kRidgeLayer] = 0;  // It would be a wall.
    if (setting_.recipe.synthetic.colour.empty() && random_.chance(0.2)) {
      for (float& weight : walls) weight = -weight;
      style_.blank_level = 1;
      return show_in_grey(walls);
    }
    Weights nuclei{};
    nuclei[kNucleusLayer] = 1;
    show_dyes(walls, nuclei);
  }

  Vector stain_near(int stain, double degrees) {
    const double radians = random_.between(0, degrees) * std::numbers::pi / 180;
    const Matrix turn = stain_turn(stain, radians, random_.between(0, 2 * std::numbers::pi));
    return turn * stain_colours()[stain];
  }

  void histology() {
    table_.absorbs = 1;
    table_.reach = 3 + radius_ * random_.between(0, 1.1);
    table_.walls = random_.sometimes(0.5, 0.5, 1.5);
    table_.step = random_.between(0.7, 1);
    table_.dome = random_.sometimes(0.5, -0.4, 0.2);
    table_.hiding = random_.between(0.2, 1);
    table_.clearing = random_.sometimes(0.4, 0, 1);
    table_.tissue_above = random_.between(-1.2, -0.1);
    table_.tissue_grain = random_.between(0.4, 1.3);
    table_.spots_above = random_.between(-0.1, 0.6);
    set_field(kSpeckField, random_.spread(2, 10), 1.5);
    table_.specks_above = random_.between(0.1, 0.8);
    table_.speck_sharpness = random_.spread(1, 4);
    const float mesh = random_.spread(5, 40);
    set_field(kRidgeField, mesh, random_.spread(1, 6));
    table_.ridge_sharpness = mesh / random_.spread(1.5, 6);
    table_.debris_grain /= 4;
    table_.inset -= 0.6F;  // A soft edge shows beyond the outline that people draw.
    style_.dividing /= 3;
    style_.edge_width = random_.between(1.3, 4);
    style_.edge_spread = random_.between(0, 0.6);
    style_.dividing_level = 2;
    style_.grain = random_.between(0.3, 1.4);
    style_.ghosts = random_.sometimes(0.6, 0, 0.25);
    style_.ghost_blur = random_.spread(0.1, 0.8);
    style_.vacuoles = random_.between(0.2, 0.8);
    style_.debris = random_.sometimes(0.4, 0, 0.15);
    style_.debris_radius = radius_ * 0.8F;
    style_.blur = random_.spread(0.35, 1.1);
    style_.blank_level = 1;

    const float density = random_.spread(0.7, 2);
    float tissue = std::min(density * clutter_ * 1.5F, 1.6F);
    if (random_.chance(0.12)) tissue *= random_.spread(0.1, 0.6);  // Without a counterstain.
    Weights blue{};
    blue[kBodyLayer] = density;
    blue[kRimLayer] = density * random_.sometimes(0.75, 0.1, 1.2);
    blue[kSpotLayer] = density * random_.sometimes(0.75, -0.2, 1.5);
    blue[kGhostLayer] = density * random_.between(0, 0.2);
    blue[kAroundLayer] = density * random_.sometimes(0.75, 0.05, 0.7);
    Weights pink{};
    pink[kAroundLayer] = tissue * random_.sometimes(0.4, 0, 1);
    pink[kBodyLayer] = tissue * table_.hiding * random_.between(0.5, 1.1);
    pink[kBodyLayer] += density * random_.sometimes(0.5, 0, 0.8);
    pink[kGhostLayer] = tissue * random_.between(0.4, 1.1);
    pink[kTissueLayer] = tissue;
    pink[kRidgeLayer] = tissue * random_.between(-1.2, 1.8);
    pink[kSpeckLayer] = tissue * random_.sometimes(0.9, -0.8, 1.5);
    pink[kHazeLayer] = tissue * random_.between(0, 0.4);
    // No stain is specific, and a network that goes by hue alone fails on the next scanner.
    const float shared = std::min(random_.between(0.2, 1.2), 1.0F);
    Vector haematoxylin = stain_near(0, 15);
    Vector eosin = stain_near(1, 15);
    eosin[2] += random_.between(0, 0.8);  // Many scanners show it more red than pink.
    if (const auto& given = setting_.recipe.synthetic.colour;
        given.size() == 3 && random_.chance(0.5))
      haematoxylin = unit({given[0] + 0.01, given[1] + 0.01, given[2] + 0.01});
    for (int i = 0; i < 3; ++i) eosin[i] += shared * (haematoxylin[i] - eosin[i]);
    const std::array blood{random_.between(0, 0.4), random_.between(1, 2),
                           random_.between(0.6, 1.5)};
    weights_.resize(setting_.channels());
    for (size_t channel = 0; channel < weights_.size(); ++channel) {
      const size_t hue = weights_.size() == 1 ? 1 : channel % 3;
      for (int layer = 0; layer < kLayerCount; ++layer) {
        weights_[channel][layer] =
            static_cast<float>(haematoxylin[hue] * blue[layer] + eosin[hue] * pink[layer]);
      }
      // In grey, red blood cells would look just like nuclei.
      weights_[channel][kDebrisLayer] = blood[hue] * (weights_.size() < 3 ? 0.1F : 1);
    }
  }

  // The optical thickness of living cells, with the sign that makes a thick place dark.
  Weights unstained() {
    style_.has_whole_cells = true;
    style_.level_spread = random_.between(0.2, 0.6);
    style_.level_by_size = random_.between(0.5, 1.5);
    style_.grain = random_.between(0.1, 0.7);
    style_.rim = random_.sometimes(0.5, 0, 0.8);
    style_.dividing = random_.sometimes(0.7, 0, 0.2);
    style_.debris = random_.sometimes(0.8, 0, 3);
    style_.debris_radius = std::max(1.0F, radius_ / 4);
    style_.scratches = random_.chance(0.2) ? 2 : 0;
    style_.ghosts = random_.sometimes(0.5, 0, 0.3);
    style_.ghost_blur = random_.spread(0.2, 1.2);
    style_.blur = random_.spread(0.4, 1.2);
    style_.blank_level = random_.between(0.3, 0.6);
    const float warp_size = radius_ * random_.between(0.4, 1.2);
    if (radius_ > 10) set_warp(warp_size, random_.between(0.1, 0.3));
    set_field(kSpotField, random_.spread(2, 2.5 + radius_ / 8));
    table_.step = random_.spread(0.06, 0.85);
    table_.dome = random_.between(0.2, 2.8);
    table_.inset += radius_ / 50;
    table_.specks_above = random_.between(0.55, 1);
    set_field(kCoarseGrain, random_.spread(2.5, 3 + radius_ / 4));
    table_.edge_variation = random_.between(0.4, 1.6);
    table_.seam = random_.between(0.05, 0.9);
    table_.overlap = random_.sometimes(0.5, 0.2, 0.8);
    table_.hiding = 1;
    table_.spots_above = random_.between(0, 0.6);
    table_.spots_within = random_.between(0.15, 0.55);
    Weights thickness{};
    thickness[kBodyLayer] = thickness[kRimLayer] = 1;
    thickness[kSpotLayer] = random_.between(-0.7, 1.5);
    thickness[kNucleusLayer] = random_.sometimes(0.6, -0.5, 0.4);
    thickness[kGhostLayer] = random_.between(-0.25, 0.25);
    add_clutter(thickness, clutter_ / 2);
    thickness[kRidgeLayer] /= 3;
    thickness[kSpeckLayer] = random_.sometimes(0.7, -0.2, 0.7);
    thickness[kDebrisLayer] = random_.spread(0.3, 1.3);
    for (float& weight : thickness) weight = -weight;
    return thickness;
  }

  void phase_contrast() {
    show_in_grey(unstained());
    if (random_.chance(0.15)) {  // DIC
      style_.optics = Style::Optics::kRelief;
      style_.strength = random_.spread(3, 30);
      style_.dividing_level = 3;
      return;
    }
    // A rounded cell shifts the phase so far that its rim is bright.
    style_.dividing_level = random_.between(0.3, 1.5);
    style_.dividing_rim = -random_.between(1.5, 4);
    table_.rim_sharpness = 1 / random_.between(2, 3 + radius_ / 4);
    style_.optics = Style::Optics::kHalo;
    style_.halo_sigma = random_.spread(2, std::clamp(radius_ / 2.5, 3.0, 8.0));
    style_.strength = 1 - random_.spread(0.02, 0.25);
    style_.gamma =
        random_.between(1, style_.dividing > 0 ? 1.5 : 2.4);  // Light is the square of the wave.
    if (random_.chance(0.5)) style_.saturation = random_.between(0.55, 1);
    table_.inset += random_.between(0, 1.2);  // An outline takes in some of the halo.
  }

  // Out of focus, an edge has a bright and a dark fringe, and the side of the focus says which.
  void bright_field() {
    Weights weights = unstained();
    style_.optics = Style::Optics::kHalo;
    style_.halo_sigma = random_.spread(1, 3);
    style_.strength = random_.between(0.85, 0.99);
    style_.dividing_level = 2;
    style_.blur = random_.spread(0.6, 1.8);
    if (random_.chance(0.5)) {
      for (float& weight : weights) weight = -weight;
    }
    show_in_grey(weights);
  }

  const Setting& setting_;
  const float radius_;
  const float clutter_;
  SceneRandom& random_;
  SceneTable& table_;
  std::vector<Weights>& weights_;
  Style style_;
};

}  // namespace

UsualTraits usual_traits(Look look, bool is_flat) {
  constexpr UsualTraits kByLook[] = {
      {{kLeastUsualDiameter, 50}, {1.1, 2.2}, {0.04, 0.7}, {3, 100}, {0.003, 0.1}},
      {{12, 36}, {1.15, 2}, {0.1, 0.6}, {1.8, 5}, {0.005, 0.05}},
      {{22, 82}, {1.2, 4.5}, {0.12, 0.7}, {3, 30}, {0.004, 0.05}},
      {{12, 70}, {1.05, 5}, {0.08, 0.8}, {3, 30}, {0.005, 0.08}},
      {{14, 70}, {1.05, 2.2}, {0.5, 1}, {5, 50}, {0.005, 0.1}}};
  UsualTraits usual = kByLook[static_cast<size_t>(look)];
  if (is_flat) return usual;
  // Volumes have small patches, thick specimens and little light.
  usual.diameter = {std::max(usual.diameter.low, 14.0), usual.diameter.high * 0.7};
  usual.elongation.high = std::min(usual.elongation.high, 1.8);
  usual.cover.low = std::max(usual.cover.low, 0.12);
  if (look == Look::kFluorescence) {
    usual.diameter.high = 42;
    usual.cover.high = 0.5;
  }
  usual.contrast = {usual.contrast.low * 0.7, usual.contrast.high / 5};
  usual.noise = {0.04, 0.4};
  return usual;
}

Style sample_style(const Setting& setting, SceneRandom& random, Scene& scene) {
  return Stylist(setting, random, scene).sample();
}

}  // namespace starfeed
