#pragma once

#include <fftw3.h>

#include <memory>
#include <type_traits>

#include "recfourier/core/error.hpp"

namespace recfourier {

struct FftwPlanDeleter {
  void operator()(fftwf_plan plan) const { fftwf_destroy_plan(plan); }
  void operator()(fftw_plan plan) const { fftw_destroy_plan(plan); }
};
using FloatFftPlan = std::unique_ptr<std::remove_pointer_t<fftwf_plan>, FftwPlanDeleter>;
using DoubleFftPlan = std::unique_ptr<std::remove_pointer_t<fftw_plan>, FftwPlanDeleter>;

/// Turns on FFTW's own lock around its planner, so that two reconstructions can share a process.
void make_fftw_thread_safe();

/// Owns the plan that `planner` returns. Use FFTW_ESTIMATE: a measured plan changes the last bits from run to run.
template <class Planner>
auto make_fft_plan(Planner&& planner) {
  make_fftw_thread_safe();
  std::unique_ptr<std::remove_pointer_t<decltype(planner())>, FftwPlanDeleter> plan(planner());
  if (!plan) throw Error("FFTW could not plan a transform");
  return plan;
}

}  // namespace recfourier
