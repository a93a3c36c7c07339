#pragma once

// A project's table of tomograms, the tables of their tilts, and the headers of their images.

#include <map>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "metadata/reading/set_builder.hpp"
#include "metadata/tomography/series.hpp"

namespace recfourier::metadata::tomography {

/// The path of a file that a project names. Projects all use the same names, so the project's own file goes before one
/// in the working directory. Throws Error if there is none. `what` is for the message.
std::string find_file(const PathSearch& paths, const std::string& what, const std::string& name);

class Tomograms {
 public:
  /// Reads every series of the file. What is wrong with one is left in its `problem`.
  Tomograms(SetBuilder& builder, const std::string& path);

  const std::string& path() const { return path_; }
  /// In the file's order.
  std::span<const Series> series() const { return series_; }
  /// Null if there is none.
  const Series* find(std::string_view name) const;
  /// For one of series().
  std::size_t index_of(const Series& one) const { return &one - series_.data(); }
  void set_hand(const Series& one, int hand) { series_[index_of(one)].hand = hand; }

  /// Whether particles could be cut out of some series, as far as the name of its first image shows.
  bool has_images() const;
  /// Lists the files of the series that are `used` as the set's stacks, and tells each tilt its image. Sets a series'
  /// `problem` if an image is missing.
  void open_images(SetBuilder& builder, const std::vector<bool>& used);

 private:
  std::string path_;
  PathSearch paths_;
  std::vector<Series> series_;
  std::map<std::string, std::size_t, std::less<>> by_name_;
};

}  // namespace recfourier::metadata::tomography
