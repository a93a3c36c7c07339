#include "engine/rig.hpp"

#include <gtest/gtest.h>

#include <algorithm>
#include <barrier>
#include <fstream>
#include <numeric>

#include "engine/on_threads.hpp"
#include "recfourier/cpu/cpu_backend.hpp"

namespace recfourier::test {
namespace {

struct Meeting {
  explicit Meeting(int ranks) : barrier(ranks), values(ranks) {}
  std::barrier<> barrier;
  std::vector<void*> values;
};

class ThreadRank final : public engine::Ranks {
 public:
  ThreadRank(Meeting& meeting, int rank) : meeting_(meeting), rank_(rank) {}
  int rank() const override { return rank_; }
  int size() const override { return static_cast<int>(meeting_.values.size()); }
  void take_least(std::span<std::size_t> values) override {
    combine(values, [](std::size_t a, std::size_t b) { return std::min(a, b); });
  }
  void add_at_writer(std::span<float> values) override { combine(values, std::plus{}); }

 private:
  template <class T, class Operation>
  void combine(std::span<T> values, Operation operation) {
    meeting_.values[rank_] = values.data();
    meeting_.barrier.arrive_and_wait();
    std::vector<T> result(values.size());
    std::copy_n(static_cast<T*>(meeting_.values[0]), result.size(), result.begin());
    for (int other = 1; other < size(); ++other) {
      std::transform(result.begin(), result.end(), static_cast<T*>(meeting_.values[other]), result.begin(), operation);
    }
    meeting_.barrier.arrive_and_wait();
    std::ranges::copy(result, values.begin());
  }

  Meeting& meeting_;
  int rank_;
};

class Poller final : public Observer {
 public:
  explicit Poller(std::function<void()> poll) : poll_(std::move(poll)) {}
  void poll() override {
    if (poll_) poll_();
  }

 private:
  std::function<void()> poll_;
};

void finish_class(Finisher& backend, const std::vector<int>& sums, Maps& maps) {
  FinishRequest full{.sums = sums, .keep_sums = false};
  if (sums.size() > 1) {
    for (const int sum : sums) maps.push_back(backend.finish({.sums = {sum}}).volume);
    full.regularizing_fsc.assign(maps.back().box / 2 + 1, 0.8);
  }
  maps.push_back(backend.finish(full).volume);
}

}  // namespace

double largest_difference(const Maps& maps, const Maps& expected) {
  if (maps.size() != expected.size() || maps.empty()) return 1;
  double largest = 0;
  for (std::size_t i = 0; i < maps.size(); ++i) {
    const double difference = map_difference(maps[i], expected[i]);
    if (!(difference <= largest)) largest = difference;
  }
  return largest;
}

void on_ranks(int count, const std::function<void(engine::Ranks&)>& work) {
  Meeting meeting(count);
  engine::on_threads(count, [&](std::size_t i) {
    ThreadRank rank(meeting, static_cast<int>(i));
    work(rank);
  });
}

// The noise makes every image count: without it, a lost image would hardly change the map.
Rig::Rig(const Settings& settings, int classes, int halves, int box, int count)
    : set_(gaussian_set(box, count * classes * halves, 0.5)),
      plan_(settings, set_.optics),
      layout_{std::vector<int>(classes), halves},
      stack_(folder / "stack") {
  std::iota(layout_.classes.begin(), layout_.classes.end(), 1);
  for (Particle& particle : set_.particles) particle.sum = particle.id * 7 / 3 % (classes * halves);
  std::ofstream(stack_) << "Its images are in memory.";
}

void Rig::spoil(std::uint32_t id) {
  for (float& pixel : set_.images.at(id)) pixel *= 1000;
  spoiled_.insert(id);
}

Maps Rig::expected() const {
  Maps maps;
  for (std::uint32_t position = 0; position < layout_.classes.size(); ++position) {
    ImageSet members{.optics = set_.optics, .particles = {}, .images = {}};
    for (Particle particle : set_.particles) {
      if (particle.sum / layout_.halves != position || spoiled_.contains(particle.id)) continue;
      members.images.push_back(set_.images[particle.id]);
      particle.id = members.particles.size();
      particle.sum %= layout_.halves;
      members.particles.push_back(particle);
    }
    const auto backend = cpu::make_backend(plan_, {.sum_count = layout_.halves});
    insert_all(*backend, plan_, members);
    finish_class(*backend, layout_.halves > 1 ? std::vector{0, 1} : std::vector{0}, maps);
  }
  return maps;
}

engine::Job Rig::job() {
  const auto read = [this](std::span<const Particle> particles, std::byte* out) {
    for (const Particle& particle : particles) {
      const auto bytes = std::as_bytes(std::span(set_.images[particle.id]));
      out = std::ranges::copy(bytes, out).out;
    }
    images_read += particles.size();
  };
  return {.particles = set_.particles,
          .layout = layout_,
          .format_of = [](const Particle&) { return PixelFormat{}; },
          .read = read,
          .locate =
              [this](const Particle& particle) {
                return engine::ImageLocation{stack_, particle.id};
              }};
}

engine::Hardware Rig::hardware(const Card& card) const {
  // A batch takes one plane's worth of it, and a finish takes four.
  const std::size_t plane = cpu::memory_need(plan_, 1).plane_bytes;
  engine::Hardware result{.make_backend = {},
                          .workers = card.count,
                          .threads = card.threads,
                          .on_device = true,
                          .need = {plane, plane, plane, 4 * plane, 4 * plane},
                          .backend_bytes = (card.planes + 1) * plane,
                          .host_bytes = std::size_t{1} << 30U};
  result.make_backend = [this, card](BackendOptions backend, std::size_t /*worker*/) {
    EXPECT_LE(held_planes(plan_, backend).count * backend.sum_count, card.planes);
    backend.memory_bytes = BackendOptions{}.memory_bytes;
    return cpu::make_backend(plan_, backend);
  };
  if (!card.host_has_room) {
    const engine::MemoryProblem problem = engine::memory_problem(plan_, layout_, result, options);
    result.host_bytes = problem.extra_host_bytes + problem.least_disk_finish_bytes;
    EXPECT_EQ(engine::plan_memory(engine::memory_problem(plan_, layout_, result, options)).finish,
              engine::FinishPlace::disk);
  }
  return result;
}

Maps Rig::run_rank(const Card& card, engine::Ranks& ranks, const std::function<void()>& poll) {
  Maps maps;
  Poller poller(poll);
  const auto running = engine::reconstruct(plan_, job(), hardware(card), options, poller, ranks);
  while (const auto sums = running->next()) finish_class(sums->backend, sums->sums, maps);
  running->remove_checkpoint();
  if (ranks.is_writer()) passes = running->pass_count();
  return maps;
}

Maps Rig::run(const Card& card, const std::function<void()>& poll) {
  engine::Ranks alone;
  return run_rank(card, alone, poll);
}

Maps Rig::run_ranks(const std::vector<Card>& cards, const std::function<void(int rank)>& poll) {
  std::vector<Maps> maps(cards.size());
  on_ranks(static_cast<int>(cards.size()), [&](engine::Ranks& rank) {
    maps[rank.rank()] = run_rank(cards[rank.rank()], rank, [&] {
      if (poll) poll(rank.rank());
    });
  });
  for (std::size_t i = 1; i < maps.size(); ++i) EXPECT_TRUE(maps[i].empty());
  return std::move(maps.front());
}

}  // namespace recfourier::test
