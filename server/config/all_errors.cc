#include "server/config/all_errors.h"

#include <algorithm>
#include <set>

namespace starfeed {
namespace {

bool holds(const ConfigNode& setting, std::string_view path) {
  return path == setting.path || path.starts_with(setting.path + '.') ||
         path.starts_with(setting.path + '[');
}

// Removes the innermost key or step that holds `path`, and returns its own path.
std::string remove_innermost(ConfigNode& parent, std::string_view path) {
  const bool has_steps =
      parent.name == "augment" || parent.name == "one_of" || parent.name == "steps";
  const auto child = std::find_if(parent.children.begin(), parent.children.end(),
                                  [&](const ConfigNode& each) { return holds(each, path); });
  if (child == parent.children.end()) return "";
  std::string removed = remove_innermost(*child, path);
  const bool is_step = has_steps && parent.kind == ConfigNode::Kind::kList;
  if (removed.empty() ? is_step || parent.kind == ConfigNode::Kind::kMap
                      : is_step && child->children.empty()) {
    removed = child->path;
    parent.children.erase(child);
  }
  return removed;
}

}  // namespace

bool read_past_faults(ConfigNode& settings, Problems& problems, const std::function<void()>& read) {
  constexpr size_t kMaxFaults = 200;
  std::set<std::string> removed;
  while (removed.size() < kMaxFaults) {
    try {
      read();
      return true;
    } catch (const ConfigError& error) {
      // That a removed key is now missing is no news.
      if (!removed.contains(error.key())) problems.report(error);
      const std::string path = remove_innermost(settings, error.key());
      if (path.empty() || !removed.insert(path).second) break;
    }
  }
  return false;
}

}  // namespace starfeed
