#include "server/check/page.h"

#include <absl/strings/escaping.h>
#include <fmt/format.h>

#include <pugixml.hpp>
#include <sstream>

#include "server/common/text.h"

namespace starfeed {
namespace {

using Node = pugi::xml_node;
using Attributes = std::initializer_list<std::pair<const char*, std::string>>;

// Without the characters that XML escapes.
constexpr const char* kStyle = R"(
body { font: 15px/1.4 system-ui, sans-serif; margin: 2em; color: #222 }
th { text-align: left; padding-right: 1.5em; vertical-align: top; white-space: nowrap }
section { display: flex; flex-wrap: wrap; gap: 1em; align-items: flex-start }
figure { margin: 0; overflow-wrap: anywhere; font-size: 13px }
figure p { margin: .2em 0 }
.pair { width: min-content; min-width: 96px }
.doubtful { width: 288px; padding: 6px; background: #fff3e0; border: 1px solid #e69f00 }
.error { color: #b00020 }
li { overflow-wrap: anywhere }
img { display: block }
)";
constexpr const char* kColours[] = {"#0072b2", "#e69f00"};

Node add(Node parent, const char* tag, std::string_view text = {}, Attributes attributes = {}) {
  Node node = parent.append_child(tag);
  if (!text.empty()) node.text() = printable(text).c_str();
  for (const auto& [name, value] : attributes) node.append_attribute(name) = value.c_str();
  return node;
}

size_t size_of(Node node) {
  std::ostringstream out;
  node.print(out, "", pugi::format_raw | pugi::format_no_empty_element_tags);
  return out.view().size();
}

void add_histogram(Node parent, const Histogram& histogram) {
  constexpr double kWidth = 400;
  constexpr double kHeight = 130;
  const Node figure = add(parent, "figure");
  const Node caption = add(add(figure, "figcaption"), "b", histogram.title);
  const Node svg =
      add(figure, "svg", "", {{"viewBox", "-20 0 440 150"}, {"width", "440"}, {"role", "img"}});
  for (size_t i = 0; i < histogram.series.size(); ++i) {
    const auto& [name, bins] = histogram.series[i];
    const double highest = *std::ranges::max_element(bins);
    std::string path = fmt::format("M0 {}", kHeight);
    for (const double count : bins) {
      path += fmt::format("V{:.1f}h{:.2f}", kHeight * (1 - count / highest),
                          kWidth / static_cast<double>(bins.size()));
    }
    add(svg, "path", "",
        {{"d", fmt::format("{}V{}Z", path, kHeight)}, {"fill", kColours[i]}, {"opacity", "0.7"}});
    if (histogram.series.size() > 1)
      add(caption, "span", " \u25a0 " + name, {{"style", fmt::format("color: {}", kColours[i])}});
  }
  for (const double share : {0.0, 0.25, 0.5, 0.75, 1.0}) {
    add(svg, "text", fmt::format("{:.3g}", std::lerp(histogram.low, histogram.high, share)),
        {{"x", fmt::to_string(share * kWidth)}, {"y", "146"}, {"text-anchor", "middle"}});
  }
}

void add_classes(Node parent, const Json& counts) {
  constexpr int kMostShown = 100;
  const Node figure = add(parent, "figure");
  add(add(figure, "figcaption"), "b", "Training objects by class");
  const Node table = add(figure, "table");
  const Json& most = *std::max_element(counts.begin(), counts.end());
  int shown = 0;
  for (const auto& entry : counts.items()) {
    if (shown++ == kMostShown) break;
    const Node row = add(table, "tr");
    add(row, "th", entry.key());
    add(add(row, "td"), "meter", "", {{"value", entry.value().dump()}, {"max", most.dump()}});
    add(row, "td", entry.value().dump());
  }
}

void add_messages(Node body, const char* kind, const std::vector<std::string>& messages) {
  constexpr size_t kMostShown = 100;
  if (messages.empty()) return;
  Node parent = add(body, "details");
  if (messages.size() <= 10) parent.append_attribute("open");
  add(parent, "summary", count_of(std::ssize(messages), kind), {{"class", kind}});
  const Node list = add(parent, "ul", "", {{"class", kind}});
  for (size_t i = 0; i < std::min(messages.size(), kMostShown); ++i) add(list, "li", messages[i]);
  if (messages.size() > kMostShown) add(list, "li", "The command has printed the rest.");
}

Node add_pair(Node parent, const Json& row, const std::string& thumbnail) {
  constexpr size_t kMostWarnings = 8;
  const Json& warnings = row["warnings"];
  const std::string name = row["name"];
  const std::string facts =
      fmt::format("{}{}, {}", row.contains("source") ? row["source"].get<std::string>() + ", " : "",
                  row["split"].get<std::string>(), count_of(row["labelled_objects"], "object"));
  if (thumbnail.empty() && warnings.empty()) return add(parent, "li", name + ": " + facts);
  const Node figure =
      add(parent, "figure", "", {{"class", warnings.empty() ? "pair" : "doubtful"}});
  if (!thumbnail.empty()) {
    add(figure, "img", "",
        {{"src", "data:image/jpeg;base64," + absl::Base64Escape(thumbnail)}, {"alt", name}});
  }
  const Node caption = add(figure, "figcaption");
  add(caption, "b", name);
  add(caption, "p", facts);
  for (size_t i = 0; i < std::min(warnings.size(), kMostWarnings); ++i)
    add(caption, "p", warnings[i].get<std::string>() + ".");
  return figure;
}

void add_pairs(Node body, const Report& report) {
  constexpr size_t kMostBytes = 9'000'000;
  const std::vector<size_t> order = report.pairs_in_order();
  size_t bytes = size_of(body);
  std::string_view heading;
  Node parent;
  for (size_t i = 0; i < order.size(); ++i) {
    if (bytes > kMostBytes) {
      add(body, "p",
          fmt::format("The page is full: `starfeed check --json` has the other {}.",
                      count_of(static_cast<int64_t>(order.size() - i), "pair")));
      return;
    }
    const size_t pair = order[i];
    const std::string thumbnail = pair < report.thumbnails.size() ? report.thumbnails[pair] : "";
    const bool is_listed = thumbnail.empty() && !report.is_doubtful(pair);
    const std::string_view wanted = report.is_doubtful(pair) ? "Doubtful pairs"
                                    : is_listed              ? "Pairs without room for a picture"
                                                             : "Pairs with nothing to report";
    if (std::exchange(heading, wanted) != wanted) {
      add(body, "h2", heading);
      parent = add(body, is_listed ? "ul" : "section");
    }
    bytes += size_of(add_pair(parent, report.files[pair], thumbnail));
  }
}

}  // namespace

std::string page_of(const Report& report) {
  pugi::xml_document document;
  document.append_child(pugi::node_doctype).set_value("html");
  const Node html = add(document, "html", "", {{"lang", "en"}});
  const Node head = add(html, "head");
  add(head, "meta", "", {{"charset", "utf-8"}});
  add(head, "meta", "",
      {{"http-equiv", "Content-Security-Policy"},
       {"content", "default-src 'none'; img-src data:; style-src 'unsafe-inline'"}});
  add(head, "title", "Starfeed: your data");
  add(head, "style").text() = kStyle;
  const Node body = add(html, "body");
  add(body, "h1", "Your data");
  const Node table = add(body, "table");
  for (const std::vector<std::string>& cells : report.rows) {
    const Node row = add(table, "tr");
    add(row, "th", cells[0]);
    add(row, "td", cells[1]);
  }
  add_messages(body, "error", report.errors);
  add_messages(body, "warning", report.warnings);
  const Node charts = add(body, "section", "", {{"style", "margin-top: 1em"}});
  for (const Histogram& histogram : report.histograms) add_histogram(charts, histogram);
  if (report.facts.contains("classes")) add_classes(charts, report.facts["classes"]);
  add(body, "p", "To see a pair larger: starfeed preview CONFIG --image NAME");
  add_pairs(body, report);
  std::ostringstream out;
  document.save(
      out, "", pugi::format_raw | pugi::format_no_declaration | pugi::format_no_empty_element_tags);
  return std::move(out).str();
}

}  // namespace starfeed
