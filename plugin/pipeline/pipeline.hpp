#pragma once

// A run, from options to files. Every host comes through here.

#include <functional>
#include <string>
#include <vector>

#include "recfourier/core/stopwatch.hpp"
#include "recfourier/engine/ranks.hpp"
#include "recfourier/metadata/projection_set.hpp"
#include "recfourier/plugin/reconstruct.hpp"

namespace recfourier {

struct Request {
  Options options;
  std::vector<std::string> sum_files{};  ///< For a merge, in place of the table.
  bool write_files = true;               ///< Else the options that name a map, a report or timings are ignored.
  bool keep_maps = false;                ///< Else the result's classes may be empty.
  bool ends_process = false;             ///< Then the GPUs are closed while the last files are made.
  /// For a host whose options depend on the table: reads it, and completes them. It may tell notices and warnings.
  std::function<metadata::ProjectionSet(Options&, Observer&)> read_table{};
};

struct Product {
  Result result;
  std::vector<std::string> files;  ///< The names of those that were written.
};

/// Every rank makes the same call, and only the writer's observer hears more than poll().
Product run_pipeline(const Request& request, Observer& observer, engine::Ranks& ranks,
                     Stopwatch stopwatch = Stopwatch());

/// The same from the options' `given_halves` on.
Product validate_given_halves(const Request& request, Observer& observer, Stopwatch stopwatch = Stopwatch());

/// The files that were written, and at verbosity 2 the solver's steps and the times.
void tell_ending(const Product& product, Observer& observer);

}  // namespace recfourier
