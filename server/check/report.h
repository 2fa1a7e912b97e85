// What `starfeed check` has found, before it is text, JSON or a page.
#pragma once

#include "server/config/value_types.h"

namespace starfeed {

struct Histogram {
  std::string title;
  double low = 0;
  double high = 1;
  std::vector<std::pair<std::string, std::vector<double>>>
      series;  // Each has a name, and its bins.
};

struct Report {
  // Each fact goes into all forms of the report.
  void add(const char* key, Json value, std::string_view title, std::string text) {
    facts[key] = std::move(value);
    rows.push_back({std::string(title), std::move(text)});
  }

  Json facts = Json::object();
  std::vector<std::vector<std::string>> rows;
  Json files = Json::array();  // By pair.
  std::vector<std::string> warnings;
  std::vector<std::string> errors;
  // These two are only for the page.
  std::vector<Histogram> histograms;
  std::vector<std::string> thumbnails;  // By pair: a JPEG, or nothing.

  bool is_doubtful(size_t pair) const { return !files[pair].at("warnings").empty(); }
  // The pairs' numbers, the doubtful first.
  std::vector<size_t> pairs_in_order() const {
    std::vector<size_t> order;
    for (const bool wanted : {true, false}) {
      for (size_t pair = 0; pair < files.size(); ++pair) {
        if (is_doubtful(pair) == wanted) order.push_back(pair);
      }
    }
    return order;
  }
};

}  // namespace starfeed
