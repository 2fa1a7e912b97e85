#include "server/loading/outlines/annotated_pair.h"

namespace starfeed {

AnnotatedPair::AnnotatedPair(FilePair files, std::shared_ptr<const Annotations> outlines)
    : FilePair(std::move(files)), annotations(std::move(outlines)) {
  if (annotations) uses = uses_of(*annotations, options);
}

}  // namespace starfeed
