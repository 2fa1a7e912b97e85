// A target is what a network learns to predict. It declares its arrays and computes them from a
// patch's labels, and knows no file, step or transport. docs/contributing.md says how to add one.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "kernels/base/shape.h"
#include "kernels/base/stages.h"
#include "kernels/base/thread_pool.h"
#include "kernels/encoding/encoding.h"
#include "kernels/targets/panel.h"

namespace starfeed {

enum class ValueType { kFloat, kUint8, kInt32, kInt64 };  // kFloat is the stream's dtype.

struct ArraySpec {
  std::string name;
  ValueType type;
  Vec3 shape;
  std::optional<int> channels;  // Without them, there is no such axis.
  Encoding encoding;  // Its numbers count the target's own sections. Ignored pixels are -1.
  std::function<std::vector<float>()> table{};  // With codes, which only float arrays have.
};

struct LabelPatch {
  std::span<const int32_t> labels;       // [z][y][x]: 0, an object, or kIgnoreLabel.
  std::span<const int32_t> marked;       // The same, with any kCutMark and kHoleMark.
  std::span<const int32_t> classes;      // As SourceView's.
  std::span<const float> from_device{};  // For a packer.
};

// One sample of a target's arrays.
struct PackedTarget {
  // Floats are converted to the stream's dtype, and other bytes go as they are.
  using Values = std::variant<std::span<const float>, Section>;

  std::vector<Values> sections;  // Section n is at n - 1.
  std::shared_ptr<const void> owner;
};

// Builds an array whose encoding has `values` and `lengths`.
template <class T>
struct RunLengths {
  void clear() {
    values.clear();
    lengths.clear();
  }
  void add(T value, size_t length) {
    if (length == 0) return;
    if (values.empty() || values.back() != value) {
      values.push_back(value);
      lengths.push_back(0);
    }
    lengths.back() += length;
  }

  std::vector<T> values;
  std::vector<uint32_t> lengths;
};

// Cheap to make, since a stream is admitted by what its targets declare.
class Target {
 public:
  using Kernel = std::function<PackedTarget(const LabelPatch&, StageTimer)>;  // Thread-safe.

  // Estimates from above, in bytes.
  struct Memory {
    double per_stream = 0;
    double per_sample = 0;  // Packed.
  };

  virtual ~Target() = default;

  virtual std::string_view name() const = 0;  // As in the recipe's `targets`.
  virtual std::vector<ArraySpec> arrays() const = 0;
  virtual Memory memory() const = 0;
  // The target and the pool must outlive the kernel.
  virtual Kernel make_cpu_kernel(ThreadPool& pool) const = 0;

  // Where a device's kernels leave the packing to the host: it takes their one section.
  virtual Kernel make_packer() const { return nullptr; }
  virtual std::string description() const { return std::string(name()); }
  // They must not outlive it.
  virtual std::vector<Panel> panels() const { return {}; }
  // Its arrays have every n-th pixel.
  virtual Vec3 grid() const { return {1, 1, 1}; }
  // The directions that its channels stand for, as (z, y, x), which clients are told.
  virtual std::span<const std::array<float, 3>> rays() const { return {}; }
  // What the batch's image loses on each side.
  virtual Vec3 crop() const { return {}; }
  virtual bool needs_cut_marks() const { return false; }
  // Whether the holes that the source has marked belong to their objects in its labels.
  virtual bool fills_holes() const { return false; }
  // For fingerprints: numbers that the C library may round otherwise on another host.
  virtual Section host_constants() const { return {}; }
};

using Targets = std::vector<std::shared_ptr<const Target>>;

inline Vec3 coarsest_grid(const Targets& targets) {
  Vec3 grid{1, 1, 1};
  for (const auto& target : targets) {
    for (int axis = 0; axis < 3; ++axis) grid[axis] = std::max(grid[axis], target->grid()[axis]);
  }
  return grid;
}

}  // namespace starfeed
