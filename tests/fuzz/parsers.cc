// A libFuzzer target for each of our parsers. STARFEED_FUZZ names the one to run. A parser may
// accept its input or throw an Error; anything else is a finding.
#include <spdlog/spdlog.h>

#include <cstdlib>
#include <fstream>
#include <map>

#include "server/config/all_errors.h"
#include "server/config/config.h"
#include "server/formats/readers.h"
#include "server/formats/tiff_description.h"
#include "server/loading/class_table.h"
#include "server/loading/load_pair.h"
#include "server/loading/outlines/outline_survey.h"
#include "server/loading/outlines/outlined_frames.h"
#include "server/network/announcement.h"
#include "server/pairing/coco_index.h"
#include "server/pairing/data_files.h"
#include "server/pairing/name_affixes.h"
#include "server/service/parse_request.h"
#include "starfeed/v1/starfeed.pb.h"

namespace starfeed {
namespace {

namespace fs = std::filesystem;

struct Scratch {
  Scratch() {
    std::string name = fs::temp_directory_path() / "starfeed-fuzz-XXXXXX";
    if (mkdtemp(name.data()) == nullptr) std::abort();
    folder = name;
  }
  Scratch(const Scratch&) = delete;
  Scratch& operator=(const Scratch&) = delete;
  ~Scratch() {
    std::error_code error;
    fs::remove_all(folder, error);
  }

  fs::path folder;
};

fs::path saved(const fs::path& name, std::string_view bytes) {
  static const Scratch kScratch;
  fs::path file = kScratch.folder / name;
  fs::create_directories(file.parent_path());
  std::ofstream(file, std::ios::binary) << bytes;
  return file;
}

// An input that stands for several files has them between these marks.
std::string_view take_part(std::string_view& input) {
  constexpr std::string_view kMark = "<<>>";
  const std::string_view part = input.substr(0, input.find(kMark));
  input.remove_prefix(std::min(part.size() + kMark.size(), input.size()));
  return part;
}

void config(std::string_view input) {
  ConfigNode settings = parse_yaml(std::string(input), "c.yaml", "");
  Problems problems(Problems::Mode::kCollect);
  read_past_faults(settings, problems,
                   [&] { recipe_json(stream_recipe(read_config(settings), "", {})); });
}

// TIFF, PNG, JPEG, BMP or NumPy, as an image and its mask: also the axes, the mask and the pixels.
void pair(std::string_view input) {
  if (input.find("\x89HDF") != std::string::npos) return;  // Another process reads that.
  const fs::path image = saved("image", take_part(input));
  FilePair files{"a", image, saved("mask", input)};
  files.options.mask_kind = static_cast<MaskKind>(input.size() / 2 % 4);
  if (input.size() % 5 == 0) files.options.mask_channels = {1, 2, kUnusedChannel, 3};
  if (input.empty()) files.mask.clear();
  load_pair(AnnotatedPair(files), {true, static_cast<int>(2 + input.size() % 2)},
            {1 << 16, MetadataBudget(0)}, [](const SourceImage&) {});
}

// Outlines, and the labels that they give a small stack.
template <AnnotationFormat kFormat>
void outlines(std::string_view input) {
  const fs::path file = saved(input.starts_with("PK")                              ? "a.zip"
                              : input.starts_with("II") || input.starts_with("MM") ? "a.tif"
                                                                                   : "a.roi",
                              input);
  FilePair pair{"a", "a.tif", file};
  if (input.size() % 3 == 0) pair.options.regions = {"R"};
  const AnnotatedPair files(pair,
                            kFormat == AnnotationFormat::kCoco
                                ? CocoIndex(file).find(pair.image)
                                : std::make_shared<Annotations>(read_annotations(file, kFormat, [] {
                                    return std::array{32, 32};
                                  })));
  if (!files.annotations) return;
  const OutlineSurvey survey({&files, 1});
  const Canvas canvas{1, {1 + static_cast<int>(input.size() % 2), 32, 32}};
  int64_t overlaps = 0;
  for (const auto& entry : outlined_frames(files, canvas, 3))
    entry.second.paint({{}, canvas.shape}, overlaps);
}

void volume_file(std::string_view input) {
  const bool is_nifti = input.find("n+") != std::string::npos;
  read_array(saved(is_nifti ? "a.nii" : "a.mrc", input), {.most_bytes = 1 << 12});
}

void npz(std::string_view input) {
  const fs::path file = saved("a.npz", input);
  for (const std::string& name : arrays_in(file))
    read_array(file.string() + ":" + name, {.most_bytes = 1 << 12});
}

void tiff_description(std::string_view input) {
  for (const int pages : {1, 6}) {
    const TiffStack stack =
        describe_stack("a", std::string(input), {{'Y', 4}, {'X', 5}, {'S', 1}}, pages, {1, 1});
    if (!stack.places.empty() && std::ssize(stack.places) != pages) std::abort();
  }
}

void zarr(std::string_view input) {
  const bool modern = input.find("zarr_format\": 3") != std::string::npos;
  const fs::path root =
      saved(modern ? "3.zarr/zarr.json" : "2.zarr/.zattrs", take_part(input)).parent_path();
  saved(root / "0" / (modern ? "zarr.json" : ".zarray"), take_part(input));
  saved(root / "0" / (modern ? "c/0/0" : "0.0"), input);
  read_array(root, {.most_bytes = 1 << 12});
}

void class_table(std::string_view input) {
  const FilePair files{"a.tif", "images/a.tif", "masks/a.tif"};
  const ClassTable table(
      saved(input.starts_with('{') || input.starts_with('[') ? "c.json" : "c.csv", input),
      {&files, 1});
  table.classes_of(files, {{1, 1, 1}, {}, {0, 1, 2}});
}

void manifest(std::string_view input) {
  DataConfig data;
  data.manifest = {"data.manifest", "", saved("m.csv", input)};
  Problems problems(Problems::Mode::kCollect);
  find_files(data, problems);
}

void names(std::string_view input) {
  for (const Role role : {Role::kImage, Role::kMask}) pairing_key(input, role, Likeness::kAnyAffix);
  const Location location{std::string(input)};
  if (location.container.string() + location.inside != input) std::abort();
  parse_device_spec(std::string(input));
}

void request(std::string_view input) {
  constexpr int kMaxFields = 32;
  v1::StreamRequest message;
  parse_request(input, kMaxFields, message);
  if (message.fetch().items_size() > kMaxFields) std::abort();
}

// By announcing, which reads the list and looks up no name.
void address_list(std::string_view input) { const Announcement own(saved("list", input), "a:1"); }

}  // namespace
}  // namespace starfeed

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" int LLVMFuzzerTestOneInput(const uint8_t* bytes, size_t size) {
  using namespace starfeed;
  static const auto kTarget = [] {
    spdlog::set_level(spdlog::level::off);
    const std::map<std::string, void (*)(std::string_view)> targets{
        {"config", config},
        {"pair", pair},
        {"tiff_description", tiff_description},
        {"zarr", zarr},
        {"volume", volume_file},
        {"geojson", outlines<AnnotationFormat::kGeoJson>},
        {"imagej", outlines<AnnotationFormat::kImageJ>},
        {"labkit", outlines<AnnotationFormat::kLabkit>},
        {"imagescope", outlines<AnnotationFormat::kImageScope>},
        {"labelme", outlines<AnnotationFormat::kLabelMe>},
        {"yolo", outlines<AnnotationFormat::kYolo>},
        {"napari", outlines<AnnotationFormat::kNapari>},
        {"npz", npz},
        {"coco", outlines<AnnotationFormat::kCoco>},
        {"class_table", class_table},
        {"manifest", manifest},
        {"names", names},
        {"request", request},
        {"address_list", address_list}};
    const char* name = std::getenv("STARFEED_FUZZ");
    return targets.at(name == nullptr ? "" : name);
  }();
  try {
    kTarget({reinterpret_cast<const char*>(bytes), size});
  } catch (const Error&) {
    return 0;
  }
  return 0;
}
