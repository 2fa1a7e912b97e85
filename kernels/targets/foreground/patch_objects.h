// A patch's objects as runs, for targets that have a value for each of their pixels.
#pragma once

#include "kernels/labels/components.h"
#include "kernels/targets/target.h"

namespace starfeed {

// It keeps its memory from patch to patch.
struct PatchObjects {
  void find(std::span<const int32_t> labels, const Vec3& patch);

  // One for each label, and one for each of their connected pieces. Valid until the next call.
  std::span<const Component> whole() { return whole_.whole_objects(runs); }
  std::span<const Component> pieces() { return pieces_.connected(runs, shape); }

  // Calls visit(pixel, rank) in raster order.
  template <class Visit>
  void for_each_pixel_of(const Component& component, const Visit& visit) const {
    for (const uint32_t i : component.runs) {
      const Run& run = runs[i];
      for (int x = run.begin; x < run.end; ++x)
        visit(Vec3{run.z, run.y, x}, size_t{ranks[i]} + (x - run.begin));
    }
  }

  Vec3 shape{};
  Buffer<Run> runs;        // With the ignored ones.
  Buffer<uint32_t> ranks;  // By run: the objects' pixels before it, so its place in a section.
  size_t pixels = 0;
  std::vector<Span> foreground;
  std::vector<Span> ignored;

 private:
  ComponentFinder whole_;
  ComponentFinder pieces_;
};

// A target of float vectors on the objects, and of zeros elsewhere.
class VectorTarget : public Target {
 public:
  VectorTarget(std::string array, int dimensions, const Vec3& patch)
      : array_(std::move(array)), dimensions_(dimensions), patch_(patch) {}

  std::vector<ArraySpec> arrays() const override;
  Memory memory() const override;
  // From [pixel][component].
  Kernel make_packer() const override;
  std::vector<Panel> panels() const override;

 protected:
  // Writes all of `vectors`, which is [rank][component]. Thread-safe.
  using Fill = std::function<void(const LabelPatch&, PatchObjects&, std::span<float> vectors)>;

  Kernel kernel_from(Fill fill) const;
  int dimensions() const { return dimensions_; }
  virtual int component_along(int axis) const { return axis - (3 - dimensions_); }

 private:
  std::string array_;
  int dimensions_;
  Vec3 patch_;
};

}  // namespace starfeed
