#include "server/dataset/plan_parts.h"

#include <cmath>
#include <set>

#include "server/common/disjoint_boxes.h"
#include "server/common/errors.h"

namespace starfeed {
namespace {

constexpr double kGreatestFactor = 20;

struct Cut {
  int axis = kX;
  int position = 0;
  bool holds_out_start = false;
  size_t classes_on_both_sides = 0;
  double widened_by = 0;  // As a share of the axis.
};

struct ClassedBox {
  Box box;
  int32_t class_number;
};

// Between two objects' centres, or by area if there are no two.
Cut cut_along(int size, std::span<const ClassedBox> objects, int axis, bool holds_out_start,
              double share) {
  const double before = holds_out_start ? share : 1 - share;
  std::vector<std::pair<double, int32_t>> centres;
  std::vector<int> extents{1};
  for (const auto& [box, class_number] : objects) {
    centres.emplace_back((box.lo[axis] + box.hi[axis]) / 2.0, class_number);
    extents.push_back(box.shape()[axis]);
  }
  double position = before * size;
  if (const int64_t count = std::ssize(centres); count > 1) {
    std::sort(centres.begin(), centres.end());
    const int64_t first_after =
        std::clamp<int64_t>(std::llround(before * static_cast<double>(count)), 1, count - 1);
    position = (centres[first_after - 1].first + centres[first_after].first) / 2;
  }
  // Objects that the edge cuts have their centres near it, which can leave a sliver of their tips.
  std::ranges::sort(extents);
  const auto wanted = static_cast<int>(std::lround(position));
  const bool is_sliver = std::min(wanted, size - wanted) < extents[extents.size() / 2];
  const int least = is_sliver ? std::min(extents[extents.size() * 3 / 4] * 3 / 2, size / 2) : 1;
  Cut cut{axis, std::clamp(wanted, least, size - least), holds_out_start};
  cut.widened_by = std::abs(cut.position - wanted) / static_cast<double>(size);
  std::array<std::set<int32_t>, 2> classes;
  for (const auto& [centre, number] : centres)
    classes[centre < cut.position ? 0 : 1].insert(number);
  for (const int32_t number : classes[0]) cut.classes_on_both_sides += classes[1].count(number);
  return cut;
}

Box box_of(const SourceImage& frame) { return Box::at(frame.origin, frame.mask.shape); }

// The boxes around frames that overlap, as time points do. A slide or a large mask has several.
std::vector<Box> places_of(std::span<const SourceImage> frames) {
  std::vector<Box> places;
  for (const SourceImage& frame : frames) add_joined(box_of(frame), places);
  return places;
}

bool shows(const SourceImage& frame, const Box& place) {
  return !box_of(frame).intersect(place).empty();
}

// Across the longest axis, unless another that is nearly as long suits the classes or the share
// better. All frames that show the place are cut alike. The position counts within the place.
Cut choose_cut(std::span<const SourceImage> frames, const Box& place, double share) {
  std::vector<ClassedBox> objects;
  for (const SourceImage& frame : frames) {
    if (!shows(frame, place)) continue;
    for (int32_t code = 1; code <= frame.mask.object_count(); ++code) {
      objects.push_back({frame.places[code].box.moved(frame.origin).relative_to(place.lo),
                         frame.classes.by_code.empty() ? 0 : frame.classes.by_code[code]});
    }
  }
  const Vec3 shape = place.shape();
  Vec3 axes{kX, kY, kZ};
  std::stable_sort(axes.begin(), axes.end(), [&](int a, int b) { return shape[a] > shape[b]; });
  if (shape[axes[0]] < 2)
    throw DataError("{} has one pixel, so data.validation.region cannot cut it: remove it.",
                    frames[0].name);
  // A tenth of an axis is not worth another cut.
  const auto merit = [](const Cut& cut) {
    return std::pair(cut.classes_on_both_sides, -std::floor(10 * cut.widened_by));
  };
  std::optional<Cut> best;
  for (const int axis : axes) {
    if (shape[axis] < 2 || 2 * shape[axis] < shape[axes[0]]) break;
    for (const bool holds_out_start : {false, true}) {
      const Cut cut = cut_along(shape[axis], objects, axis, holds_out_start, share);
      if (!best || merit(cut) > merit(*best)) best = cut;
    }
  }
  return best.value_or(Cut());
}

}  // namespace

Vector resampling_factors(const Resampling& config, int dimensions,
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

std::vector<ImagePart> plan_parts(std::span<const SourceImage> frames, const Vector& factors,
                                  double held_out_share) {
  std::vector<ImagePart> parts;
  const auto add = [&](const SourceImage& frame, const Box& in_file, bool is_held_out) {
    const Box box = in_file.intersect(box_of(frame)).relative_to(frame.origin);
    if (box.empty()) return;
    Vec3 shape = box.shape();
    for (int axis = 0; axis < 3; ++axis)
      shape[axis] = std::max(static_cast<int>(std::floor(shape[axis] * factors[axis] + 0.5)), 1);
    parts.push_back({frame.frame, box, shape, is_held_out, frame.origin});
  };
  if (held_out_share <= 0) {
    for (const SourceImage& frame : frames) add(frame, box_of(frame), false);
    return parts;
  }
  std::vector<std::pair<Box, Cut>> cuts;
  for (const Box& place : places_of(frames))
    cuts.emplace_back(place, choose_cut(frames, place, held_out_share));
  for (const SourceImage& frame : frames) {
    const auto& [place, cut] =
        *std::ranges::find_if(cuts, [&](const auto& each) { return shows(frame, each.first); });
    Box start = place;
    Box end = place;
    start.hi[cut.axis] = end.lo[cut.axis] = place.lo[cut.axis] + cut.position;
    add(frame, start, cut.holds_out_start);
    add(frame, end, !cut.holds_out_start);
  }
  return parts;
}

}  // namespace starfeed
