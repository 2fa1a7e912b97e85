#pragma once

#include "starfeed/client.h"

namespace starfeed::client {

// Guards every use of a size or an index that the daemon sent.
inline void expect(bool holds, const char* otherwise) {
  if (holds) return;
  throw Error(Error::Kind::kProtocol, std::string("the daemon sent ") + otherwise +
                                          ": use a client and a daemon of the same version.");
}

}  // namespace starfeed::client
