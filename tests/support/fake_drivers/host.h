// The pretended host: FAKE_HOST names a JSON file that tests/support/gpus.py writes.
#pragma once

#include <array>
#include <cstdio>
#include <cstdlib>
#include <fstream>
#include <nlohmann/json.hpp>
#include <sstream>
#include <string>
#include <vector>

namespace fake {

using Json = nlohmann::json;

inline const Json& host() {
  static const Json kHost = Json::parse(std::ifstream(std::getenv("FAKE_HOST")));
  return kHost;
}

inline std::array<uint8_t, 16> uuid_bytes(const Json& gpu) {
  std::string digits = gpu["uuid"].get<std::string>().substr(4);
  std::erase(digits, '-');
  std::array<uint8_t, 16> bytes{};
  for (size_t i = 0; i < 16; ++i) bytes[i] = std::stoi(digits.substr(2 * i, 2), nullptr, 16);
  return bytes;
}

// What CUDA sees: it counts in the host's `cuda_order`, and applies CUDA_VISIBLE_DEVICES.
inline std::vector<const Json*> cuda_gpus() {
  std::vector<const Json*> all;
  for (const size_t i : host()["cuda_order"]) all.push_back(&host()["gpus"][i]);
  const char* list = std::getenv("CUDA_VISIBLE_DEVICES");
  if (list == nullptr) return all;
  std::vector<const Json*> visible;
  std::istringstream entries(list);
  for (std::string entry; std::getline(entries, entry, ',');) {
    const size_t before = visible.size();
    for (size_t i = 0; i < all.size(); ++i) {
      const Json& gpu = *all[i];
      if (entry == std::to_string(i) || gpu["mig"] == entry ||
          (entry.size() > 4 && gpu["uuid"].get<std::string>().starts_with(entry))) {
        visible.push_back(&gpu);
      }
    }
    if (visible.size() == before) break;
  }
  return visible;
}

}  // namespace fake
