#include "kernels/targets/stardist/decoder/star_shape.h"

#include <cmath>
#include <numeric>

namespace starfeed::stardist {
namespace {

// Rows are moved by this, so that none passes through a vertex or along an edge.
constexpr double kAsideZ = 0.7182818e-6;
constexpr double kAsideY = 1.1415927e-6;

struct Crossing {
  int z;
  int y;
  float x;
};

int rounded_up(double value) {
  const int whole = static_cast<int>(value);
  return whole + (whole < value ? 1 : 0);
}

// The pixels between two corners.
Box pixels_between(Float4 lo, Float4 hi) {
  return {{rounded_up(lo[kZ] - kAsideZ), rounded_up(lo[kY] - kAsideY), rounded_up(lo[kX])},
          {rounded_up(hi[kZ] - kAsideZ), rounded_up(hi[kY] - kAsideY), rounded_up(hi[kX]) + 1}};
}

void cross_edge(Float4 a, Float4 b, std::vector<Crossing>& found) {
  const Box rows = pixels_between(lowest(a, b), highest(a, b));
  for (int y = rows.lo[kY]; y < rows.hi[kY]; ++y) {
    const double share = (y + kAsideY - a[kY]) / (double{b[kY]} - a[kY]);
    found.push_back({0, y, static_cast<float>(a[kX] + share * (b[kX] - a[kX]))});
  }
}

void cross_triangle(Float4 a, Float4 b, Float4 c, std::vector<Crossing>& found) {
  const Box rows = pixels_between(lowest(a, lowest(b, c)), highest(a, highest(b, c)));
  for (int z = rows.lo[kZ]; z < rows.hi[kZ]; ++z) {
    for (int y = rows.lo[kY]; y < rows.hi[kY]; ++y) {
      // Both triangles of an edge get the same product, so exactly one of them has the row.
      const auto side = [z = z + kAsideZ, y = y + kAsideY](Float4 from, Float4 to) {
        return (from[kZ] - z) * (to[kY] - y) - (from[kY] - y) * (to[kZ] - z);
      };
      const double u = side(b, c);
      const double v = side(c, a);
      const double w = side(a, b);
      if (std::min({u, v, w}) > 0 || std::max({u, v, w}) < 0)
        found.push_back(
            {z, y, static_cast<float>((u * a[kX] + v * b[kX] + w * c[kX]) / (u + v + w))});
    }
  }
}

}  // namespace

StarShape::StarShape(int dimensions, const Vec3& centre, std::span<const Float4> vertices,
                     std::span<const Face> faces)
    : centre_(centre) {
  Float4 lo{};
  Float4 hi{dimensions == 2 ? 1.0F : 0.0F, 0, 0, 0};
  for (const Float4 vertex : vertices) {
    lo = lowest(lo, vertex);
    hi = highest(hi, vertex);
  }
  rows_ = pixels_between(lo, hi);
  depth_ = rows_.shape()[kZ];
  height_ = rows_.shape()[kY];
  // Truncation rounds what is positive.
  before_rows_ = 1.5F - as_floats(rows_.lo);

  std::vector<Crossing> found;
  found.reserve(size_t{2} * depth_ * height_);
  for (const auto& [a, b, c] : faces) {
    if (dimensions == 2) {
      cross_edge(vertices[a], vertices[b], found);
    } else {
      cross_triangle(vertices[a], vertices[b], vertices[c], found);
    }
  }

  const auto row_of = [&](const Crossing& each) {
    return size_t{height_} * (each.z - rows_.lo[kZ]) + (each.y - rows_.lo[kY]);
  };
  starts_.resize(size_t{depth_} * height_ + 1);
  for (const Crossing& each : found) ++starts_[row_of(each)];
  std::partial_sum(starts_.begin(), starts_.end(), starts_.begin());
  crossings_.resize(found.size());
  for (const Crossing& each : found) crossings_[--starts_[row_of(each)]] = each.x;
  for (size_t row = 0; row + 1 < starts_.size(); ++row) {
    std::sort(crossings_.begin() + starts_[row], crossings_.begin() + starts_[row + 1]);
    const std::span<const float> xs = crossings(row);
    for (size_t i = 1; i < xs.size(); i += 2) volume_ += xs[i] - xs[i - 1];
  }
}

float StarShape::overlap(const StarShape& other) const {
  const Box both = box().intersect(other.box());
  const auto shift = static_cast<float>(other.centre_[kX] - centre_[kX]);
  float sum = 0;
  for (int z = both.lo[kZ]; z < both.hi[kZ]; ++z) {
    for (int y = both.lo[kY]; y < both.hi[kY]; ++y) {
      const std::span<const float> ours = crossings(z, y);
      const std::span<const float> theirs = other.crossings(z, y);
      for (size_t i = 1; i < ours.size(); i += 2) {
        for (size_t k = 1; k < theirs.size(); k += 2) {
          sum += std::max(0.0F, std::min(ours[i], theirs[k] + shift) -
                                    std::max(ours[i - 1], theirs[k - 1] + shift));
        }
      }
    }
  }
  return sum;
}

int64_t StarShape::paint(int32_t label, const Vec3& shape, int32_t* labels) const {
  const Box shown = box().intersect({{}, shape});
  int64_t painted = 0;
  for (int z = shown.lo[kZ]; z < shown.hi[kZ]; ++z) {
    for (int y = shown.lo[kY]; y < shown.hi[kY]; ++y) {
      const std::span<const float> xs = crossings(z, y);
      int32_t* row = labels + flat_index(shape, z, y, 0);
      for (size_t i = 1; i < xs.size(); i += 2) {
        const int end = std::min(centre_[kX] + rounded_up(xs[i]), shape[kX]);
        for (int x = std::max(centre_[kX] + rounded_up(xs[i - 1]), 0); x < end; ++x) {
          painted += row[x] == 0 ? 1 : 0;
          row[x] = row[x] == 0 ? label : row[x];
        }
      }
    }
  }
  return painted;
}

}  // namespace starfeed::stardist
