#include <yaml-cpp/eventhandler.h>
#include <yaml-cpp/yaml.h>

#include <algorithm>
#include <cerrno>
#include <fstream>
#include <set>
#include <sstream>

#include "server/common/errors.h"
#include "server/config/config_node.h"

namespace starfeed {
namespace {

namespace fs = std::filesystem;

constexpr size_t kMaxBytes = 1 << 20;
// Aliases can make a small text stand for an endless or enormous tree.
constexpr int kMaxValues = 100'000;
constexpr int kMaxDepth = 32;
constexpr size_t kMaxText = 16 << 20;
constexpr int kMaxDocuments = 100;

class Converter {
 public:
  Converter(std::string source, const fs::path& folder)
      : source_(std::move(source)), folder_(std::make_shared<const fs::path>(folder)) {}

  ConfigNode at(const YAML::Mark& mark, std::string path) const {
    ConfigNode setting;
    setting.path = std::move(path);
    setting.folder = folder_;
    if (!source_.empty()) setting.where = fmt::format("{}:{}", source_, std::max(mark.line, 0) + 1);
    return setting;
  }

  // `mark` is the key's where there is one: an empty value has its own on the next line.
  ConfigNode convert(const YAML::Node& node, const YAML::Mark& mark, std::string path, int depth) {
    ConfigNode setting = at(mark, std::move(path));
    if (++values_ > kMaxValues || depth > kMaxDepth) {
      setting.path.clear();
      setting.refuse(fmt::format("has over {} values or {} levels: check its aliases and brackets",
                                 kMaxValues, kMaxDepth));
    }
    text_ += setting.path.size() + (node.IsScalar() ? node.Scalar().size() : 0);
    if (text_ > kMaxText) {
      setting.path.clear();
      setting.refuse("stands for over 16 MiB of text: check its aliases");
    }
    if (node.IsScalar()) {
      setting.kind = ConfigNode::Kind::kScalar;
      setting.scalar = node.Scalar();
      setting.quoted = node.Tag() == "!";
    } else if (node.IsSequence()) {
      setting.kind = ConfigNode::Kind::kList;
      for (const YAML::Node& item : node) {
        const std::string place = fmt::format("{}[{}]", setting.path, setting.children.size());
        setting.children.push_back(convert(item, item.Mark(), place, depth + 1));
      }
    } else if (node.IsMap()) {
      setting.kind = ConfigNode::Kind::kMap;
      add_entries(node, depth, setting);
    }
    return setting;
  }

 private:
  void add_entries(const YAML::Node& node, int depth, ConfigNode& map) {
    std::set<std::string> seen;
    for (const auto& entry : node) {
      if (!entry.first.IsScalar()) map.refuse("has a key that is not a word: check its colons");
      const std::string name = entry.first.Scalar().substr(0, 200);
      ConfigNode child = convert(entry.second, entry.first.Mark(),
                                 map.path.empty() ? name : map.path + "." + name, depth + 1);
      if (!seen.insert(name).second) child.refuse("is given twice: remove one");
      child.name = name;
      map.children.push_back(std::move(child));
    }
  }

  std::string source_;
  std::shared_ptr<const fs::path> folder_;
  int values_ = 0;
  size_t text_ = 0;
};

// At a stray comma, yaml-cpp finds empty documents without end.
class DocumentCounter final : public YAML::EventHandler {
 public:
  void OnDocumentStart(const YAML::Mark& mark) override {
    if (++count_ > kMaxDocuments) throw YAML::ParserException(mark, "a stray comma or \"---\"");
  }
  void OnDocumentEnd() override {}
  void OnNull(const YAML::Mark&, YAML::anchor_t) override {}
  void OnAlias(const YAML::Mark&, YAML::anchor_t) override {}
  void OnScalar(const YAML::Mark&, const std::string&, YAML::anchor_t,
                const std::string&) override {}
  void OnSequenceStart(const YAML::Mark&, const std::string&, YAML::anchor_t,
                       YAML::EmitterStyle::value) override {}
  void OnSequenceEnd() override {}
  void OnMapStart(const YAML::Mark&, const std::string&, YAML::anchor_t,
                  YAML::EmitterStyle::value) override {}
  void OnMapEnd() override {}

 private:
  int count_ = 0;
};

std::vector<YAML::Node> load_documents(const std::string& yaml) {
  std::istringstream in(yaml);
  YAML::Parser parser(in);
  for (DocumentCounter counter; parser.HandleNextDocument(counter);) {
  }
  return YAML::LoadAll(yaml);
}

// yaml-cpp's own messages name none of what copying from a page brings along.
std::string_view likely_remedy(const std::string& yaml) {
  const auto has = [&](std::string_view text) { return yaml.find(text) != std::string::npos; };
  if (has("```")) return "remove the lines with ```";
  if (has("\xC2\xA0")) return "it has no-break spaces, so type its spaces again";
  if (has("\n\t")) return "indent with spaces, not tabs";
  return "check the indents and brackets, and put single quotes around text with * or \\ or : in "
         "it";
}

}  // namespace

ConfigNode parse_yaml(const std::string& yaml, const std::string& source, const fs::path& folder,
                      const std::string& path) {
  Converter converter(source, folder);
  if (yaml.size() > kMaxBytes) {
    converter.at({}, path).refuse("is over 1 MiB long: check that it is a Starfeed config");
  }
  try {
    std::vector<YAML::Node> documents = load_documents(yaml);
    std::erase_if(documents, [](const YAML::Node& document) { return document.IsNull(); });
    if (documents.empty()) return converter.at({}, path);
    if (documents.size() > 1) {
      converter.at(documents[1].Mark(), path).refuse("has a second document: remove the \"---\"");
    }
    return converter.convert(documents[0], documents[0].Mark(), path, 0);
  } catch (const YAML::Exception& error) {
    converter.at(error.mark, path)
        .refuse(fmt::format("is not valid YAML ({}): {}", error.msg, likely_remedy(yaml)));
  }
}

ConfigNode load_yaml(const fs::path& file) {
  std::ifstream in(file, std::ios::binary);
  std::string yaml(kMaxBytes + 1, '\0');
  if (in) in.read(yaml.data(), std::ssize(yaml));
  if (!in.is_open() || in.bad()) {
    throw ConfigError("{}: cannot read this config ({}): check its path.", file.string(),
                      system_message(errno));
  }
  yaml.resize(in.gcount());
  // yaml-cpp does not know lines that end in a carriage return alone.
  if (yaml.find('\n') == std::string::npos) std::replace(yaml.begin(), yaml.end(), '\r', '\n');
  return parse_yaml(yaml, file.string(), file.parent_path());
}

}  // namespace starfeed
