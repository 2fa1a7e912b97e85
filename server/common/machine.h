// What this process may use: the machine's size, cut down by affinity and cgroups, as containers
// and Slurm set them.
#pragma once

#include <filesystem>
#include <optional>
#include <string>

namespace starfeed {

struct CgroupLimits {
  std::optional<double> cpus;
  std::optional<double> memory_bytes;
};

// The tightest limits among the process's cgroups and their ancestors, version 1 or 2.
CgroupLimits cgroup_limits(const std::filesystem::path& membership = "/proc/self/cgroup",
                           const std::filesystem::path& mount = "/sys/fs/cgroup");

int usable_cpus();
double usable_memory_bytes();

// A file that is installed with the program, in ../lib/starfeed.
std::filesystem::path installed_file(std::string_view name);

// The same in all processes and containers of one running host.
std::string boot_id();

// Hexadecimal digits that nobody can guess.
inline constexpr size_t kRandomIdLength = 32;
std::string random_id();

}  // namespace starfeed
