// Splits objects into connected components. Kernels work within one component's bounding box, so
// their cost follows the foreground, not the patch, the ids or how far apart an object's components
// lie.
#pragma once

#include <cstdint>
#include <span>

#include "kernels/labels/runs.h"

namespace starfeed {

struct Component {
  int32_t label;
  Box box;
  std::span<const uint32_t> runs;  // Indices into the list of runs, ascending.
};

// Keeps its memory from call to call. A result is valid until the next call.
// `runs` must be in raster order; those with a negative label belong to no component.
class ComponentFinder {
 public:
  // Pixels of one label that share a face, an edge or a corner are connected.
  std::span<const Component> connected(std::span<const Run> runs, const Vec3& shape);

  // One component per label, connected or not.
  std::span<const Component> whole_objects(std::span<const Run> runs);

 private:
  uint32_t root(uint32_t run);
  void join(uint32_t a, uint32_t b);
  void join_rows(std::span<const Run> runs, int64_t row, int64_t earlier_row);
  std::span<const Component> collect(std::span<const Run> runs);

  Buffer<uint32_t> row_start_;
  Buffer<uint32_t> parent_;  // Union-find. A parent precedes its child.
  Buffer<uint32_t> cursor_;
  Buffer<uint32_t> members_;
  Buffer<Component> components_;
};

}  // namespace starfeed
