#include "plugin/pipeline/suspicions.hpp"

namespace recfourier {

void judge_suspicions(std::span<const metadata::Suspicion> suspicions, const Allowed& allowed, Observer& observer) {
  for (const metadata::Suspicion& suspicion : suspicions) {
    if (suspicion.stops_if_open) {
      allowed.raise(suspicion.objection, observer);
    } else {
      observer.notice(suspicion.objection.text);
    }
  }
}

}  // namespace recfourier
