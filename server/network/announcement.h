// Lists of daemons on a shared file system: a file with an address on each line, or a folder of
// such files. The Python client's discovery.py reads them the same way.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

namespace starfeed {

// Lists the address for as long as it lives. In a folder, or a path that ends in "/", it has a file
// of its own, which needs no lock.
class Announcement {
 public:
  // Throws ConfigError.
  Announcement(std::filesystem::path path, std::string address);
  Announcement(const Announcement&) = delete;
  Announcement& operator=(const Announcement&) = delete;
  ~Announcement();

 private:
  void set_listed(bool listed) const;

  std::filesystem::path file_;
  std::string address_;
  bool owns_file_;
};

struct ListedDaemon {
  std::string name;     // As it was listed.
  std::string address;  // One of that name's.
};

// Each entry is HOST:PORT, unix:PATH or file:PATH. Throws ConfigError.
std::vector<ListedDaemon> find_daemons(const std::vector<std::string>& entries);

}  // namespace starfeed
