#include "analysis/regions.hpp"

#include <algorithm>
#include <cstddef>
#include <numeric>
#include <utility>

namespace recfourier::analysis {
namespace {

class DisjointSets {
 public:
  explicit DisjointSets(std::size_t count) : parents_(count) { std::iota(parents_.begin(), parents_.end(), 0); }

  std::size_t root(std::size_t member) {
    while (parents_[member] != member) member = parents_[member] = parents_[parents_[member]];
    return member;
  }
  void join(std::size_t a, std::size_t b) {
    const auto [low, high] = std::minmax({root(a), root(b)});
    parents_[high] = low;
  }

 private:
  std::vector<std::size_t> parents_;
};

/// Calls touch(i, j) for each run i of `before` that overlaps the run j of `after`, which lies `rows` further on.
template <class Touch>
void for_overlaps(const std::vector<Run>& before, const std::vector<Run>& after, int rows, Touch touch) {
  for (std::size_t i = 0, j = 0; i < before.size() && j < after.size();) {
    const Run& a = before[i];
    const Run& b = after[j];
    if (a.y + rows == b.y && a.first < b.end && b.first < a.end) touch(i, j);
    ++(std::pair(a.y + rows, a.end) < std::pair(b.y, b.end) ? i : j);
  }
}

}  // namespace

bool spread_marks(Runs& planes) {
  std::vector<std::size_t> starts{0};
  for (const std::vector<Run>& plane : planes) starts.push_back(starts.back() + plane.size());
  DisjointSets regions(starts.back());
  for (std::size_t z = 0; z < planes.size(); ++z) {
    const auto join_from = [&](std::size_t from_z, int rows) {
      for_overlaps(planes[from_z], planes[z], rows,
                   [&](std::size_t i, std::size_t j) { regions.join(starts[from_z] + i, starts[z] + j); });
    };
    join_from(z, 1);
    if (z > 0) join_from(z - 1, 0);
  }
  std::vector<bool> is_marked(starts.back());
  const auto for_runs = [&](auto visit) {
    std::size_t index = 0;
    for (std::vector<Run>& plane : planes) {
      for (Run& run : plane) visit(run, is_marked[regions.root(index++)]);
    }
  };
  bool found = false;
  for_runs([&](const Run& run, auto region) {
    if (run.is_marked) region = found = true;
  });
  for_runs([](Run& run, bool region) { run.is_marked = region; });
  return found;
}

}  // namespace recfourier::analysis
