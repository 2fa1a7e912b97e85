#include "server/pipeline/plan_parts.h"

#include <cmath>
#include <set>

namespace starfeed {
namespace {

constexpr double kGreatestFactor = 20;

struct Cut {
  int axis = kX;
  int position = 0;
  bool holds_out_start = false;
  size_t classes_on_both_sides = 0;
};

// Between two objects' centres, or by area if there are no two.
Cut cut_along(const SourceImage& frame, int axis, bool holds_out_start, double share) {
  const int size = frame.mask.shape[axis];
  const double before = holds_out_start ? share : 1 - share;
  std::vector<std::pair<double, int32_t>> centres;
  for (int32_t code = 1; code <= frame.mask.object_count(); ++code) {
    const Box& box = frame.places[code].box;
    centres.emplace_back((box.lo[axis] + box.hi[axis]) / 2.0,
                         frame.classes.by_code.empty() ? 0 : frame.classes.by_code[code]);
  }
  double position = before * size;
  if (const int64_t count = std::ssize(centres); count > 1) {
    std::sort(centres.begin(), centres.end());
    const int64_t first_after =
        std::clamp<int64_t>(std::llround(before * static_cast<double>(count)), 1, count - 1);
    position = (centres[first_after - 1].first + centres[first_after].first) / 2;
  }
  Cut cut{axis, std::clamp(static_cast<int>(std::lround(position)), 1, size - 1), holds_out_start};
  std::array<std::set<int32_t>, 2> classes;
  for (const auto& [centre, own] : centres) classes[centre < cut.position ? 0 : 1].insert(own);
  for (const int32_t own : classes[0]) cut.classes_on_both_sides += classes[1].count(own);
  return cut;
}

// Across the longest axis, unless another that is nearly as long suits the classes better.
Cut choose_cut(const SourceImage& frame, double share) {
  const Vec3& shape = frame.mask.shape;
  Vec3 axes{kX, kY, kZ};
  std::stable_sort(axes.begin(), axes.end(), [&](int a, int b) { return shape[a] > shape[b]; });
  if (shape[axes[0]] < 2)
    throw DataError("{} has one pixel, so data.validation.region cannot cut it: remove it.",
                    frame.name);
  Cut best = cut_along(frame, axes[0], false, share);
  for (const int axis : axes) {
    if (shape[axis] < 2 || 2 * shape[axis] < shape[axes[0]]) break;
    for (const bool holds_out_start : {false, true}) {
      const Cut cut = cut_along(frame, axis, holds_out_start, share);
      if (cut.classes_on_both_sides > best.classes_on_both_sides) best = cut;
    }
  }
  return best;
}

}  // namespace

Vector resampling_factors(const DataConfig& config, int dimensions,
                          const std::optional<Extents>& median, const SourceImage& frame) {
  if (config.diameter && !median) {
    throw ConfigError(
        "data.diameter is set, but the training masks have no object to measure: remove the key.");
  }
  Vector factors{1, 1, 1};
  for (int axis = 3 - dimensions; axis < 3; ++axis) {
    if (config.diameter) factors[axis] = *config.diameter / diameter_of(*median);
    if (config.pixel_size && (*config.pixel_size)[axis] > 0) {
      if (frame.voxel_size[axis] <= 0) {
        throw DataError(
            "{} does not state its pixel size along {}, which data.pixel_size needs: save it with "
            "that, as ImageJ's TIFF or OME-TIFF, or use data.diameter instead.",
            frame.name, kAxisNames[axis]);
      }
      factors[axis] = frame.voxel_size[axis] / (*config.pixel_size)[axis];
    }
    if (std::max(factors[axis], 1 / factors[axis]) > kGreatestFactor ||
        factors[axis] * frame.mask.shape[axis] > Box::kFar) {
      throw ConfigError(
          "{} would resample {} by a factor of {:.3g}, but the limits are {:g} and {:g}: check the "
          "value and its unit ({}).",
          config.diameter ? "data.diameter" : "data.pixel_size", frame.name, factors[axis],
          1 / kGreatestFactor, kGreatestFactor, config.diameter ? "pixels" : "micrometres");
    }
  }
  return factors;
}

std::vector<ImagePart> plan_parts(const SourceImage& frame, const Vector& factors,
                                  double held_out_share) {
  std::vector<ImagePart> parts{{frame.frame, {{}, frame.mask.shape}, {}, false, frame.origin}};
  if (held_out_share > 0) {
    const Cut cut = choose_cut(frame, held_out_share);
    parts.push_back(parts[0]);
    parts[0].box.hi[cut.axis] = parts[1].box.lo[cut.axis] = cut.position;
    parts[cut.holds_out_start ? 0 : 1].is_held_out = true;
  }
  for (ImagePart& part : parts) {
    for (int axis = 0; axis < 3; ++axis) {
      part.shape[axis] =
          std::max(static_cast<int>(std::floor(part.box.shape()[axis] * factors[axis] + 0.5)), 1);
    }
  }
  return parts;
}

}  // namespace starfeed
