// The client's side of GetStatus, for `starfeed status`.
#pragma once

#include <chrono>
#include <optional>
#include <string>
#include <vector>

#include "server/network/access.h"
#include "server/network/announcement.h"
#include "starfeed/v1/starfeed.pb.h"

namespace starfeed {

struct StatusRequest {
  std::chrono::milliseconds timeout;
  std::optional<std::string> token;
  std::optional<TlsMaterial> tls;
  std::string server_name;  // That the certificates have, if not the members' own.
  bool insecure = false;    // Whether to send the token in clear text, and to any user's daemon.
};

struct StatusAnswer {
  std::string address;
  v1::GetStatusResponse status;
  std::string problem;  // If there is no status: a whole message.
};

// Asks all at once. A daemon with several addresses has one answer.
std::vector<StatusAnswer> ask_status(const std::vector<ListedDaemon>& members,
                                     const StatusRequest& question);

}  // namespace starfeed
