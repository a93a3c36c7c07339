#pragma once

#include <cstddef>
#include <span>
#include <string>

namespace recfourier::engine {

/// The processes that share one job. This class is a process on its own, and plugin/mpi derives from it.
/// Every rank makes the collective calls in the same order, from the thread that joined.
class Ranks {
 public:
  Ranks() = default;
  Ranks(const Ranks&) = delete;
  Ranks& operator=(const Ranks&) = delete;
  virtual ~Ranks() = default;

  virtual int rank() const { return 0; }
  virtual int size() const { return 1; }
  /// The same, among the ranks on this machine.
  virtual int node_rank() const { return 0; }
  virtual int node_size() const { return 1; }
  /// Whether this is the one rank that prints and writes files.
  bool is_writer() const { return rank() == 0; }

  /// Collective. Ranks that pass false make no further collective call but this and finish(). The writer passes true.
  virtual void keep_only(bool /*working*/) {}
  /// Collective. Replaces each value by the least over the ranks.
  virtual void take_least(std::span<std::size_t> /*values*/) {}
  /// Collective. The writer's values become the total over the ranks.
  virtual void add_at_writer(std::span<float> /*values*/) {}
  /// Collective. Every rank's bytes become the writer's.
  virtual void share_from_writer(std::span<std::byte> /*bytes*/) {}

  /// Collective, and the last call of a run that went well.
  virtual void finish() {}
  /// Under MPI, prints `message` as one line and ends every rank with `status`.
  /// A process on its own returns at once, and reports for itself.
  virtual void abort(const std::string& /*message*/, int /*status*/) {}
};

}  // namespace recfourier::engine
