#include "slots.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>

#include <cstring>

#include "expect.h"
#include "server/common/file_descriptor.h"

namespace starfeed::client {
namespace {

constexpr size_t kMaxSlots = 253;  // Linux passes no more descriptors in one datagram.
constexpr timeval kTimeout = {.tv_sec = 10, .tv_usec = 0};

bool send_ticket(int socket, const v1::SharedMemory& offer) {
  sockaddr_un address = {.sun_family = AF_UNIX, .sun_path = {}};
  const std::string& name = offer.socket();
  expect(name.starts_with('\0') && name.size() <= sizeof address.sun_path, "a bad socket name");
  name.copy(address.sun_path, name.size());
  const auto* generic = reinterpret_cast<const sockaddr*>(&address);
  const std::string& ticket = offer.ticket();
  // Binding to the family alone picks a free name. Connecting shuts out other senders.
  return bind(socket, generic, sizeof address.sun_family) == 0 &&
         setsockopt(socket, SOL_SOCKET, SO_SNDTIMEO, &kTimeout, sizeof kTimeout) == 0 &&
         setsockopt(socket, SOL_SOCKET, SO_RCVTIMEO, &kTimeout, sizeof kTimeout) == 0 &&
         connect(socket, generic, sizeof address.sun_family + name.size()) == 0 &&
         TEMP_FAILURE_RETRY(send(socket, ticket.data(), ticket.size(), 0)) >= 0;
}

std::vector<FileDescriptor> receive_files(int socket) {
  alignas(cmsghdr) char control[CMSG_SPACE(kMaxSlots * sizeof(int))];
  msghdr message = {};
  message.msg_control = control;
  message.msg_controllen = sizeof control;
  std::vector<FileDescriptor> files;
  if (TEMP_FAILURE_RETRY(recvmsg(socket, &message, MSG_CMSG_CLOEXEC)) < 0) return files;
  const cmsghdr* header = CMSG_FIRSTHDR(&message);
  if (!header || header->cmsg_type != SCM_RIGHTS) return files;
  for (size_t at = CMSG_LEN(0); at < header->cmsg_len; at += sizeof(int)) {
    int descriptor = -1;
    std::memcpy(&descriptor, control + at, sizeof descriptor);
    files.emplace_back(descriptor);
  }
  return files;
}

}  // namespace

std::shared_ptr<Slots> Slots::take(const v1::SharedMemory& offer) {
  const FileDescriptor link(socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0));
  if (!send_ticket(link.get(), offer)) return nullptr;
  const std::vector<FileDescriptor> files = receive_files(link.get());
  if (files.empty() || files.size() != offer.slots()) return nullptr;

  auto slots = std::make_shared<Slots>();
  const MutexLock lock(slots->mutex_);
  const size_t bytes = offer.slot_bytes();
  for (const FileDescriptor& file : files) {
    // Reading past the end of a short or shrunken file would be a SIGBUS.
    const int seals = fcntl(file.get(), F_GET_SEALS);
    struct stat facts = {};
    expect(seals >= 0 && (seals & F_SEAL_SHRINK) != 0 && fstat(file.get(), &facts) == 0 &&
               static_cast<size_t>(facts.st_size) >= bytes,
           "a slot that is too small or not sealed");
    void* memory = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, file.get(), 0);
    if (memory == MAP_FAILED) return nullptr;
    slots->free_.push_back(slots->mappings_.size());
    slots->mappings_.emplace_back(static_cast<std::byte*>(memory),
                                  [bytes](std::byte* start) { munmap(start, bytes); });
  }
  return slots;
}

Slots::Lease Slots::lease() {
  MutexLock lock(mutex_);
  if (free_.empty()) return {};
  const uint32_t slot = free_.back();  // The latest to come back, so spare slots stay untouched.
  free_.pop_back();
  lock.unlock();
  const auto give_back = [self = shared_from_this(), slot](std::byte*) {
    const MutexLock lock(self->mutex_);
    self->free_.push_back(slot);
  };
  return {slot, {mappings_[slot].get(), give_back}};
}

}  // namespace starfeed::client
