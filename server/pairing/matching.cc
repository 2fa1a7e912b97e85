#include "server/pairing/matching.h"

#include <spdlog/spdlog.h>

#include <algorithm>
#include <map>
#include <set>

namespace starfeed {
namespace {

namespace fs = std::filesystem;

// Gives the images that are left the one partner whose name is theirs with any suffix. A partner
// belongs to the longest name that it starts with, and a number is never cut.
void match_by_suffix(const Files& images, const Files& partners, Role role, Partners& found,
                     Problems& problems) {
  const std::set<const Listed*> taken(found.begin(), found.end());
  if (!taken.contains(nullptr) || taken.size() > partners.size()) return;
  const auto split = [](const Listed& file, Role its_role) {
    return std::pair(pairing_key(file.stem.parent_path(), its_role, Likeness::kAnyAffix),
                     lower_case(file.stem.filename().string()));
  };
  std::map<std::string, std::set<size_t>> by_name;
  for (size_t i = 0; i < images.size(); ++i) {
    const auto [folder, name] = split(images[i], Role::kImage);
    const std::string bare = pairing_key(name, Role::kImage, Likeness::kAnyAffix);
    by_name[folder + name].insert(i);
    by_name[folder + bare.substr(0, bare.size() - 1)].insert(i);
  }
  const auto is_digit = [](char letter) { return letter >= '0' && letter <= '9'; };
  std::map<size_t, std::vector<const Listed*>> candidates;
  for (const Listed& partner : partners) {
    const auto [folder, name] = split(partner, role);
    for (size_t length = name.size(); length > 0 && !taken.contains(&partner); --length) {
      const auto known = by_name.find(folder + name.substr(0, length));
      if (known == by_name.end() || (is_digit(name[length - 1]) && is_digit(name[length])))
        continue;
      if (const size_t i = *known->second.begin(); known->second.size() == 1 && found[i] == nullptr)
        candidates[i].push_back(&partner);
      break;
    }
  }
  for (const auto& [i, fitting] : candidates) {
    found[i] = fitting[0];
    if (fitting.size() == 1) continue;
    problems.report(DataError("{} and {} both fit {}: remove one, or narrow the key with a glob.",
                              fitting[0]->path.string(), fitting[1]->path.string(),
                              images[i].path.string()));
  }
  if (candidates.empty()) return;
  // Among files that pair by other rules, it is more likely a chance.
  const auto& [first, fitting] = *candidates.begin();
  spdlog::log(taken.size() > 1 ? spdlog::level::warn : spdlog::level::info,
              "pairing {} by a suffix that is not known, such as {} with {}",
              count_of(std::ssize(candidates), "file"), printable(fitting[0]->path.string()),
              printable(images[first].path.string()));
}

// As in set20/raw.tif and set20/RoiSet.zip, where only the folder's name differs.
void match_by_folder(const Files& images, const Files& masks, Partners& found) {
  const auto has_one_name = [](const Files& files) {
    return std::ranges::all_of(files, [&](const Listed& file) {
      return lower_case(file.stem.filename().string()) ==
             lower_case(files[0].stem.filename().string());
    });
  };
  if (!none_found(found) || !has_one_name(images) || !has_one_name(masks)) return;
  std::multimap<fs::path, const Listed*> by_folder;
  for (const Listed& mask : masks) {
    if (mask.stem.has_parent_path() || lower_case(mask.stem.string()) == "roiset")
      by_folder.emplace(mask.stem.parent_path(), &mask);
  }
  for (size_t i = 0; i < images.size(); ++i) {
    const fs::path folder = images[i].stem.parent_path();
    if (by_folder.count(folder) == 1) found[i] = by_folder.find(folder)->second;
  }
}

bool has_folders(const Files& files) { return files[0].stem.has_parent_path(); }

Files without_folders(Files files) {
  for (Listed& file : files) file.stem = file.stem.filename();
  return files;
}

}  // namespace

bool none_found(const Partners& found) {
  return std::count(found.begin(), found.end(), nullptr) == std::ssize(found);
}

Partners match_by_name(const Files& images, const Files& partners, Role role, Problems& problems) {
  Partners found(images.size());
  std::vector<bool> settled(images.size());
  std::vector<bool> taken(partners.size());
  for (const Likeness likeness :
       {Likeness::kExact, Likeness::kAnyCase, Likeness::kPartnerAffix, Likeness::kAnyAffix}) {
    if (std::ranges::count(taken, false) == 0) break;
    std::map<std::string, std::array<std::vector<size_t>, 2>> groups;
    for (size_t i = 0; i < images.size(); ++i) {
      if (!settled[i]) groups[pairing_key(images[i].stem, Role::kImage, likeness)][0].push_back(i);
    }
    for (size_t i = 0; i < partners.size(); ++i) {
      if (!taken[i]) groups[pairing_key(partners[i].stem, role, likeness)][1].push_back(i);
    }
    for (const auto& entry : groups) {
      const auto& [ours, theirs] = entry.second;
      if (ours.empty() || theirs.empty()) continue;
      for (const size_t i : ours) settled[i] = true;
      for (const size_t i : theirs) taken[i] = true;
      for (const size_t i : ours) found[i] = &partners[theirs[0]];
      if (ours.size() == 1 && theirs.size() == 1) continue;
      const Files& files = ours.size() > 1 ? images : partners;
      const std::vector<size_t>& twins = ours.size() > 1 ? ours : theirs;
      problems.report(
          DataError("{} and {} have the same name, as far as pairing goes: remove one, or narrow "
                    "the key with a glob.",
                    files[twins[0]].path.string(), files[twins[1]].path.string()));
    }
  }
  return found;
}

void match_loosely(const Files& images, const Files& partners, Role role, Partners& found,
                   Problems& problems) {
  if (images.empty() || partners.empty()) return;
  match_by_suffix(images, partners, role, found, problems);
  match_by_folder(images, partners, found);
  if (!none_found(found) || has_folders(images) == has_folders(partners)) return;
  // Only one side is sorted into folders. They must not be what tells its files apart.
  const Files plain = without_folders(partners);
  Problems recurring_names(Problems::Mode::kCollect);
  const Partners by_name = match(without_folders(images), plain, role, recurring_names);
  for (size_t i = 0; recurring_names.found().empty() && i < found.size(); ++i) {
    if (by_name[i] != nullptr) found[i] = &partners[by_name[i] - plain.data()];
  }
}

Partners match(const Files& images, const Files& partners, Role role, Problems& problems) {
  Partners found = match_by_name(images, partners, role, problems);
  match_loosely(images, partners, role, found, problems);
  return found;
}

}  // namespace starfeed
