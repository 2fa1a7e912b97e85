#include "server/loading/outlines/read_outlines.h"

#include "server/loading/outlines/canvas.h"
#include "server/loading/read_image.h"
#include "server/pairing/coco_index.h"
#include "server/pairing/guesses.h"

namespace starfeed {

Annotations read_outlines(const FilePair& files, AnnotationFormat format) {
  return read_annotations(files.mask, format, [&] {
    const bool as_shown = files.options.orientation != Orientation::kStored;
    const AnnotatedPair bare(files);
    const Vec3 shape =
        CanvasAxes(bare, read_image(files, {.with_values = false, .as_shown = as_shown}))
            .canvas()
            .shape;
    return std::array{shape[kY], shape[kX]};
  });
}

std::vector<AnnotatedPair> read_outlines(std::span<const FilePair> pairs, ThreadPool& pool,
                                         Problems& problems) {
  std::vector<std::shared_ptr<Annotations>> read(pairs.size());
  pool.parallel_for(std::ssize(pairs), 1, [&](int64_t i, int64_t /*end*/) {
    const FilePair& pair = pairs[i];
    attempt_with(pair, problems, [&] { refuse_guess(pair.mask); });
    if (!pair.has_outlines() || pair.format == AnnotationFormat::kCoco) return;
    attempt_with(pair, problems, [&] {
      Annotations annotations = read_outlines(pair, *pair.format);
      annotations.settle_polygons(pair.options.mask_kind != MaskKind::kLabels);
      read[i] = std::make_shared<Annotations>(std::move(annotations));
    });
  });
  // By split, so that no file for judging a model changes what it learns.
  std::map<Split, int64_t> largest;
  for (size_t i = 0; i < pairs.size(); ++i) {
    int64_t& most = largest[pairs[i].split];
    if (read[i]) most = std::max(most, read[i]->largest(&Annotation::is_detected));
  }
  std::map<std::filesystem::path, CocoIndex> indices;  // For a manifest's rows.
  std::vector<AnnotatedPair> result;
  for (size_t i = 0; i < pairs.size(); ++i) {
    const FilePair& pair = pairs[i];
    if (read[i]) read[i]->largest_elsewhere = largest[pair.split];
    std::shared_ptr<const Annotations> annotations = read[i] ? read[i] : pair.coco_entry;
    attempt_with(pair, problems, [&] {
      if (pair.format != AnnotationFormat::kCoco || annotations) return;
      annotations = indices.try_emplace(pair.mask, pair.mask).first->second.find(pair.image);
      if (annotations) return;
      throw DataError("{} does not list {}: correct the manifest's row.", pair.mask.string(),
                      pair.image.string());
    });
    if (annotations || !pair.has_outlines()) result.emplace_back(pair, annotations);
  }
  return result;
}

}  // namespace starfeed
