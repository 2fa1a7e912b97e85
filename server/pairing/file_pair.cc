#include "server/pairing/file_pair.h"

#include <spdlog/spdlog.h>

namespace starfeed {

bool attempt_with(const FilePair& pair, Problems& problems, const std::function<void()>& work) {
  if (!pair.is_optional) return problems.attempt(work);
  Problems collected(Problems::Mode::kCollect);
  if (collected.attempt(work)) return true;
  std::string_view message = collected.found()[0].what();
  if (message.ends_with('.')) message.remove_suffix(1);
  spdlog::warn("the test split leaves out an image: {}", message);
  return false;
}

}  // namespace starfeed
