// Renders the generated samples of a launch: one work-item per pixel.

KERNEL render_scene(Patch patch, __global float* images, __global int* labels) {
  const Sample sample = sample_table(patch, get_global_id(1));
  const int pixel = get_global_id(0);
  if (pixel >= patch->pixels || !sample->is_generated) return;
  const size_t out = get_global_id(1) * patch->pixels + pixel;
  Ints lists = ints_at(patch, sample->scene_at);
  TABLE struct SceneTable* scene = (TABLE struct SceneTable*)(lists + lists[kSceneTableList]);
  TABLE struct SceneObject* objects = (TABLE struct SceneObject*)(lists + lists[kObjectList]);
  TABLE struct SceneArm* arms = (TABLE struct SceneArm*)(lists + lists[kArmList]);
  TABLE float* weights = (TABLE float*)(lists + lists[kWeightList]);

  int at[3];
  unflatten(patch->shape, pixel, at);
  const int bands = (patch->shape[1] + kBandRows - 1) / kBandRows;
  Ints starts = lists + lists[kBandStartList] + at[0] / kBandPlanes * bands + at[1] / kBandRows;
  const int flat = scene->is_flat;
  const int above = at[1] - at[1] % kCoarseRows;
  const struct ScenePlace place =
      place_between(place_at(flat, scene, at[0], above, at[2]),
                    place_at(flat, scene, at[0], above + kCoarseRows, at[2]), at[1]);
  struct Nearest nearest = no_object(scene);
  for (int i = starts[0]; i < starts[1]; ++i) {
    TABLE struct SceneObject* object = objects + lists[lists[kBandObjectList] + i];
    bool reaches = true;
    for (int axis = 0; axis < 3; ++axis)
      reaches &= at[axis] >= object->lo[axis] && at[axis] < object->hi[axis];
    if (reaches) nearest = add_object(flat, nearest, object, arms, place.at, at[2]);
  }
  float layers[kLayerCount];
  labels[out] = (int)shade(flat, scene, nearest, place, layers);
  for (int c = 0; c < patch->channels; ++c)
    images[out * patch->channels + c] =
        c < scene->channels ? mix_layers(scene, weights + c * kLayerCount, layers) : 0;
}
