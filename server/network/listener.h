// Accepts connections for gRPC, whose own listener stops for good when it finds no descriptor free,
// and would let unknown peers hold them all.
#pragma once

#include <sys/types.h>

#include <chrono>
#include <functional>
#include <list>
#include <map>
#include <string>
#include <thread>
#include <vector>

#include "kernels/base/mutex.h"
#include "server/common/file_descriptor.h"

namespace starfeed {

// Thread-safe. A TCP connection is *pending* until one of its calls has been let in. Only so many
// may be, and the oldest makes way. A Unix socket's peers have no names to tell them apart by; its
// file's permissions keep others out.
class Listener {
 public:
  // For a new connection to send its settings, and to show the token.
  static constexpr std::chrono::seconds kTimeout{10};

  struct Options {
    bool checks_clients;      // Whether a pending connection ends after kTimeout.
    bool owner_only = false;  // Whether TCP connections of other users are closed at once.
    size_t most_pending = 1024;
    std::chrono::milliseconds client_timeout = kTimeout;
  };
  // Takes over the connection.
  using Handler = std::function<void(int listening, int connection)>;

  Listener(std::vector<FileDescriptor> sockets, const Options& options);
  ~Listener() { stop(); }

  void start(Handler handler);
  // Closes the sockets, and ends the connections.
  void stop();

  // `peer` is gRPC's name for the connection.
  void admit(std::string_view peer);

 private:
  using Clock = std::chrono::steady_clock;

  struct Pending {
    std::string peer;
    int fd;  // It is gRPC's, which may have closed it.
    ino_t inode;
    Clock::time_point since;
  };

  void serve(const Handler& handler);
  // Returns how long the next connection must wait.
  Clock::duration make_room();
  // Returns false if the system is short of something.
  bool accept_from(int listening, const Handler& handler);
  void refuse(int connection);
  void end_oldest() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  std::vector<FileDescriptor> sockets_;
  const Options options_;
  FileDescriptor stop_;
  // These three belong to the thread until it has ended.
  Clock::time_point next_warning_;
  Clock::time_point next_refusal_warning_;
  std::map<int, ino_t> accepted_;  // By descriptor. Some have been closed since.
  Mutex mutex_;
  std::list<Pending> pending_ ABSL_GUARDED_BY(mutex_);  // The oldest first.
  std::thread thread_;
};

}  // namespace starfeed
