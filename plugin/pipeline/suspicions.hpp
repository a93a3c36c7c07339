#pragma once

#include <span>

#include "recfourier/core/observer.hpp"
#include "recfourier/metadata/suspicion.hpp"

namespace recfourier {

/// For values that the images have not cleared: throws Error for those that stop a run, and tells of the others.
void judge_suspicions(std::span<const metadata::Suspicion> suspicions, const Allowed& allowed, Observer& observer);

}  // namespace recfourier
