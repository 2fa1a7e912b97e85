#include "kernels/targets/cellpose/cellpose_target.h"

#include <cmath>
#include <map>

#include "kernels/base/object_pool.h"
#include "kernels/targets/cellpose/diffusion.h"

namespace starfeed::cellpose {
namespace {

// Cellpose rounds the mean in 2D, and only there. It counts within the box, which decides ties.
Vec3 centre_of(const PatchObjects& objects, const Component& object, int dimensions) {
  const Vec3& corner = object.box.lo;
  const int first = dimensions == 3 ? 1 : 0;
  std::array<int64_t, 3> sums{};
  double pixels = 0;
  objects.for_each_pixel_of(object, [&](const Vec3& at, size_t /*rank*/) {
    for (int axis = 0; axis < 3; ++axis) sums[axis] += at[axis] - corner[axis] + first;
    pixels += 1;
  });
  std::array<double, 3> mean{};
  for (int axis = 0; axis < 3; ++axis) {
    mean[axis] = static_cast<double>(sums[axis]) / pixels;
    if (dimensions == 2) mean[axis] = std::nearbyint(mean[axis]);
  }
  Vec3 nearest{};
  double least = HUGE_VAL;
  objects.for_each_pixel_of(object, [&](const Vec3& at, size_t /*rank*/) {
    const auto square = [&](int axis) {
      const double offset = at[axis] - corner[axis] + first - mean[axis];
      return offset * offset;
    };
    if (const double total = square(kZ) + square(kX) + square(kY); total < least)
      std::tie(least, nearest) = std::pair(total, at);
  });
  return nearest;
}

bool holds(const PatchObjects& objects, const Component& piece, const Vec3& pixel) {
  return std::ranges::any_of(piece.runs, [&](uint32_t i) {
    const Run& run = objects.runs[i];
    return run.z == pixel[kZ] && run.y == pixel[kY] && run.begin <= pixel[kX] &&
           pixel[kX] < run.end;
  });
}

class CpuKernel {
 public:
  CpuKernel(int dimensions, ThreadPool& pool) : dimensions_(dimensions), pool_(pool) {}

  void operator()(const LabelPatch& patch, PatchObjects& objects, std::span<float> flows) const {
    const std::span<const Component> whole = objects.whole();
    int steps = 0;
    std::map<int32_t, Vec3> centres;
    for (const Component& object : whole) {
      centres[object.label] = centre_of(objects, object, dimensions_);
      steps = std::max(steps, steps_for(object.box.shape(), dimensions_));
    }

    const auto heat = heats_.acquire();  // By pixel, and written only on objects.
    heat->resize(patch.labels.size());
    const std::span<const Component> pieces = objects.pieces();
    pool_.parallel_for(std::ssize(pieces), 1, [&](int64_t i, int64_t /*end*/) {
      const Component& piece = pieces[i];
      const Vec3& centre = centres.at(piece.label);
      // Heat never reaches an object's other pieces.
      const bool is_heated = holds(objects, piece, centre);
      const auto diffusion = diffusions_.acquire();
      if (is_heated) diffusion->run(objects.runs, piece, centre, dimensions_, steps);
      objects.for_each_pixel_of(piece, [&](const Vec3& at, size_t /*rank*/) {
        (*heat)[flat_index(objects.shape, at[kZ], at[kY], at[kX])] =
            is_heated ? diffusion->heat_at(at) : 0;
      });
    });
    pool_.parallel_for(std::ssize(pieces), 8, [&](int64_t begin, int64_t end) {
      for (const Component& piece : pieces.subspan(begin, end - begin)) {
        objects.for_each_pixel_of(piece, [&](const Vec3& at, size_t rank) {
          write_flow(patch.labels, *heat, objects.shape, at, &flows[rank * dimensions_]);
        });
      }
    });
  }

 private:
  // As in Cellpose, a neighbour's heat counts even if it is another object's.
  void write_flow(std::span<const int32_t> labels, std::span<const double> heat, const Vec3& shape,
                  const Vec3& at, float* flow) const {
    const int64_t pixel = flat_index(shape, at[kZ], at[kY], at[kX]);
    const std::array<int64_t, 3> strides{int64_t{shape[kY]} * shape[kX], shape[kX], 1};
    const auto heat_at = [&](bool is_inside, int64_t i) {
      return is_inside && labels[i] > 0 ? heat[i] : 0;
    };
    std::array<double, 3> slope{};
    double square = 0;
    for (int axis = 3 - dimensions_; axis < 3; ++axis) {
      slope[axis] = heat_at(at[axis] + 1 < shape[axis], pixel + strides[axis]) -
                    heat_at(at[axis] > 0, pixel - strides[axis]);
      square += slope[axis] * slope[axis];
    }
    const double scale = 1 / (1e-60 + std::sqrt(square));
    for (int axis = 3 - dimensions_; axis < 3; ++axis)
      *flow++ = static_cast<float>(slope[axis] * scale);
  }

  int dimensions_;
  ThreadPool& pool_;
  ObjectPool<Buffer<double>> heats_;
  ObjectPool<Diffusion> diffusions_;
};

}  // namespace

Target::Memory CellposeTarget::memory() const {
  // The heat, and the three arrays of an object that fills the patch.
  const auto pixels = static_cast<double>(volume(arrays()[0].shape));
  return {.per_sample = VectorTarget::memory().per_sample + 4 * sizeof(double) * pixels};
}

Target::Kernel CellposeTarget::make_cpu_kernel(ThreadPool& pool) const {
  return kernel_from(CpuKernel(dimensions(), pool));
}

}  // namespace starfeed::cellpose
