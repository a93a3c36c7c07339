#include "recfourier/core/fft.hpp"

#include <mutex>

namespace recfourier {

void make_fftw_thread_safe() {
  // FFTW's planner is process-wide, so the switch that guards it has to be.
  static std::once_flag once;
  std::call_once(once, [] {
    fftwf_make_planner_thread_safe();
    fftw_make_planner_thread_safe();
  });
}

}  // namespace recfourier
