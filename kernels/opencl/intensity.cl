// Applies a sample's intensity steps in one pass. A work-item has the four values that share one
// Philox counter: see GaussianNoise in sample_plan.h.

// Philox4x32-10 (Salmon et al. 2011).
void philox(uint* words, uint key0, uint key1) {
  for (int round = 0; round < 10; ++round) {
    const ulong first = (ulong)words[0] * 0xD2511F53u;
    const ulong second = (ulong)words[2] * 0xCD9E8D57u;
    words[0] = (uint)(second >> 32) ^ words[1] ^ key0;
    words[1] = (uint)second;
    words[2] = (uint)(first >> 32) ^ words[3] ^ key1;
    words[3] = (uint)first;
    key0 += 0x9E3779B9u;
    key1 += 0xBB67AE85u;
  }
}

void add_noise(__global const struct OpTable* op, ulong counter, float* values) {
  uint words[4] = {(uint)counter, (uint)(counter >> 32), 0, 0};
  philox(words, op->key[0], op->key[1]);
  for (int i = 0; i < 4; i += 2) {
    const float radius = sqrt(-2.0f * log((float)((words[i] >> 8) + 1) * 0x1p-24f));
    const float angle = (float)as_int(words[i + 1]) * (M_PI_F * 0x1p-32f);
    values[i] += op->first * (radius * ((words[i + 1] & 1) ? -cos(angle) : cos(angle)));
    values[i + 1] += op->first * (radius * sin(angle));
  }
}

KERNEL apply_intensity(Tables tables, __global float* images) {
  const Patch patch = (Patch)tables;
  const Sample sample = sample_table(tables, get_global_id(1));
  const size_t count = (size_t)volume_of(patch->patch) * patch->channels;
  const size_t counter = get_global_id(0);
  const size_t first = counter / 16 * 64 + counter % 16;
  if (first >= count) return;
  __global float* image = images + get_global_id(1) * count;

  float values[4];
  for (int i = 0; i < 4; ++i) values[i] = first + 16 * i < count ? image[first + 16 * i] : 0.0f;
  for (int n = 0; n < sample->op_count; ++n) {
    __global const struct OpTable* op =
        (__global const struct OpTable*)(tables + sample->ops_at) + n;
    if (op->kind == kScaleShift) {
      for (int i = 0; i < 4; ++i) values[i] = values[i] * op->first + op->second;
    } else {
      add_noise(op, counter, values);
    }
  }
  for (int i = 0; i < 4 && first + 16 * i < count; ++i) image[first + 16 * i] = values[i];
}
