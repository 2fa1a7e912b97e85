#include "server/config/config.h"

#include <fmt/format.h>
#include <gmock/gmock.h>

#include "server/common/errors.h"

namespace starfeed {
namespace {

using testing::HasSubstr;
using testing::ThrowsMessage;

constexpr std::string_view kData = "data: {images: i, masks: m}\n";

Config read(std::string_view yaml) {
  return read_config(parse_yaml(std::string(yaml), "c.yaml", "/base"));
}
// `extra` starts on line 3.
std::string flat(std::string_view extra) {
  return fmt::format("{}patch_size: [64, 60]\n{}", kData, extra);
}
std::string solid(std::string_view extra) {
  return fmt::format("{}patch_size: [8, 16, 16]\n{}", kData, extra);
}
std::string with_data(std::string_view keys) {
  return fmt::format("patch_size: [8, 8]\ndata:\n  images: i\n  masks: m\n  {}", keys);
}

TEST(Config, HasTheDocumentedDefaults) {
  const Config config = read(flat(""));
  EXPECT_EQ(config.service.listen.host, "127.0.0.1");
  EXPECT_EQ(config.service.listen.port, 50051);
  EXPECT_EQ(config.data.images.path(), "/base/i");
  EXPECT_EQ(config.data.fill_holes, std::nullopt);
  EXPECT_EQ(
      recipe_json(stream_recipe(config, "", {})),
      R"({"seed":0,"batch_size":4,"patch_size":[64,60],"foreground_prob":0.9,"targets":["stardist"],)"
      R"("n_rays":32,"grid":[1,1],"completion_crop":32,"shape_completion":false,)"
      R"("sampling":{"images":"uniform","windows":"uniform","class_balance":0.0},)"
      R"("border":"mirror","dtype":"float32","augment":[]})");
  EXPECT_EQ(stream_recipe(read(solid("")), "", {}).stardist.ray_count, 96);
}

TEST(Config, RefusesWithFileLineAndRemedy) {
  const std::pair<std::string, std::string> cases[] = {
      {flat("data_gen_devise: cpu"),
       R"(c.yaml:3: unknown key "data_gen_devise"; did you mean "data_gen_device"?)"},
      {flat("train_batch_size: 2"), R"(did you mean "batch_size"?)"},
      {flat("zzz: 1"), "c.yaml:3: unknown key \"zzz\"; use one of: data, "},
      {flat("grid: [2, 8]"),
       "c.yaml:3: grid 8 does not divide patch_size 64x60: change the "
       "patch's 60 to 64"},
      {flat("grid: [3, 1]"), "c.yaml:3: grid must be powers of two (1, 2, 4, ...), but is [3, 1]."},
      {flat("grid: [1, 2, 2]"), "c.yaml:3: grid must be 2 numbers"},
      {",", "is not valid YAML (a stray comma"},
      {"{seed: 1},", "is not valid YAML (a stray comma"},
      {flat(fmt::format("x: [&a {}, {}]", std::string(500'000, 'a'),
                        fmt::join(std::vector<std::string>(40, "*a"), ", "))),
       "over 16 MiB of text"},
      {flat("batch_size: four"), "c.yaml:3: batch_size must be a whole number from 1 to 4096"},
      {flat("batch_size: '4'"), "but is \"4\""},
      {flat("batch_size: 2.5"), "batch_size must be a whole number"},
      {flat("foreground_prob: 0,9"), "foreground_prob must be a number from 0 to 1, but is 0,9"},
      {flat("foreground_prob: nan"), "foreground_prob must be a number"},
      {flat("seed: -1"), "c.yaml:3: seed must be"},
      {flat("n_rays: 2"), "n_rays must be a whole number from 3"},
      {flat("seed: 1\nseed: 2"), "c.yaml:4: seed is given twice"},
      {flat("dtype: float64"), "dtype must be float32 or float16"},
      {flat("anisotropy: [2, 1, 1]"), "anisotropy is for 3D patches only"},
      {flat("listen: 50051"), "listen must be HOST:PORT"},
      {flat("listen: localhost:70000"), "listen must be HOST:PORT"},
      {flat("threads: 0"), "threads must be"},
      {flat("data_gen_device: gpu"), "c.yaml:3: data_gen_device must be cpu, opencl ("},
      {flat("data_gen_device: opencl:3b:00"), "data_gen_device must be cpu, opencl ("},
      {flat("training_devices: 0"), "training_devices must be auto, or a list"},
      {flat("training_devices: [cuda:0]"), "training_devices[0] must be an index, UUID or PCI"},
      {flat("device_memory: 1024"), "device_memory must be a size with its unit"},
      {flat("device_memory: -1GiB"), "device_memory must be a size with its unit"},
      {flat("use_gpu: false"), "c.yaml:3: use_gpu is not a key here. In StarDist it only moves"},
      {flat("---\nseed: 1"), "c.yaml:4: the config has a second document"},
      {flat("grid: [1, 1"), "is not valid YAML"},
      {"```yaml\n" + flat("```"), "remove the lines with ```"},
      {flat("augment:\n\t- noise: {}"), "indent with spaces, not tabs"},
      {"seed:\u00a01\n" + flat(""), "it has no-break spaces"},
      {flat("augment: &a [*a]"), "check its aliases"},
      {flat("augment:\n- noise\n- flip_rot90"), "c.yaml:5: augment[1] is a geometric step after"},
      {flat("augment:\n- nois: {}"), R"(c.yaml:4: unknown step "nois"; did you mean "noise"?)"},
      {flat("augment:\n- noise: {sigm: 1}"), R"("augment[0].noise.sigm"; did you mean "sigma"?)"},
      {flat("augment:\n- noise: 0.1"), "augment[0].noise must be a map with keys such as"},
      {flat("augment:\n- noise:\n  sigma: 1"), "one step with its parameters inside it"},
      {flat("augment:\n- noise: {sigma: [2, 1]}"), "sigma is reversed: write [1, 2]"},
      {flat("augment:\n- noise: {p: 2}"), "noise.p must be a number from 0 to 1"},
      {flat("augment:\n- flip_rot90: {axes: ZYX}"), "turns Z, but the patch is 2D"},
      {flat("augment:\n- flip_rot90: {axes: XX}"), "axes must be YX"},
      {solid("anisotropy: [2, 1, 1]\naugment: [{flip_rot90: {axes: ZYX}}]"), "would swap Z and Y"},
      {solid("anisotropy: [0, 1, 1]"), "anisotropy[0] must be a number"},
      {solid("rays: [[0, 0, 1], [0, 0, 0]]"), "rays[1] is too short"},
      {solid("rays: [[0, 0, 1]]\nn_rays: 5"), "c.yaml:4: n_rays is 5, but rays lists 1"},
      {with_data("normalize: {pmin: 50, pmax: 10}"),
       "c.yaml:5: data.normalize must be a pmin below"},
      {with_data("normalize: {pmin: 1, divide_by: 2}"), "has both divide_by and percentiles"},
      {with_data("normalize: null"), "data.normalize must be none, "},
      {with_data("validation: 15"), "data.validation must be a number from 0 to 1"},
      {with_data("validation: {images: v}"), "c.yaml:5: data.validation.masks is missing"},
      {with_data("fill_holes: maybe"), "data.fill_holes must be true or false"},
      {with_data("axes: ZZYX"), "data.axes must be"},
      {with_data("mask_axes: ZY"), "data.mask_axes must be"},
      {with_data("mask_kind: semantic"), "data.mask_kind must be auto or labels"},
      {with_data("channels: 1"), "data.channels must be a list of channels"},
      {with_data("manifest: a.csv"), "data.images cannot go with data.manifest"},
      {"patch_size: [8, 8]\ndata: {sources: [{images: a}]}", "data.sources[0].masks is missing"},
      {flat("memory_limit: 1KiB"), "memory_limit must be at least 1MiB"},
      {std::string(kData), "patch_size is missing: add it"},
      {"", "data is missing"},
      {"[1]", "the config must be a map"},
  };
  for (const auto& each : cases) {
    EXPECT_THAT([&] { read(each.first); }, ThrowsMessage<ConfigError>(HasSubstr(each.second)))
        << each.first;
  }
}

TEST(Config, RefusesImpossibleStepsAndTargets) {
  const std::pair<std::string, std::string> cases[] = {
      {flat("augment: [{scale: {factor: {x: [2, 1]}}}]"),
       "scale.factor.x is reversed: write [1, 2]"},
      {flat("augment: [{scale: {factor: 0}}]"), "factor must be a number from 0.05 to 20"},
      {flat("augment: [{scale: {factor: {x: 2}, axes: X}}]"),
       "axes cannot go with values per axis"},
      {flat("augment: [{blur: {sigma: {z: 1}}}]"),
       "blur.sigma.z is for 3D patches only: remove it"},
      {flat("augment: [{blur: {sigma: {w: 1}}}]"), "unknown key \"augment[0].blur.sigma.w\""},
      {solid("augment: [{blur: {sigma: [1, 2, 2]}}]"), "or one of those per axis, as in {y: 1"},
      {flat("augment: [{rotate: {angle: 3}}]"), "use one of: degrees, axes, p."},
      {flat("augment: [{rotate: {channels: [0]}}]"), "unknown key"},
      {flat("augment: [{rotate: {axes: X}}]"), "rotate turns Z, but the patch is 2D"},
      {flat("augment: [{flip: {axes: Z}}]"), "flip flips Z, but the patch is 2D"},
      {flat("augment: [{elastic: {points: 2.5}}]"), "points must be a whole number from 2 to 32"},
      {flat("augment: [depth_attenuation]"),
       "c.yaml:3: augment[0].depth_attenuation is a 3D step, but the patch is 2D: remove it"},
      {flat("augment: [{one_of: [drop_planes]}]"), "one_of[0].drop_planes is a 3D step"},
      {flat("augment: [{psf: {axial: 4}}]"), "psf.axial is for 3D patches only"},
      {flat("augment: [{psf: {names: [a]}}]"), "which the config's data.psfs lacks"},
      {with_data("psfs: {a: b}\naugment: [{psf: {names: [a], lateral: 2}}]"),
       "cannot go with names"},
      {solid("augment: [{drop_planes: {count: [1, 8]}}]"),
       "could drop all of the patch's 8 planes"},
      {flat("augment: [{clip: {low: [0, 2]}}]"), "could have low (2) above high (1)"},
      {flat("augment: [{noise: {channels: [1, 1]}}]"), "channels[1] is listed twice"},
      {flat("augment: [{noise: {channels: 0}}]"), "channels must be a list of channels"},
      {flat("augment: [{stain: {channels: [0, 1]}}]"), "needs three channels"},
      {flat("augment: [{stain: {per_channel: true}}]"), "unknown key"},
      {flat("augment: [one_of]"), "one_of.steps is missing"},
      {flat("augment: [{one_of: []}]"), "must be a list of 1 to 4096 steps"},
      {flat("augment: [{one_of: [blur, rotate]}]"),
       "one_of[1] is a geometric step, but one_of picks"},
      {flat("augment: [{one_of: [{one_of: [blur]}]}]"), "is a one_of inside another"},
      {flat("augment: [{one_of: [blur]}, rotate]"), "is a geometric step after"},
      {flat("n_classes: 2"), "n_classes is above 1, but nothing gives the objects' classes"},
      {flat("sampling: {class_balance: 0.5}"), "class_balance needs the objects' classes"},
      {flat("sampling: {images: large}"), "must be uniform or by_area or by_objects"},
      {flat("shape_completion: true"), "would crop 32 pixels off each side of a 64x60 patch"},
      {flat("shape_completion: true\ngrid: [4, 2]\ncompletion_crop: 6"), "change 6 to 8"},
      {solid("shape_completion: true"), "shape_completion is for 2D patches only"},
  };
  for (const auto& each : cases) {
    EXPECT_THAT([&] { read(each.first); }, ThrowsMessage<ConfigError>(HasSubstr(each.second)))
        << each.first;
  }
}

TEST(Config, RefusesStepsThatTheChannelsDoNotAllow) {
  const std::tuple<int, std::string, std::string> cases[] = {
      {1, "stain", "augment[0].stain is a colour step, but the images have 1 channel: remove it"},
      {2, "hue_saturation", "is a colour step, but the images have 2 channels"},
      {4, "stain", "which of the 4 channels are red, green and blue"},
      {2, "{blur: {channels: [2]}}", "blur.channels[0] is 2, but the images have 2 channels"},
      {1, "drop_channels", "would leave nothing of the images' 1 channel: remove it"},
      {3, "{drop_channels: {channels: [0], count: 2}}", "could drop more channels than it lists"},
  };
  for (const auto& each : cases) {
    const std::string yaml = flat("augment: [" + std::get<1>(each) + "]");
    EXPECT_THAT([&] { stream_recipe(read(yaml), "", {.channels = std::get<0>(each)}); },
                ThrowsMessage<ConfigError>(HasSubstr(std::get<2>(each))));
  }
}

TEST(Config, EveryStepReadsBackAsItself) {
  const Config config = read(solid(
      "augment: [flip, {rotate: {axes: X}}, {scale: {factor: {z: [1, 2]}}}, scale, shear, "
      "translate, "
      "{elastic: {points: {y: [2, 4]}, axes: YX}}, {gamma: {channels: [2, 0], per_channel: true}}, "
      "contrast, poisson, blur, sharpen, psf, defocus, illumination, depth_attenuation, "
      "low_resolution, {cutout: {size: {x: 3}}}, drop_planes, drop_channels, invert, clip, "
      "salt_and_pepper, hue_saturation, stain, {one_of: {steps: [{noise: {p: 0.1}}], p: 0.5}}]"));
  const std::string json = recipe_json(stream_recipe(config, "", {}));
  EXPECT_THAT(json, HasSubstr(R"({"rotate":{"degrees":[0.0,360.0],"axes":"ZY","p":1.0}})"));
  EXPECT_EQ(recipe_json(stream_recipe(read(solid("")), json, {3})), json);
}

TEST(Config, ReadsSizesInEitherKindOfUnit) {
  EXPECT_EQ(read(flat("")).device.memory_bytes, std::nullopt);
  EXPECT_EQ(read(flat("device_memory: 1.5GiB")).device.memory_bytes, 3 << 29);
  EXPECT_EQ(read(flat("device_memory: 500 mb")).device.memory_bytes, 500'000'000);
}

TEST(Config, AssignmentsReachNestedKeysAndLaterOnesWin) {
  const std::vector<std::string> assignments{"data.images=a=b", "data.masks=m", "patch_size=[8, 8]",
                                             "data.normalize=none", "data.normalize.pmin=3"};
  const Config config = load_config(std::nullopt, assignments);
  EXPECT_EQ(config.data.images.path(), "a=b");
  EXPECT_EQ(config.data.options.normalize.pmin, 3);
  EXPECT_FALSE(config.data.options.normalize.divide_by);
}

TEST(Config, AStreamOverridesOnlyTheRecipe) {
  const Config config = read(solid("n_rays: 10\nbatch_size: 2"));
  const Recipe recipe = stream_recipe(config, R"({"rays": [[0, 0, 1]], "seed": 7})", {3});
  EXPECT_EQ(recipe.stardist.ray_count, 1);
  EXPECT_EQ(recipe.batch_size, 2);
  EXPECT_EQ(recipe.seed, 7);
  EXPECT_THAT([&] { stream_recipe(config, R"({"data": {"images": "x"}})", {3}); },
              ThrowsMessage<ConfigError>(HasSubstr("data is not part of the recipe")));
  EXPECT_THAT([&] { stream_recipe(config, R"({"patch_size": [8, 8]})", {3}); },
              ThrowsMessage<ConfigError>(HasSubstr("3 numbers, as the daemon's data is 3D")));
}

TEST(Config, AResolvedRecipeReadsBackAsItself) {
  const Config config =
      read(solid("rays: [[0.1, 0.2, 0.97]]\nanisotropy: auto\naugment: [flip_rot90, intensity]"));
  const std::string json = recipe_json(stream_recipe(config, "", {3, Anisotropy{2.5, 1, 1.1}}));
  EXPECT_THAT(json, HasSubstr(R"("anisotropy":[2.5,1.0,1.1])"));
  EXPECT_EQ(recipe_json(stream_recipe(read(solid("")), json, {3})), json);
}

}  // namespace
}  // namespace starfeed
