#include "server/augment/optics.h"

#include <cmath>
#include <complex>
#include <numeric>

namespace starfeed {
namespace {

void normalise(std::vector<float>& weights) {
  const double sum = std::accumulate(weights.begin(), weights.end(), 0.0);
  for (float& weight : weights) weight = static_cast<float>(weight / sum);
}

// `octant` holds the weights from the centre outwards, as [y][x][z].
DenseKernel unfold(const Vec3& radius, const std::vector<double>& octant) {
  DenseKernel kernel{{2 * radius[kZ] + 1, 2 * radius[kY] + 1, 2 * radius[kX] + 1}, {}};
  const Vec3 stored{radius[kY] + 1, radius[kX] + 1, radius[kZ] + 1};
  for (int z = -radius[kZ]; z <= radius[kZ]; ++z) {
    for (int y = -radius[kY]; y <= radius[kY]; ++y) {
      for (int x = -radius[kX]; x <= radius[kX]; ++x) {
        const int64_t index = flat_index(stored, std::abs(y), std::abs(x), std::abs(z));
        kernel.weights.push_back(static_cast<float>(octant[index]));
      }
    }
  }
  normalise(kernel.weights);
  return kernel;
}

}  // namespace

int gaussian_radius(double sigma, double sigmas) {
  return static_cast<int>(std::floor(sigmas * sigma + 0.5));
}

std::vector<float> gaussian_taps(double sigma, double sigmas) {
  const int radius = gaussian_radius(sigma, sigmas);
  std::vector<float> taps;
  for (int x = -radius; x <= radius; ++x) {
    taps.push_back(x == 0 ? 1 : static_cast<float>(std::exp(-x * x / (2 * sigma * sigma))));
  }
  normalise(taps);
  return taps;
}

Vec3 disc_radius(double radius, const Vector& spacing) {
  return {0, static_cast<int>((radius + 0.5) / spacing[kY]),
          static_cast<int>((radius + 0.5) / spacing[kX])};
}

DenseKernel disc_kernel(double radius, const Vector& spacing) {
  const Vec3 reach = disc_radius(radius, spacing);
  std::vector<double> quadrant;
  for (int y = 0; y <= reach[kY]; ++y) {
    for (int x = 0; x <= reach[kX]; ++x) {
      const double distance = std::hypot(y * spacing[kY], x * spacing[kX]);
      quadrant.push_back(std::clamp(radius + 0.5 - distance, 0.0, 1.0));
    }
  }
  return unfold(reach, quadrant);
}

Vec3 Microscope::radius(const Vector& spacing) const {
  const double widths = confocal ? 2 : 4;  // Out of focus, a widefield image spreads much further.
  return {static_cast<int>(1.5 * axial / spacing[kZ]),
          static_cast<int>(widths * lateral / spacing[kY]),
          static_cast<int>(widths * lateral / spacing[kX])};
}

// The amplitude at the optical coordinates (u, v) is the integral of J0(v r) exp(i u r^2 / 2) r
// over the pupil's radius r, from 0 to 1. Simpson's rule takes it.
DenseKernel Microscope::psf(const Vector& spacing) const {
  constexpr int kIntervals = 48;
  const double v_per_length = (confocal ? 2.32057 : 3.23268) / lateral;
  const double u_per_length = axial == 0 ? 0 : (confocal ? 8.01525 : 11.13246) / axial;
  const Vec3 reach = radius(spacing);
  std::vector<std::complex<double>> phases;  // [z][node], with the nodes' weights.
  for (int z = 0; z <= reach[kZ]; ++z) {
    for (int node = 1; node <= kIntervals; ++node) {
      const double r = static_cast<double>(node) / kIntervals;
      const int weight = node == kIntervals ? 1 : node % 2 == 1 ? 4 : 2;
      phases.push_back(std::polar(weight * r, u_per_length * z * spacing[kZ] * r * r / 2));
    }
  }
  std::vector<double> octant;
  std::array<double, kIntervals> bessel{};
  for (int y = 0; y <= reach[kY]; ++y) {
    for (int x = 0; x <= reach[kX]; ++x) {
      const double v = v_per_length * std::hypot(y * spacing[kY], x * spacing[kX]);
      for (int node = 1; node <= kIntervals; ++node) bessel[node - 1] = j0(v * node / kIntervals);
      for (auto plane = phases.begin(); plane != phases.end(); plane += kIntervals) {
        const double intensity = std::norm(
            std::inner_product(bessel.begin(), bessel.end(), plane, std::complex<double>()));
        octant.push_back(confocal ? intensity * intensity : intensity);
      }
    }
  }
  return unfold(reach, octant);
}

ColourRows hue_saturation_matrix(double radians, double saturation) {
  const Matrix turn = rotation(unit({1, 1, 1}), radians);
  ColourRows rows{};
  for (int row = 0; row < 3; ++row) {
    for (int column = 0; column < 3; ++column) {
      rows[row][column] = static_cast<float>(saturation * turn[row][column] + (1 - saturation) / 3);
    }
  }
  return rows;
}

// From Ruifrok and Johnston 2001.
std::array<Vector, 2> stain_colours() {
  return {unit({0.65, 0.70, 0.29}), unit({0.07, 0.99, 0.11})};
}

Matrix stain_turn(int stain, double radians, double direction) {
  const Vector colour = stain_colours()[stain];
  return rotation(rotation(colour, direction) * unit({colour[1], -colour[0], 0}), radians);
}

ColourRows stain_matrix(const std::array<double, 2>& scale, const std::array<double, 2>& shift,
                        const std::array<Matrix, 2>& turns) {
  // What is orthogonal to both stays as it is.
  const std::array stains = stain_colours();
  const double overlap = dot(stains[0], stains[1]);
  ColourRows rows{{{1, 0, 0, 0}, {0, 1, 0, 0}, {0, 0, 1, 0}}};
  for (int stain = 0; stain < 2; ++stain) {
    const Vector turned = turns[stain] * stains[stain];
    for (int row = 0; row < 3; ++row) {
      const double change = scale[stain] * (turned[row] - stains[stain][row]);
      for (int column = 0; column < 3; ++column) {
        const double amount =
            (stains[stain][column] - overlap * stains[1 - stain][column]) / (1 - overlap * overlap);
        rows[row][column] +=
            static_cast<float>((scale[stain] - 1) * amount * stains[stain][row] + amount * change);
      }
      rows[row][3] += static_cast<float>(shift[stain] * turned[row]);
    }
  }
  return rows;
}

}  // namespace starfeed
