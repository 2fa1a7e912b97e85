// The filters and colour matrices that steps stand for. Every filter's weights add up to 1.
#pragma once

#include "kernels/plan/geometry.h"
#include "kernels/plan/intensity_ops.h"

namespace starfeed {

// They reach so many sigmas, by default as SciPy's do.
int gaussian_radius(double sigma, double sigmas = 4);
std::vector<float> gaussian_taps(double sigma, double sigmas = 4);

// A flat disc in the YX plane, whose edge fades over one pixel. Lengths here and below are in the
// units of `spacing`, a pixel's size.
Vec3 disc_radius(double radius, const Vector& spacing);
DenseKernel disc_kernel(double radius, const Vector& spacing);

// The scalar, paraxial point-spread function of a round pupil (Born and Wolf, section 8.8), and for
// an ideal confocal microscope its square. The widths are at half of the maximum.
struct Microscope {
  bool confocal;
  double lateral;
  double axial;  // 0 gives the focal plane alone.

  Vec3 radius(const Vector& spacing) const;
  DenseKernel psf(const Vector& spacing) const;
};

using ColourRows = std::array<std::array<float, 4>, 3>;

// Turns RGB about the grey axis, from red towards green, and scales the distance from that axis.
ColourRows hue_saturation_matrix(double radians, double saturation);

// The optical densities of haematoxylin and of eosin in red, green and blue, as unit vectors.
std::array<Vector, 2> stain_colours();

// In optical density: amount * scale + shift, for haematoxylin and for eosin (Tellez et al. 2018).
// Each stain's colour is then turned by its matrix.
ColourRows stain_matrix(const std::array<double, 2>& scale, const std::array<double, 2>& shift,
                        const std::array<Matrix, 2>& turns = {kIdentity, kIdentity});

// Turns a stain's colour by the first angle, in the direction that the second gives.
Matrix stain_turn(int stain, double radians, double direction);

}  // namespace starfeed
