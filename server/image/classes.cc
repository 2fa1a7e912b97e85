#include "server/image/classes.h"

#include <map>

#include "server/common/errors.h"

namespace starfeed {

ObjectClasses classes_from_image(const std::string& file, const Mask& values, const Mask& mask) {
  std::map<std::pair<int32_t, int64_t>, int64_t> votes;  // By object and value.
  std::visit(
      [&](const auto& codes) {
        for (const Run& run : mask.runs()) {
          const auto* row = &codes[flat_index(mask.shape, run.z, run.y, 0)];
          for (int x = run.begin, end = x; x < run.end; x = end) {
            while (end < run.end && row[end] == row[x]) ++end;
            if (row[x] >= values.ids.size()) {
              throw DataError(
                  "{} is negative within id {}: number the classes from 1, and use 0 "
                  "where the class is unknown.",
                  file, mask.ids[run.label]);
            }
            if (row[x] != 0) votes[{run.label, values.ids[row[x]]}] += end - x;
          }
        }
      },
      values.codes);

  ObjectClasses classes{file, std::vector<int32_t>(mask.ids.size(), kNoClass)};
  std::vector<int64_t> most(mask.ids.size(), 0);
  for (const auto& [key, count] : votes) {
    const auto [object, value] = key;
    if (value > kMaxClasses) {
      throw DataError("{} has the value {} within id {}: number the classes from 1 to at most {}.",
                      file, value, mask.ids[object], kMaxClasses);
    }
    if (count <= most[object]) continue;
    most[object] = count;
    classes.by_code[object] = static_cast<int32_t>(value);
  }
  return classes;
}

}  // namespace starfeed
