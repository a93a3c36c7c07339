#pragma once

// Runs the engine on images in memory, with cpu backends standing in for devices and threads for ranks.

#include <atomic>
#include <functional>
#include <set>
#include <string>
#include <vector>

#include "recfourier/engine/hardware.hpp"
#include "support/gaussian_set.hpp"
#include "support/scratch_folder.hpp"

namespace recfourier::test {

/// For each class its half maps, if it has halves, then its full map.
using Maps = std::vector<Volume>;

/// The largest relative difference between corresponding maps.
double largest_difference(const Maps& maps, const Maps& expected);

/// A make-believe device.
struct Card {
  /// It holds this many planes of one pair of sums, and a batch.
  std::size_t planes = 1'000'000;
  std::size_t count = 1;
  bool host_has_room = true;  ///< For the sums. Else they go to scratch files.
  int threads = 2;
};

/// Calls `work` for each of `count` ranks at once.
void on_ranks(int count, const std::function<void(engine::Ranks&)>& work);

class Rig {
 public:
  explicit Rig(const Settings& settings = {}, int classes = 1, int halves = 1, int box = 16, int count = 120);

  /// Makes an image a thousand times as bright. expected() then leaves it out.
  void spoil(std::uint32_t id);

  /// From one cpu backend for each class, without the engine.
  Maps expected() const;
  /// Calls `poll` where the engine would look for a signal.
  Maps run(const Card& card, const std::function<void()>& poll = {});
  /// One rank for each card.
  Maps run_ranks(const std::vector<Card>& cards, const std::function<void(int rank)>& poll = {});

  engine::EngineOptions options;
  ScratchFolder folder;
  std::atomic<std::size_t> images_read = 0;
  int passes = 0;

 private:
  engine::Job job();
  engine::Hardware hardware(const Card& card) const;
  Maps run_rank(const Card& card, engine::Ranks& ranks, const std::function<void()>& poll);

  ImageSet set_;
  Plan plan_;
  engine::SumLayout layout_;
  std::string stack_;
  std::set<std::uint32_t> spoiled_;
};

}  // namespace recfourier::test
