// The first stage of a data set: all of the config's files, whole, each in its split.
#pragma once

#include "server/dataset/load_frames.h"
#include "server/loading/outlines/outline_survey.h"
#include "server/loading/psf_files.h"

namespace starfeed {

struct LoadedFiles {
  std::vector<LoadedPair> pairs;  // By their numbers. None is cut or resampled.
  OutlineSurvey outlines;
  ClassTables tables;
  PsfFiles psfs;
  std::vector<FilePair> unlabelled;
};

LoadedFiles load_files(const LoadContext& context);

}  // namespace starfeed
