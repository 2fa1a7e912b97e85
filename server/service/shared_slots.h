// Shared memory as sealed memfds. They have no name, so they vanish with the last process that maps
// them however it ends, and a container's small /dev/shm does not limit them.
#pragma once

#include <cstddef>
#include <map>
#include <memory>
#include <string>
#include <thread>
#include <vector>

#include "kernels/base/mutex.h"
#include "server/common/file_descriptor.h"

namespace starfeed {

// Hands descriptors to whoever on this host shows the ticket, which gRPC cannot do. Thread-safe.
class DescriptorServer {
 public:
  // Throws RunError.
  DescriptorServer();
  ~DescriptorServer();

  // In the abstract namespace.
  const std::string& socket_name() const { return name_; }

  // Returns the ticket.
  std::string offer(std::vector<FileDescriptor> files);
  // Closes the files unless they were collected.
  void revoke(const std::string& ticket);

 private:
  void serve();

  std::string name_;
  FileDescriptor socket_;
  FileDescriptor stop_;
  Mutex mutex_;
  std::map<std::string, std::vector<FileDescriptor>> offers_ ABSL_GUARDED_BY(mutex_);
  std::thread thread_;
};

// A stream's slots. A slot takes no memory until it is first written.
class SharedSlots {
 public:
  // The server must outlive the slots. Throws RunError.
  SharedSlots(DescriptorServer& server, size_t count, size_t slot_bytes);
  SharedSlots(const SharedSlots&) = delete;
  SharedSlots& operator=(const SharedSlots&) = delete;
  ~SharedSlots() { server_.revoke(ticket_); }

  const std::string& ticket() const { return ticket_; }
  size_t count() const { return slots_.size(); }
  std::byte* slot(size_t index) const { return slots_[index].get(); }

 private:
  struct Unmap {
    size_t bytes;
    void operator()(std::byte* start) const;
  };

  DescriptorServer& server_;
  std::vector<std::unique_ptr<std::byte, Unmap>> slots_;
  std::string ticket_;
};

}  // namespace starfeed
