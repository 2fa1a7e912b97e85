#include "server/dataset/load_layers.h"

#include <map>

namespace starfeed {
namespace {

LoadedPair as_image(const LoadedPair& pair, const FilePair::LayerFile& layer) {
  LoadedPair result{pair.files, pair.number, pair.split, pair.parts};
  FilePair& files = result.files;
  files.image = layer.path;
  files.channel_files.clear();
  files.classes = files.outlines_beside = files.all_cells = "";
  files.is_gold_truth = false;
  ReadOptions& options = files.options;
  options.axes = layer.axes;
  options.channels.clear();
  options.colours = Colours::kAsStored;
  options.normalize = {.divide_by = 1};
  options.is_nearest = layer.is_nearest;
  return result;
}

void attach(LoadedPair& layer, size_t number, LoadedPair& pair) {
  std::map<std::tuple<int64_t, Vec3, Vec3>, SourceImage*> by_place;
  for (SourceImage& frame : layer.frames)
    by_place[{frame.frame, frame.origin, frame.mask.shape}] = &frame;
  for (SourceImage& frame : pair.frames) {
    const auto found = by_place.find({frame.frame, frame.origin, frame.mask.shape});
    if (found == by_place.end()) {
      throw DataError(
          "{} is not of the size of {}: export it at that size, or give the layer `axes`.",
          layer.files.image.string(), pair.files.image.string());
    }
    frame.layers[number] = std::make_shared<SourceImage>(std::move(*found->second));
  }
}

}  // namespace

double bytes_in_memory(std::span<const LoadedPair> pairs) {
  size_t bytes = 0;
  for (const LoadedPair& pair : pairs) {
    for (const SourceImage& frame : pair.frames) bytes += frame.bytes_with_layers(false);
  }
  return static_cast<double>(bytes);
}

std::vector<int> load_layers(std::span<LoadedPair> pairs, size_t count, LoadContext context) {
  const double in_use_before = context.memory_in_use;
  context.channels.reset();
  std::vector<int> channels(count);
  for (size_t number = 0; number < count; ++number) {
    std::vector<LoadedPair> layers;
    std::vector<LoadedPair*> owners;
    for (LoadedPair& pair : pairs) {
      for (SourceImage& frame : pair.frames) frame.layers.resize(count);
      const auto& files = pair.files.layers;
      if (pair.frames.empty() || number >= files.size() || files[number].path.empty()) continue;
      layers.push_back(as_image(pair, files[number]));
      owners.push_back(&pair);
    }
    context.memory_in_use = in_use_before + bytes_in_memory(pairs);
    layers = load_frames(std::move(layers), {}, context);
    for (size_t i = 0; i < layers.size(); ++i) {
      const bool is_attached =
          !layers[i].frames.empty() && attempt_with(layers[i].files, context.problems, [&] {
            channels[number] = layers[i].frames[0].channels();
            attach(layers[i], number, *owners[i]);
          });
      if (!is_attached) owners[i]->frames.clear();
    }
  }
  return channels;
}

}  // namespace starfeed
