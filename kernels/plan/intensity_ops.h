// What intensity steps come down to, once their parameters are sampled. Each back end has a kernel
// for each. An op changes one channel, which it sees as an array of the patch's shape; filters
// mirror that array at its edge.
#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <variant>
#include <vector>

#include "kernels/base/shape.h"
#include "kernels/plan/smooth_field.h"

namespace starfeed {

// Every op takes and gives values within plus and minus this, so that no sum overflows.
inline constexpr float kLargestValue = 1e15F;

// An op's member of this type must be called `key`: the pipeline then samples it for each channel.
using NoiseKey = std::array<uint32_t, 2>;

// value * scale + shift
struct ScaleShift {
  float scale;
  float shift;
};

// value + sigma * N(0, 1). Pixel i takes word (i / 16) % 4 of Philox4x32-10 at counter
// (i / 64) * 16 + i % 16, whatever the vector width. Words 0 and 1, and 2 and 3, are the radius and
// angle of a Box-Muller pair.
struct GaussianNoise {
  float sigma;
  NoiseKey key;
};

// Poisson(value * photons) / photons. Negative values stay. Small means invert the distribution at
// a uniform number, laid out as above but with the key's second word inverted; the others use the
// expansion Q_N3 of Giles (2016) at the key's normal number.
struct ShotNoise {
  static constexpr float kSmallMean = 10;
  float photons;
  NoiseKey key;
};

// `high` where u >= 1 - share / 2, or else `low` where u >= 1 - share. u is (word >> 8) / 2^24,
// with GaussianNoise's words. The bounds count down from 1, as a device may flush a tiny one to 0.
struct ImpulseNoise {
  float share;
  float low;
  float high;
  NoiseKey key;
};

// sign(value) * |value| ^ exponent
struct Power {
  float exponent;
};

struct Clip {
  float low;
  float high;
};

struct Fill {
  Box box;  // Within the patch.
  float value;
};

// value * max(field, 0)
struct Gain {
  std::shared_ptr<const SmoothField> field;
};

// mean + factor * (value - mean). The padding of Border::kIgnore does not count in the mean.
struct Contrast {
  float factor;
};

// Sets the channel to channel `from`, scaled so that the least of its first kLowProbes probes
// becomes `low`, and the greatest of all becomes `high`. They lie near the percentiles 1 and 99.8.
struct Stretch {
  static constexpr int kLowProbes = 128;
  static constexpr int kProbes = 512;
  static constexpr float kLeastRange = 1e-3F;
  // Multiples of the golden ratio spread evenly, whatever the rows' length.
  static int64_t probe(uint32_t i, int64_t pixels) {
    const uint32_t fraction = (i + 1) * 0x9E3779B9U;
    return fraction * pixels >> 32;
  }
  int from;
  float low;
  float high;
};

// value + mix * (blurred - value)
struct Blur {
  std::array<std::vector<float>, 3> taps;  // Per axis: an odd number, about the pixel itself.
  float mix;
  Vec3 reach;  // The largest radius that the step can sample. A device's plans go by it.
};

struct DenseKernel {
  Vec3 shape;                  // Odd, with the centre in the middle.
  std::vector<float> weights;  // [z][y][x]

  Vec3 radius() const { return {shape[kZ] / 2, shape[kY] / 2, shape[kX] / 2}; }
};

// A bright pixel becomes the kernel.
struct Convolution {
  std::shared_ptr<const DenseKernel> kernel;
  Vec3 reach;  // As Blur's.
};

// Averages the patch into fewer, equal bins by area, and interpolates linearly between their
// centres.
struct Coarsen {
  Vec3 bins;
};

// Changes three channels: colour = matrix * (colour, 1). In optical density, the colour is
// -ln max(value, kDarkest), and what a value lacks to kDarkest is taken off the result.
struct ColourMatrix {
  static constexpr float kDarkest = 1.0F / 256;
  std::array<int, 3> channels;
  std::array<std::array<float, 4>, 3> matrix;
  bool in_density;
};

struct IntensityOp {
  using Kind = std::variant<ScaleShift, GaussianNoise, ShotNoise, ImpulseNoise, Power, Clip, Fill,
                            Gain, Contrast, Stretch, Blur, Convolution, Coarsen, ColourMatrix>;
  Kind kind;
  int channel = 0;
};

}  // namespace starfeed
