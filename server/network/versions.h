// What is said when a client and a daemon cannot work together. The C++ client includes this header
// too, and _rpc/versions.py has the same words.
#pragma once

#include <cstdint>
#include <string>

namespace starfeed {

// A call's metadata.
inline constexpr const char* kProtocolKey = "starfeed-protocol";
inline constexpr const char* kVersionKey = "starfeed-version";

struct Release {
  std::string version;
  uint32_t protocol;

  std::string text() const { return version + " (protocol " + std::to_string(protocol) + ")"; }
};

// `daemon_name` begins the sentence.
inline std::string version_mismatch(const std::string& daemon_name, const Release& daemon,
                                    const Release& client) {
  const std::string command = "`pip install --upgrade --find-links dist starfeed`";
  return daemon_name + " is Starfeed " + daemon.text() + ", but this client is " + client.text() +
         (daemon.protocol < client.protocol
              ? ": upgrade the daemon with " + command + ", and restart it."
              : ": upgrade the client with " + command + ", or rebuild it if it is in C++.");
}

}  // namespace starfeed
