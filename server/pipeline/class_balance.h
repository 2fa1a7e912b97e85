// Sampled windows so that all classes come alike.
//
// A class is picked first, then one of its objects, and then a window that shows it. Where classes
// lie mixed, that window is still mostly of the common ones. So several are picked, and those that
// bring the classes' pixels nearer to equal shares are favoured.
#pragma once

#include <map>
#include <span>
#include <vector>

#include "server/augment/random.h"
#include "server/image/source_image.h"

namespace starfeed {

class ClassBalance {
 public:
  struct Choice {
    const SourceImage* image;
    int32_t object = 0;               // The code of one that the window must show, or 0.
    std::optional<Random> placing{};  // What places the window, if that was tried out.
  };

  // The images must outlive it. Throws ConfigError if no object has a class.
  ClassBalance(std::span<const SourceImage> images, const Recipe& recipe);

  Choice choose(Random& random) const;

 private:
  // The pixels of each class that a window has, as estimated from the objects' boxes.
  using Contents = std::vector<std::pair<size_t, double>>;
  struct SortedObjects {
    std::vector<int32_t> codes;  // By their first row.
    int tallest = 0;
  };

  struct Object {
    const SourceImage* image;
    int32_t code;
  };

  Choice any_object(Random& random) const;
  std::pair<Choice, Contents> try_window(Random& random) const;
  bool is_balanced(std::span<const Contents> trials) const;
  void fit_favours(std::span<const Contents> trials);
  // Of each of the candidates. They add up to 1.
  std::vector<double> chances(std::span<const Contents> candidates) const;

  Vec3 patch_;
  Vec3 margin_;
  std::vector<std::vector<Object>> by_class_;  // Of the classes that occur.
  std::map<int32_t, size_t> class_numbers_;    // Their places there.
  std::map<const SourceImage*, SortedObjects> sorted_;
  std::vector<double> favours_;  // By class, for each of its pixels. Empty if none is needed.
};

}  // namespace starfeed
