// What is chosen once for a generated sample, before its objects.
#pragma once

#include "server/config/recipe.h"

namespace starfeed {

// The values from the recipe's ranges.
struct Setting {
  const Recipe& recipe;
  Look look;
  float radius;
  float elongation;
  float cover;
  float contrast;
  float noise;

  int channels() const { return recipe.facts.channels.value_or(1); }
};

// What the look adds, beyond the scene's own tables.
struct Style {
  // The cells.
  bool has_whole_cells = false;  // Or else nuclei, which have no arms.
  float size_spread = 0;         // The standard deviation of a logarithm, as the next one is.
  float level_spread = 0;
  float level_by_size = 0;  // An exponent: a small cell is denser.
  float rim = 1;
  float rim_spread = 0;
  float grain = 0;
  float edge_width = 1;
  float edge_spread = 0;
  float dividing = 0;  // A share of the cells, which are smaller, and have these two.
  float dividing_level = 1;
  float dividing_rim = 0;

  // The things without a label, for each cell that would fit into the patch.
  float ghosts = 0;
  float ghost_blur = 1.2F;  // In radii.
  float vacuoles = 0;       // The share of the ghosts that take away from the background.
  float debris = 0;
  float debris_radius = 0;  // At the most.
  int scratches = 0;

  // The microscope.
  enum class Optics { kPlain, kHalo, kRelief };
  Optics optics = Optics::kPlain;
  float halo_sigma = 0;
  float strength = 0;  // Of the halo or the relief.
  float blur = 0;
  float gamma = 1;
  float saturation = 0;  // If not 0, the camera cuts off what is above this share of the range.
  bool counts_photons = false;
  float blank_level = 0;  // Of a place without cells, from 0 for black to 1 for white.
  bool is_grey = false;   // All channels show one picture.
};

}  // namespace starfeed
