// What this process may use: the machine's size, cut down by affinity and cgroups, as containers
// and Slurm set them.
#pragma once

#include <filesystem>
#include <optional>

namespace starfeed {

struct CgroupLimits {
  std::optional<double> cpus;
  std::optional<double> memory_bytes;
};

// The tightest limits among the process's cgroups and their ancestors, version 1 or 2.
CgroupLimits cgroup_limits(const std::filesystem::path& membership = "/proc/self/cgroup",
                           const std::filesystem::path& mount = "/sys/fs/cgroup");

int usable_cpus();
// The trainers on this host, as torchrun, Ray Train, Slurm or Open MPI tells them. Else 1.
int local_trainers();
double usable_memory_bytes();
// Whether it is on one of Linux's usual local file systems, can be written, and has that room.
bool is_local_with_room(const std::filesystem::path& folder, double bytes);

}  // namespace starfeed
