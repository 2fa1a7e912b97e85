// Lists of daemons on a shared file system: a file with an address on each line, or a folder of
// such files. The Python client's discovery.py reads them the same way.
// A daemon's certificate lies beside its list, in a hidden file that is named after its address.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

namespace starfeed {

// Lists the address for as long as it lives. In a folder, or a path that ends in "/", it has a file
// of its own, which needs no lock.
class Announcement {
 public:
  // `certificate` is PEM text, or empty. Throws ConfigError.
  Announcement(std::filesystem::path path, std::string address,
               const std::string& certificate = "");
  Announcement(const Announcement&) = delete;
  Announcement& operator=(const Announcement&) = delete;
  ~Announcement();

 private:
  void publish(const std::string& certificate) const;
  void set_listed(bool listed) const;

  std::filesystem::path file_;
  std::string address_;
  bool owns_file_;
};

struct ListedDaemon {
  std::string name;         // As it was listed.
  std::string address;      // One of that name's.
  std::string certificate;  // Empty unless this user or root has announced one.
};

// Each entry is HOST:PORT, unix:PATH or file:PATH. Throws ConfigError.
std::vector<ListedDaemon> find_daemons(const std::vector<std::string>& entries);

}  // namespace starfeed
