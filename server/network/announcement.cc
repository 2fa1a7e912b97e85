#include "server/network/announcement.h"

#include <fcntl.h>
#include <spdlog/spdlog.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <fstream>
#include <set>

#include "server/common/atomic_write.h"
#include "server/common/errors.h"
#include "server/common/file_descriptor.h"
#include "server/network/endpoint.h"

namespace starfeed {
namespace {

namespace fs = std::filesystem;

constexpr uintmax_t kLargestList = 1 << 20;

// Without a comment or the space around it.
std::string entry_in(std::string_view line) {
  return std::string(trimmed(without_bom(line.substr(0, line.find('#')))));
}

bool is_address(const std::string& entry) {
  if (entry.starts_with("unix:")) return entry != "unix:";
  const std::optional<ListenAddress> address = parse_host_and_port(entry);
  return address && address->port > 0 && entry.find_first_of(" \t,/") == std::string::npos &&
         (address->host.find(':') == std::string::npos || address->host.ends_with(']'));
}

// Refuses any other kind of file, so that an announcement cannot spoil one.
std::vector<std::string> lines_of(const fs::path& file) {
  std::error_code error;
  if (!fs::exists(file, error) && !error) return {};
  std::ifstream in;
  if (fs::is_regular_file(file, error) && fs::file_size(file, error) <= kLargestList) in.open(file);
  if (!in.is_open())
    throw ConfigError("{} is no readable list of addresses: name another path.", file.string());
  std::vector<std::string> lines;
  for (std::string line; std::getline(in, line);) {
    lines.push_back(line);
    if (const std::string entry = entry_in(line); !entry.empty() && !is_address(entry)) {
      throw ConfigError("{}:{} is not HOST:PORT or unix:PATH: list one address on each line.",
                        file.string(), lines.size());
    }
  }
  return lines;
}

std::set<std::string> entries_under(const fs::path& path) {
  std::vector<fs::path> files;
  std::error_code error;
  if (!fs::is_directory(path, error)) files.push_back(path);
  for (const fs::directory_entry& file : fs::directory_iterator(path, error)) {
    if (!file.path().filename().string().starts_with('.')) files.push_back(file.path());
  }
  std::set<std::string> entries;
  for (const fs::path& file : files) {
    try {
      for (const std::string& line : lines_of(file)) entries.insert(entry_in(line));
    } catch (const Error& stray) {
      if (file == path) throw;
      spdlog::warn("{}", stray.what());
    }
  }
  entries.erase("");
  return entries;
}

fs::path hidden_beside(const fs::path& file, const char* suffix) {
  return file.parent_path() / fmt::format(".{}{}", file.filename().string(), suffix);
}

}  // namespace

Announcement::Announcement(fs::path path, std::string address)
    : file_(std::move(path)), address_(std::move(address)) {
  std::error_code ignored;
  owns_file_ = !file_.has_filename() || fs::is_directory(file_, ignored);
  if (owns_file_) {
    std::string name = address_;
    std::replace_if(
        name.begin(), name.end(), [](char c) { return c == '/' || c == ':'; }, '_');
    file_ /= name;
  }
  file_ = fs::weakly_canonical(fs::absolute(file_));
  fs::create_directories(file_.parent_path(), ignored);
  set_listed(true);
}

Announcement::~Announcement() {
  try {
    set_listed(false);
  } catch (const std::exception& exception) {
    spdlog::warn("{}", exception.what());
  }
}

void Announcement::set_listed(bool listed) const {
  const auto check = [&](bool succeeded, const char* action, const char* remedy) {
    if (succeeded) return;
    throw ConfigError("--announce: cannot {} {} ({}): {}.", action, file_.string(),
                      system_message(errno), remedy);
  };
  constexpr const char* kWritable = "name a path in a writable folder";
  FileDescriptor lock;
  if (!owns_file_) {
    lock = FileDescriptor(open(hidden_beside(file_, ".lock").c_str(),
                               O_CREAT | O_RDWR | O_CLOEXEC | O_NOFOLLOW, 0666));
    check(lock.valid(), "write", kWritable);
    check(lockf(lock.get(), F_LOCK, 0) == 0, "lock", "name a folder, which needs no lock");
  }
  std::string text;
  for (const std::string& line : lines_of(file_)) {
    if (entry_in(line) != address_) text += line + '\n';
  }
  if (listed) text += address_ + '\n';
  if (owns_file_ && text.empty()) return static_cast<void>(unlink(file_.c_str()));

  errno = replace_file(file_, text).value();
  check(errno == 0, "write", kWritable);
}

std::vector<ListedDaemon> find_daemons(const std::vector<std::string>& entries) {
  std::vector<std::string> names;
  for (const std::string& entry : entries) {
    if (entry.starts_with("file:")) {
      const std::set<std::string> listed = entries_under(entry.substr(5));
      names.insert(names.end(), listed.begin(), listed.end());
    } else if (is_address(entry)) {
      names.push_back(entry);
    } else {
      throw ConfigError("{} is no address: write HOST:PORT, unix:PATH or file:PATH.", entry);
    }
  }
  std::vector<ListedDaemon> members;
  for (const std::string& name : names) {
    std::vector<std::string> addresses;
    if (!name.starts_with("unix:")) addresses = numeric_addresses(*parse_host_and_port(name));
    if (addresses.empty()) addresses.push_back(name);  // gRPC then says what is wrong with it.
    for (const std::string& address : addresses) members.push_back({name, address});
  }
  return members;
}

}  // namespace starfeed
