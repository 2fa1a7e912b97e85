#include "server/synthetic/population.h"

#include <numbers>

#include "server/synthetic/occupancy.h"

namespace starfeed {
namespace {

Vector moved(const Vector& from, const Vector& direction, double way) {
  return {from[0] + way * direction[0], from[1] + way * direction[1], from[2] + way * direction[2]};
}

class Population {
 public:
  Population(const Setting& setting, const Style& style, SceneRandom& random, Scene& scene)
      : setting_(setting),
        style_(style),
        random_(random),
        scene_(scene),
        dimensions_(setting.recipe.dimensions),
        spacing_(setting.recipe.spacing()) {
    // Cells reach into the patch from beyond its edge too.
    for (int axis = 3 - dimensions_; axis < 3; ++axis) {
      low_[axis] = -setting.radius;
      high_[axis] = (setting.recipe.patch[axis] - 1) * spacing_[axis] + setting.radius;
      capacity_ *= (high_[axis] - low_[axis]) / setting.radius;
    }
    capacity_ /= std::numbers::pi * (random.is_flat() ? 1 : 4.0 / 3);
  }

  int32_t labels() const { return labels_; }

  // Each cell lies anywhere, beside an earlier one, or beside the latest in a row.
  void add_cells() {
    if (setting_.cover == 0) return;
    const Family family = sample_family();
    const float clustering = random_.sometimes(random_.is_flat() ? 0.85 : 0.4, 0.1, 0.9);
    const float in_rows = random_.sometimes(0.15, 0.6, 0.95);
    const float disorder = random_.chance(0.25) ? random_.between(0.1, 0.5) : 10;
    const Vector grain = random_.direction();
    // Random places cannot be packed more densely. Beyond that, cells press on each other.
    const double densest = random_.is_flat() ? 0.42 : 0.27;
    const double firmness = std::min<double>(random_.between(0.75, random_.is_flat() ? 1.1 : 1.3),
                                             std::pow(densest / setting_.cover, 1.0 / dimensions_));
    const float swelling = 1 + std::pow(std::max(setting_.cover - 0.4F, 0.0F), 2.0F) * 1.3F;
    const double step =
        std::max(1.0, setting_.radius / std::min(2.5 * std::sqrt(setting_.elongation), 6.0));
    Occupancy occupancy(low_, high_, step);

    std::vector<Ball> placed;
    Vector row = grain;
    double left = setting_.cover * capacity_;  // In typical cells.
    for (auto tries = static_cast<int64_t>(6 * left) + 12;
         tries > 0 && (left > 0.5 || placed.empty()); --tries) {
      const bool continues_row = !placed.empty() && random_.chance(in_rows);
      const bool has_neighbour = continues_row || (!placed.empty() && random_.chance(clustering));
      const Vector away = continues_row ? random_.direction_near(row, 0.2) : random_.direction();
      const Ball from = continues_row   ? placed.back()
                        : has_neighbour ? placed[random_.below(placed.size())]
                                        : Ball{anywhere(placed.empty() ? setting_.radius : 0), 0};
      if (!has_neighbour && !occupancy.is_free(from.centre, std::array{Ball{}})) continue;

      const Vector direction = continues_row && family == Family::kRod ? away
                               : continues_row
                                   ? random_.direction_near(random_.axes_along(away)[1], 0.2)
                                   : random_.direction_near(grain, disorder);
      Cell cell = sample_cell(family, direction);
      std::vector<Ball> balls = cell.shape.balls();
      if (cell.twin != Vector{}) balls.push_back({cell.twin, cell.shape.radii[0]});
      for (Ball& ball : balls) ball.radius *= firmness;
      // It slides away from its neighbour until it is free.
      const double nearest = has_neighbour ? firmness * (from.radius + cell.shape.radii[1]) : 0;
      const double farthest =
          has_neighbour ? nearest + 2 * (cell.shape.radii[0] - cell.shape.radii[1]) + 3 * step : 0;
      double way = nearest;
      while (way <= farthest && !occupancy.is_free(moved(from.centre, away, way), balls))
        way += step;
      const Vector centre = moved(from.centre, away, way);
      if (way > farthest || !is_within(centre)) continue;

      occupancy.take(centre, balls);
      placed.push_back({centre, cell.shape.radii[1]});
      row = away;
      left -= cell.size;
      cell.shape.scale(swelling);
      add(cell.shape, centre, cell.look, scene_.table.reach);
      if (cell.twin != Vector{})
        add(cell.shape, moved(centre, cell.twin, 1), cell.look, scene_.table.reach);
    }
  }

  void add_other_things() {
    const auto add_thing = [&](const Shape& shape, int layer, float edge_width) {
      SceneObject look{};
      look.layer = layer;
      look.level = random_.between(0.3, 1);
      if (layer == kGhostLayer && random_.chance(style_.vacuoles)) look.level *= -1.5F;
      look.sharpness = 1 / edge_width;
      add(shape, anywhere(0), look, edge_width / 2);
    };
    const auto count_of = [&](double share) {
      return static_cast<int>(share * capacity_ + random_.between(0, 1));
    };
    const auto blob = [&](Family family, double radius) {
      const float elongation = random_.spread(1, 2.5);
      const Vector direction = random_.direction();
      return sample_shape(family, radius, elongation, direction, random_);
    };
    for (int left = count_of(style_.ghosts); left > 0; --left) {
      const Shape shape = blob(Family::kRound, setting_.radius * random_.between(0.4, 1.3));
      add_thing(shape, kGhostLayer,
                setting_.radius * style_.ghost_blur * random_.between(0.7, 1.3));
    }
    // Small cells leave no size for debris, which would cost more than they do.
    const float debris = style_.debris * std::min(setting_.radius / 20, 1.0F);
    for (int left = count_of(debris); left > 0; --left) {
      const Family family = random_.chance(0.5) ? Family::kLobed : Family::kRound;
      add_thing(blob(family, style_.debris_radius * random_.spread(0.35, 1)), kDebrisLayer, 1.5);
    }
    for (int left = style_.scratches; left > 0; --left) {
      const float length = setting_.radius * random_.spread(2, 12);
      const float radius = random_.between(0.5, 1 + setting_.radius / 30);
      add_thing(sample_fibre(length, radius, random_), kDebrisLayer, 2);
    }
  }

 private:
  struct Cell {
    Shape shape;
    SceneObject look;
    double size;    // In typical cells.
    Vector twin{};  // Where its sister lies, if it has just divided.
  };

  Family sample_family() {
    const float elongation = setting_.elongation;
    const bool spreads = style_.has_whole_cells && setting_.radius > 9 && setting_.cover < 0.75;
    if (spreads && elongation > 1.15 &&
        random_.chance(setting_.look == Look::kPhaseContrast ? 0.85 : 0.4))
      return Family::kBranched;
    if (elongation > 2.2)
      return random_.chance(style_.has_whole_cells ? 0.6 : 0.2) ? Family::kRod : Family::kLong;
    return elongation > 1.1 && random_.chance(0.2) ? Family::kLobed : Family::kRound;
  }

  Cell sample_cell(Family family, const Vector& direction) {
    float size = random_.factor(style_.size_spread);
    double elongation =
        std::min(1 + (setting_.elongation - 1.0) * random_.factor(0.55F), kElongations.high);
    SceneObject look{};
    look.label = 1;
    look.level = random_.factor(style_.level_spread) * std::pow(size, -style_.level_by_size);
    look.rim = style_.rim * random_.factor(style_.rim_spread);
    look.grain = style_.grain * random_.factor(0.3F);
    look.sharpness = 1 / std::min(style_.edge_width * random_.factor(style_.edge_spread),
                                  2 * scene_.table.reach);
    if (setting_.look != Look::kHistology) look.rim *= look.level;
    if (family == Family::kLobed && random_.chance(0.5)) family = Family::kRound;
    if (family == Family::kBranched && random_.chance(0.15)) family = Family::kLobed;
    const bool divides = family != Family::kRod && random_.chance(style_.dividing);
    if (divides) {
      family = Family::kRound;
      size *= random_.between(0.45, 0.75);
      if (style_.has_whole_cells) elongation = 1 + (elongation - 1) / 20;
      look.level = style_.dividing_level * random_.factor(0.2F);
      look.rim = style_.dividing_rim;
    }
    Cell cell{sample_shape(family, setting_.radius * size, elongation, direction, random_), look,
              std::pow(size, dimensions_)};
    if (divides && random_.chance(0.5)) {
      cell.twin = moved({}, cell.shape.axes[1], cell.shape.radii[1] * random_.between(1.6, 2.8));
      cell.size *= 2;
    }
    return cell;
  }

  Vector anywhere(double margin) {
    Vector place{};
    for (int axis = 3 - dimensions_; axis < 3; ++axis)
      place[axis] = random_.uniform(low_[axis] + margin, high_[axis] - margin);
    return place;
  }

  bool is_within(const Vector& place) const {
    for (int axis = 3 - dimensions_; axis < 3; ++axis) {
      if (place[axis] < low_[axis] || place[axis] > high_[axis]) return false;
    }
    return true;
  }

  // `object` has its look, and any label if it is a cell. It shows as far as `reach` outside.
  void add(const Shape& shape, const Vector& centre, SceneObject object, double reach) {
    const Vector extents = shape.extents();
    for (int axis = 0; axis < 3; ++axis) {
      const double half = extents[axis] + reach + scene_.table.warp;
      const auto pixel = [&](double place) {
        return static_cast<int>(
            std::clamp<double>(std::ceil(place / spacing_[axis]), 0, setting_.recipe.patch[axis]));
      };
      object.lo[axis] = pixel(centre[axis] - half);
      object.hi[axis] = pixel(centre[axis] + half);
      if (object.lo[axis] == object.hi[axis]) return;
      std::ranges::copy(shape.axes[axis], object.axes[axis]);
      object.inverse_radii[axis] = static_cast<float>(1 / shape.radii[axis]);
    }
    std::ranges::copy(centre, object.centre);
    object.least_radius = static_cast<float>(std::ranges::min(shape.radii));
    object.bend = shape.bend;
    object.taper = shape.taper;
    object.webbing = shape.webbing;
    object.inverse_webbing = shape.webbing > 0 ? 1 / shape.webbing : 0;
    object.first_arm = static_cast<int>(scene_.arms.size());
    object.arm_count = static_cast<int>(shape.arms.size());
    if (object.label != 0) object.label = ++labels_;
    scene_.arms.insert(scene_.arms.end(), shape.arms.begin(), shape.arms.end());
    scene_.objects.push_back(object);
  }

  const Setting& setting_;
  const Style& style_;
  SceneRandom& random_;
  Scene& scene_;
  const int dimensions_;
  const Vector spacing_;
  Vector low_{};  // The space for the centres.
  Vector high_{};
  double capacity_ = 1;  // That space's size, in typical cells.
  int32_t labels_ = 0;
};

}  // namespace

int32_t populate(const Setting& setting, const Style& style, SceneRandom& random, Scene& scene) {
  Population population(setting, style, random, scene);
  population.add_cells();
  population.add_other_things();
  return population.labels();
}

}  // namespace starfeed
