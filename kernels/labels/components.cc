#include "kernels/labels/components.h"

#include <numeric>
#include <unordered_map>

namespace starfeed {

std::span<const Component> ComponentFinder::connected(std::span<const Run> runs,
                                                      const Vec3& shape) {
  parent_.resize(runs.size());
  std::iota(parent_.begin(), parent_.end(), 0);
  const int64_t height = shape[kY];
  row_start_.assign(shape[kZ] * height + 1, 0);
  for (const Run& run : runs) ++row_start_[run.z * height + run.y + 1];
  std::partial_sum(row_start_.begin(), row_start_.end(), row_start_.begin());

  for (size_t first = 0; first < runs.size();) {
    const Run& run = runs[first];
    const int64_t row = run.z * height + run.y;
    if (run.y > 0) join_rows(runs, row, row - 1);
    if (run.z > 0) {
      if (run.y > 0) join_rows(runs, row, row - height - 1);
      join_rows(runs, row, row - height);
      if (run.y + 1 < height) join_rows(runs, row, row - height + 1);
    }
    first = row_start_[row + 1];
  }
  return collect(runs);
}

std::span<const Component> ComponentFinder::whole_objects(std::span<const Run> runs) {
  parent_.resize(runs.size());
  std::unordered_map<int32_t, uint32_t> first_run;
  for (uint32_t i = 0; i < runs.size(); ++i) {
    parent_[i] = first_run.try_emplace(runs[i].label, i).first->second;
  }
  return collect(runs);
}

uint32_t ComponentFinder::root(uint32_t run) {
  while (parent_[run] != run) run = parent_[run] = parent_[parent_[run]];
  return run;
}

void ComponentFinder::join(uint32_t a, uint32_t b) {
  if (parent_[a] == parent_[b]) return;
  a = root(a);
  b = root(b);
  parent_[std::max(a, b)] = std::min(a, b);
}

void ComponentFinder::join_rows(std::span<const Run> runs, int64_t row, int64_t earlier_row) {
  uint32_t first = row_start_[earlier_row];
  const uint32_t last = row_start_[earlier_row + 1];
  for (uint32_t i = row_start_[row]; i < row_start_[row + 1]; ++i) {
    while (first < last && runs[first].end < runs[i].begin) ++first;
    for (uint32_t j = first; j < last && runs[j].begin <= runs[i].end; ++j) {
      if (runs[j].label == runs[i].label) join(i, j);
    }
  }
}

std::span<const Component> ComponentFinder::collect(std::span<const Run> runs) {
  components_.clear();
  cursor_.clear();
  // Parents come first, so one pass turns each parent into the number of its component.
  Buffer<uint32_t>& component_of = parent_;
  for (uint32_t i = 0; i < runs.size(); ++i) {
    if (runs[i].label < 0) continue;
    if (parent_[i] == i) {
      component_of[i] = static_cast<uint32_t>(components_.size());
      components_.push_back({runs[i].label, {}, {}});
      cursor_.push_back(0);
    } else {
      component_of[i] = component_of[parent_[i]];
    }
    components_[component_of[i]].box.include(runs[i].box());
    ++cursor_[component_of[i]];
  }

  members_.resize(runs.size());
  uint32_t used = 0;
  for (size_t component = 0; component < components_.size(); ++component) {
    const uint32_t count = cursor_[component];
    components_[component].runs = std::span(members_).subspan(used, count);
    cursor_[component] = used;
    used += count;
  }
  for (uint32_t i = 0; i < runs.size(); ++i) {
    if (runs[i].label > 0) members_[cursor_[component_of[i]]++] = i;
  }
  return components_;
}

}  // namespace starfeed
