#include "plugin/mpi/launch.hpp"

#include <fmt/core.h>

#include <array>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <filesystem>
#include <future>

#include "plugin/mpi/launcher.hpp"
#include "plugin/mpi/world.hpp"
#include "recfourier/core/error.hpp"
#include "recfourier/engine/digest.hpp"

namespace recfourier::mpi {
namespace {

constexpr std::chrono::seconds kWrappedStartLimit{45};

std::string refusal(const Launch& launch, const std::string& cause) {
  return fmt::format(
      "started as one of {} ranks ({}), but {}. Start one process, or set RECFOURIER_MPI=off to let each "
      "do a job of its own",
      launch.ranks, launch.variable, cause);
}

/// A script may start this program on only some of its ranks, and MPI would wait for the others for ever.
std::unique_ptr<engine::Ranks> start_or_give_up(const Launch& launch) {
  std::future<void> watchdog;
  std::promise<void> started;  // Its destructor wakes the watchdog, which is then waited for.
  watchdog = std::async(std::launch::async, [&launch, signal = started.get_future()] {
    if (signal.wait_for(kWrappedStartLimit) != std::future_status::timeout) return;
    fmt::print(stderr, "error: {}\n", refusal(launch, "the others did not start this program"));
    std::_Exit(1);
  });
  return start_mpi();
}

bool all_write_one_map(engine::Ranks& ranks, const std::string& output) {
  std::error_code ignored;
  const std::string path = (std::filesystem::current_path(ignored) / output).lexically_normal();
  const std::uint64_t digest = engine::Digest().add_all(path).value();
  std::array<std::size_t, 2> least{digest, ~digest};
  ranks.take_least(least);
  return least[0] == ~least[1];
}

}  // namespace

std::unique_ptr<engine::Ranks> join_ranks(const std::string& output) {
  const Launch launch = detect_launch();
  if (launch.ranks == 1) return std::make_unique<engine::Ranks>();
  if (!launch.joinable) throw Error(refusal(launch, "srun gave them no way to meet (that takes --mpi=pmix)"));

  std::unique_ptr<engine::Ranks> ranks;
  try {
    ranks = launch.wrapped ? start_or_give_up(launch) : start_mpi();
  } catch (const Error& error) {
    throw Error(refusal(launch, error.what()));
  }
  if (ranks->size() != launch.ranks) {
    const int size = ranks->size();
    ranks->finish();
    throw Error(refusal(launch, fmt::format("MPI counts {}, so the launcher belongs to another MPI library", size)));
  }
  if (all_write_one_map(*ranks, output)) return ranks;
  // The launcher only spreads separate jobs over the machines.
  ranks->finish();
  return std::make_unique<engine::Ranks>();
}

}  // namespace recfourier::mpi
