// Nearly every candidate is another guess at an object that has been kept already. A point in each
// of its cones shows that, so only the few others are turned into rows and compared exactly.
#include "kernels/targets/stardist/decoder/suppression.h"

#include <cmath>
#include <numbers>

#include "kernels/base/in_parallel.h"

namespace starfeed::stardist {
namespace {

constexpr float kLeastDistance = 1e-3F;
// An overlap is sure if the points put it so many standard errors above the threshold. That is the
// error of independent points, and these are spread evenly, which makes theirs far smaller.
constexpr float kSureBy = 3;

// The part of a shape between its centre and one face.
struct Cone {
  Face rays;
  float volume;  // At distances of 1.
  float depth;   // Times the sum of its vertices, this is its point.
};

class Suppression {
 public:
  Suppression(const Candidates& candidates, float threshold)
      : in_(candidates), threshold_(threshold) {
    for (const auto& [z, y, x] : in_.rays) rays_.push_back(Float4{z, y, x, 0});
    for (const Face& face : in_.faces) cones_.push_back(cone_of(face, cones_.size()));
    // The grid's cells are about as large as an object.
    std::vector<Float4> vertices(rays_.size());
    const size_t samples = std::min<size_t>(in_.centres.size(), 64);
    Float4 reach{};
    for (size_t i = 0; i < samples; ++i) {
      find_vertices(static_cast<int>(i * in_.centres.size() / samples), vertices);
      Float4 farthest{};
      for (const Float4 vertex : vertices) farthest = highest(farthest, highest(vertex, -vertex));
      reach += farthest / static_cast<float>(samples);
    }
    for (int axis = 0; axis < 3; ++axis) cell_[axis] = std::max(8, static_cast<int>(reach[axis]));
    grid_shape_ = ceil_div(in_.shape, cell_);
    grid_.resize(volume(grid_shape_));
  }

  // The fourth float of each is its distance.
  void find_vertices(int candidate, std::span<Float4> vertices) const {
    const float* distances = in_.distances + candidate * rays_.size();
    const auto most = static_cast<float>(int64_t{in_.shape[kZ]} + in_.shape[kY] + in_.shape[kX]);
    for (size_t i = 0; i < rays_.size(); ++i)
      vertices[i] =
          (rays_[i] + Float4{0, 0, 0, 1}) * std::clamp(distances[i], kLeastDistance, most);
  }

  // By one of the kept shapes from `first` on.
  bool is_surely_suppressed(int candidate, std::span<const Float4> vertices, int first) const {
    const Vec3& centre = in_.centres[candidate];
    const int64_t cell = flat_index(grid_shape_, centre[kZ] / cell_[kZ], centre[kY] / cell_[kY],
                                    centre[kX] / cell_[kX]);
    return std::ranges::any_of(grid_[cell], [&](int number) {
      if (number < first) return false;
      const StarShape& kept = kept_[number];
      const Vec3& origin = kept.centre();
      const Float4 offset = as_floats(
          Vec3{centre[kZ] - origin[kZ], centre[kY] - origin[kY], centre[kX] - origin[kX]});
      return kept.holds(offset) && surely_overlaps(kept, offset, vertices);
    });
  }

  // Unless it is suppressed.
  bool keep(int candidate, std::vector<Float4> vertices) {
    // StarDist compares polygons by the pixels that their vertices lie in.
    if (in_.dimensions == 2) {
      for (Float4& vertex : vertices) {
        const Float4 at = vertex + 1e-4F;
        vertex = Float4{0, std::floor(at[kY]) + 0.5F, std::floor(at[kX]) + 0.5F, 0};
      }
    }
    StarShape shape(in_.dimensions, in_.centres[candidate], vertices, in_.faces);
    const Box box = shape.box();
    Box cells;
    for (int axis = 0; axis < 3; ++axis) {
      cells.lo[axis] = std::clamp(box.lo[axis] / cell_[axis], 0, grid_shape_[axis] - 1);
      cells.hi[axis] = std::clamp(box.hi[axis] / cell_[axis] + 1, 1, grid_shape_[axis]);
    }
    const auto list_at = [&](const Vec3& at) -> std::vector<int>& {
      return grid_[flat_index(grid_shape_, at[kZ], at[kY], at[kX])];
    };
    near_.clear();
    for_each_pixel(cells, [&](const Vec3& at) {
      near_.insert(near_.end(), list_at(at).begin(), list_at(at).end());
    });
    std::ranges::sort(near_);
    near_.erase(std::ranges::unique(near_).begin(), near_.end());
    for (const int number : near_) {
      const StarShape& other = kept_[number];
      if (!box.intersect(other.box()).empty() &&
          shape.overlap(other) > threshold_ * std::min(shape.volume(), other.volume()))
        return false;
    }
    for_each_pixel(cells, [&](const Vec3& at) { list_at(at).push_back(kept_count()); });
    kept_.push_back(std::move(shape));
    return true;
  }

  int kept_count() const { return static_cast<int>(kept_.size()); }

 private:
  Cone cone_of(const Face& face, size_t number) const {
    const Float4 a = rays_[face[0]];
    const Float4 b = rays_[face[1]];
    const Float4 c = in_.dimensions == 2 ? Float4{1, 0, 0, 0} : rays_[face[2]];
    const float determinant = c[kZ] * (a[kY] * b[kX] - a[kX] * b[kY]) +
                              c[kY] * (a[kX] * b[kZ] - a[kZ] * b[kX]) +
                              c[kX] * (a[kZ] * b[kY] - a[kY] * b[kZ]);
    // Steps of the golden ratio spread the points over equal shares of the volume.
    const double share = std::fmod((static_cast<double>(number) + 0.5) * std::numbers::phi, 1);
    return {face, std::abs(determinant) / (in_.dimensions == 2 ? 2.0F : 6.0F),
            static_cast<float>(std::pow(share, 1.0 / in_.dimensions) / in_.dimensions)};
  }

  bool surely_overlaps(const StarShape& kept, Float4 offset,
                       std::span<const Float4> vertices) const {
    float whole = 0;
    float inside = 0;
    float squares = 0;
    for (const Cone& cone : cones_) {
      const Float4 a = vertices[cone.rays[0]];
      const Float4 b = vertices[cone.rays[1]];
      const Float4 c = in_.dimensions == 2 ? Float4{0, 0, 0, 1} : vertices[cone.rays[2]];
      const float part = cone.volume * (a * b * c)[3];
      whole += part;
      squares += part * part;
      inside += part * static_cast<float>(kept.holds(offset + (a + b + c) * cone.depth));
    }
    return inside - kSureBy * std::sqrt(squares) / 2 > threshold_ * std::min(whole, kept.volume());
  }

  const Candidates& in_;
  const float threshold_;
  std::vector<Float4> rays_;
  std::vector<Cone> cones_;
  std::vector<StarShape> kept_;
  Vec3 cell_{};
  Vec3 grid_shape_{};
  std::vector<std::vector<int>> grid_;  // The kept shapes whose boxes reach into each cell.
  std::vector<int> near_;
};

}  // namespace

void decode(const Candidates& candidates, float threshold, int threads, int32_t* labels,
            int64_t* areas) {
  constexpr int kBlock = 8192;
  Suppression suppression(candidates, threshold);
  const int count = static_cast<int>(candidates.centres.size());
  std::vector<uint8_t> is_open(count);
  std::vector<Float4> vertices(candidates.rays.size());
  int32_t label = 1;
  for (int begin = 0, end = 0; begin < count; begin = end) {
    // The threads rule out what earlier blocks suppress. The rest depends on the order.
    end = begin + std::min({count - begin, kBlock, std::max(begin, kBlock / 8)});
    const int earlier = suppression.kept_count();
    in_parallel(begin, end, 128, threads, [&](int first, int last) {
      std::vector<Float4> own(vertices.size());
      for (int i = first; i < last; ++i) {
        suppression.find_vertices(i, own);
        is_open[i] = suppression.is_surely_suppressed(i, own, 0) ? 0 : 1;
      }
    });
    for (int i = begin; i < end; ++i) {
      if (is_open[i] == 0) continue;
      suppression.find_vertices(i, vertices);
      if (suppression.is_surely_suppressed(i, vertices, earlier) || !suppression.keep(i, vertices))
        continue;
      areas[i] = StarShape(candidates.dimensions, candidates.centres[i], vertices, candidates.faces)
                     .paint(label, candidates.shape, labels);
      if (areas[i] > 0) ++label;
    }
  }
}

}  // namespace starfeed::stardist
