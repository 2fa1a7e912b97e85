#include "server/service/shared_slots.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/eventfd.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>

#include <cerrno>
#include <cstring>

#include "server/common/errors.h"
#include "server/common/process_identity.h"

namespace starfeed {
namespace {

void check(bool succeeded, std::string_view call) {
  if (!succeeded) {
    throw RunError("the daemon cannot set up shared memory ({}: {})", call, system_message(errno));
  }
}

void send_files(int socket, sockaddr_un to, socklen_t to_size,
                const std::vector<FileDescriptor>& files) {
  std::vector<int> numbers(files.size());
  for (size_t i = 0; i < files.size(); ++i) numbers[i] = files[i].get();
  const size_t bytes = numbers.size() * sizeof(int);
  std::vector<char> control(CMSG_SPACE(bytes));
  char greeting = 0;
  iovec body{&greeting, 1};
  msghdr message{};
  message.msg_name = &to;
  message.msg_namelen = to_size;
  message.msg_iov = &body;
  message.msg_iovlen = 1;
  message.msg_control = control.data();
  message.msg_controllen = control.size();
  cmsghdr* header = CMSG_FIRSTHDR(&message);
  header->cmsg_level = SOL_SOCKET;
  header->cmsg_type = SCM_RIGHTS;
  header->cmsg_len = CMSG_LEN(bytes);
  std::memcpy(CMSG_DATA(header), numbers.data(), bytes);
  // If this fails, the client hears nothing and says so.
  sendmsg(socket, &message, MSG_DONTWAIT | MSG_NOSIGNAL);
}

}  // namespace

DescriptorServer::DescriptorServer()
    : name_(std::string(1, '\0') + "starfeed-" + random_id()),
      socket_(socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0)),
      stop_(eventfd(0, EFD_CLOEXEC)) {
  check(socket_.valid() && stop_.valid(), "socket");
  sockaddr_un address{AF_UNIX, {}};
  name_.copy(address.sun_path, name_.size());
  const auto size = static_cast<socklen_t>(offsetof(sockaddr_un, sun_path) + name_.size());
  check(bind(socket_.get(), reinterpret_cast<sockaddr*>(&address), size) == 0, "bind");
  thread_ = std::thread([this] { serve(); });
}

DescriptorServer::~DescriptorServer() {
  eventfd_write(stop_.get(), 1);
  thread_.join();
}

std::string DescriptorServer::offer(std::vector<FileDescriptor> files) {
  std::string ticket = random_id();
  const MutexLock lock(mutex_);
  offers_[ticket] = std::move(files);
  return ticket;
}

void DescriptorServer::revoke(const std::string& ticket) {
  const MutexLock lock(mutex_);
  offers_.erase(ticket);
}

void DescriptorServer::serve() {
  pollfd watched[] = {{socket_.get(), POLLIN, 0}, {stop_.get(), POLLIN, 0}};
  while (poll(watched, 2, -1) < 0 || watched[1].revents == 0) {
    std::string ticket(kRandomIdLength, '\0');
    sockaddr_un sender{};
    socklen_t size = sizeof sender;
    if (recvfrom(socket_.get(), ticket.data(), ticket.size(), MSG_DONTWAIT,
                 reinterpret_cast<sockaddr*>(&sender), &size) < 0) {
      continue;
    }
    const MutexLock lock(mutex_);
    if (const auto offered = offers_.extract(ticket)) {
      send_files(socket_.get(), sender, size, offered.mapped());
    }
  }
}

void SharedSlots::Unmap::operator()(std::byte* start) const { munmap(start, bytes); }

SharedSlots::SharedSlots(DescriptorServer& server, size_t count, size_t slot_bytes)
    : server_(server) {
  std::vector<FileDescriptor> files;
  for (size_t i = 0; i < count; ++i) {
    const int file =
        files.emplace_back(memfd_create("starfeed-slot", MFD_CLOEXEC | MFD_ALLOW_SEALING)).get();
    check(file >= 0, "memfd_create");
    check(fchmod(file, S_IRUSR | S_IWUSR) == 0, "fchmod");
    check(ftruncate(file, static_cast<off_t>(slot_bytes)) == 0, "ftruncate");
    // A client that shrank the file would crash the daemon.
    check(fcntl(file, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL) == 0, "fcntl");
    void* start = mmap(nullptr, slot_bytes, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    check(start != MAP_FAILED, "mmap");
    slots_.emplace_back(static_cast<std::byte*>(start), Unmap{slot_bytes});
    madvise(start, slot_bytes, MADV_HUGEPAGE);  // Where the host allows them for shared memory.
  }
  ticket_ = server.offer(std::move(files));
}

}  // namespace starfeed
