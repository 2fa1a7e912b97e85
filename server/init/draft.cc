#include "server/init/draft.h"

#include <fmt/format.h>

#include "server/formats/readers.h"
#include "server/storage/paths.h"

namespace starfeed {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kData = "data.";

std::string as_yaml(const ConfigNode& node) {
  using enum ConfigNode::Kind;
  if (node.kind == kNull) return "null";
  if (node.kind == kScalar) {
    if (!node.exact_text.empty()) return in_quotes(node.exact_text);
    const bool is_plain = !node.quoted && node.scalar.find_first_of(",[]{}") == std::string::npos;
    return is_plain ? node.scalar : in_quotes(node.scalar);
  }
  std::vector<std::string> items;
  items.reserve(node.children.size());
  for (const ConfigNode& child : node.children)
    items.push_back((node.kind == kMap ? child.name + ": " : "") + as_yaml(child));
  return fmt::format("{}{}{}", node.kind == kMap ? '{' : '[', fmt::join(items, ", "),
                     node.kind == kMap ? '}' : ']');
}

// A relative path starts in the data's folder, unless it is only in the working folder.
void start_paths_in(const std::shared_ptr<const fs::path>& folder, ConfigNode& node) {
  for (ConfigNode& child : node.children) start_paths_in(folder, child);
  if (node.scalar.empty()) return;
  const fs::path first = *Location(node.scalar).container.begin();
  if (!path_exists(first) || path_exists(*folder / first)) node.folder = folder;
}

std::string line_of(const Setting& setting, const std::string& indent) {
  const std::string key =
      setting.key.starts_with(kData) ? setting.key.substr(kData.size()) : setting.key;
  const std::string line = indent + key + ":" + (setting.value.empty() ? "" : " " + setting.value);
  return setting.before +
         (setting.comment.empty() ? line : fmt::format("{:<27} # {}", line, setting.comment)) +
         "\n" + setting.after;
}

}  // namespace

std::string in_quotes(std::string_view text) {
  std::string result = "\"";
  for (const char letter : text) {
    const bool control = static_cast<unsigned char>(letter) < 32 || letter == 127;
    if (letter == '"' || letter == '\\') result += '\\';
    result += control ? fmt::format("\\x{:02x}", letter) : std::string(1, letter);
  }
  return result + '"';
}

std::string quoted_list(const std::vector<std::string>& texts) {
  std::vector<std::string> quoted(texts.size());
  std::ranges::transform(texts, quoted.begin(), in_quotes);
  return fmt::format("[{}]", fmt::join(quoted, ", "));
}

Draft::Draft(const InitOptions& options)
    : options_(options),
      home_(fs::weakly_canonical(fs::absolute(options.output)).parent_path()),
      folder_(is_remote(options.folder) ? normal_path(options.folder / "").parent_path()
                                        : fs::weakly_canonical(fs::absolute(options.folder))) {
  ConfigNode given;
  apply_assignments(options.assignments, given);
  // Reading makes the paths absolute, and needs some files.
  ConfigNode settings;
  const ConfigNode* data = given.find("data");
  const auto has = [&](const char* key) { return data != nullptr && data->find(key) != nullptr; };
  std::vector<std::string> assignments = options.assignments;
  for (const char* key : {"images", "masks"}) {
    if (!has(key) && !has("sources") && !has("manifest"))
      assignments.push_back(fmt::format("data.{}=.", key));
  }
  apply_assignments(assignments, settings);
  start_paths_in(std::make_shared<fs::path>(folder_),
                 *std::ranges::find(settings.children, "data", &ConfigNode::name));
  const DataConfig read = read_daemon_keys(settings).data;
  stated_keys_.options = read.options;
  stated_keys_.layers = read.layers;
  const auto glob_of = [&](const FilePattern& files) {
    return files.folder == folder_ ? files.pattern : normal_path(files.path()).string();
  };
  if (has("images")) stated_globs_.images = glob_of(read.images);
  if (has("masks")) stated_globs_.masks = glob_of(read.masks);
  if (has("classes") && !read.manifest) stated_globs_.classes = glob_of(*read.classes);
  for (const ConfigNode& entry : settings.children) {
    if (entry.name != "data") stated_.push_back({entry.name, as_yaml(entry)});
  }
  for (const ConfigNode& entry : settings.find("data")->children) {
    if (entry.name != "images" && entry.name != "masks" &&
        (entry.name != "classes" || read.manifest))
      stated_.push_back({"data." + entry.name, as_yaml(entry)});
  }
  if (const ConfigNode* patch = settings.find("patch_size"))
    stated_dimensions_ = patch->list(2, 3, "[Y, X] or [Z, Y, X], e.g. [256, 256]").size();
}

bool Draft::is_stated(std::string_view key) const {
  return std::ranges::any_of(stated_, [&](const Setting& stated) {
    return stated.key == key || (key == "n_rays" && stated.key == "rays");
  });
}

void Draft::propose(Setting setting) {
  if (is_stated(setting.key)) return;
  const auto earlier = std::ranges::find(proposed_, setting.key, &Setting::key);
  (earlier != proposed_.end() ? *earlier : proposed_.emplace_back()) = std::move(setting);
}

void Draft::propose_for(size_t source, Setting setting) {
  setting.key.insert(0, kData);
  if (sources.size() < 2) return propose(std::move(setting));
  if (!is_stated(setting.key)) sources[source].settings.push_back(std::move(setting));
}

std::string Draft::path(const std::string& glob) const {
  const std::string pattern = as_config_pattern(glob);
  if (pattern.starts_with('/') || is_remote(pattern)) return in_quotes(pattern);
  const fs::path relative = folder_.lexically_relative(home_);
  const bool is_far = options_.output == "-" || is_remote(folder_) || *relative.begin() == "..";
  std::string start = is_far ? folder_ : relative;
  if (pattern == glob && has_wildcard(glob)) start = escaped_for_glob(start);
  const std::string text = pattern == "." ? start : start == "." ? pattern : start + "/" + pattern;
  return in_quotes(text.starts_with('~') ? "./" + text : text);  // It is not the home folder.
}

std::string Draft::lines_of(const PairGlobs& globs, const std::vector<std::string>& only,
                            const std::string& indent) const {
  std::string text = line_of({"images", path(globs.images)}, indent) +
                     line_of({"masks", path(globs.masks)}, indent);
  if (!globs.classes.empty()) text += line_of({"classes", path(globs.classes)}, indent);
  if (!globs.channels.empty())
    text += line_of({"channels", quoted_list(globs.channels), "a file for each channel"}, indent);
  if (!only.empty()) text += line_of({"only", quoted_list(only)}, indent);
  return text;
}

std::string Draft::lines_of(const DraftSource& source, const std::string& indent) const {
  std::string text = lines_of(source.layout.train, source.only, indent);
  if (source.layout.validation && !is_stated("data.validation"))
    text += indent + "validation:\n" +
            lines_of(*source.layout.validation, source.only_for_validation, indent + "  ");
  for (const Setting& setting : source.settings) text += line_of(setting, indent);
  return text;
}

std::string Draft::text() const {
  std::string top;
  std::string data = sources.size() == 1 ? lines_of(sources[0], "  ") : "";
  std::string recipe;
  if (sources.size() > 1) data = "  sources:\n";
  for (size_t i = 0; sources.size() > 1 && i < sources.size(); ++i)
    data +=
        line_of({"name", in_quotes(sources[i].name)}, "    - ") + lines_of(sources[i], "      ");
  if (!unlabelled.empty() && !is_stated("data.unlabelled")) {
    std::vector<std::string> paths;
    paths.reserve(unlabelled.size());
    for (const std::string& glob : unlabelled) paths.push_back(path(glob));
    data += line_of(
        {"unlabelled", paths.size() == 1 ? paths[0] : fmt::format("[{}]", fmt::join(paths, ", ")),
         "only the split unlabelled has these"},
        "  ");
  }
  for (const auto* settings : {&stated_, &proposed_}) {
    for (const Setting& setting : *settings) {
      const bool is_data = setting.key.starts_with(kData);
      (is_data                ? data
       : settings == &stated_ ? top
                              : recipe) += line_of(setting, is_data ? "  " : "");
    }
  }
  return top + "data:\n" + data + "\n" + recipe;
}

Config Draft::config(int dimensions) const {
  Config config = read_daemon_keys(parse_yaml(text(), "", home_));
  config.dimensions = dimensions;
  return config;
}

Recipe Draft::recipe(const DataFacts& facts) const {
  return stream_recipe(read_config(parse_yaml(text(), "", home_)), "", facts);
}

}  // namespace starfeed
