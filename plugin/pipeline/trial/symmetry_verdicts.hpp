#pragma once

// The verdicts on --sym, in words.

#include <functional>
#include <string>

#include "plugin/pipeline/trial/findings.hpp"
#include "recfourier/analysis/trial/symmetry.hpp"
#include "recfourier/metadata/projection_set.hpp"
#include "recfourier/plugin/options.hpp"

namespace recfourier {

/// The particles of one table and class, about the map's centre.
struct Specimen {
  std::string name;  ///< Such as "the particles of class 2".
  trial::Sample& sample;
  /// The same images, with nothing beyond a radius in angstroms.
  std::function<trial::Sample(double)> within;
};

/// Whether --sym is a plain i or ih, and a table's program may mean i1 by that.
bool is_icosahedral_setting_open(const metadata::ProjectionSet& set, const Options& options);
/// 1 for i1, or 2 for i2. Adds an objection if the images cannot tell, or if there are none.
int choose_icosahedral_setting(trial::Sample* sample, const Options& options, Findings& findings, Observer& observer);
/// --sym with that setting.
std::string with_icosahedral_setting(const std::string& symmetry, int setting);

/// Whether --sym is a dihedral group that the tables' programs set on different axes.
bool are_dihedral_axes_open(const metadata::ProjectionSet& set, const Options& options);

/// Whether the particles have `given`, which is the group of --sym.
trial::SymmetryVerdict judge_symmetry(const Specimen& specimen, const trial::Group& given,
                                      const metadata::ProjectionSet& set, const Options& options, Findings& findings,
                                      Observer& observer);
/// Whether they were refined with a larger group.
void look_for_forgotten_symmetry(const Specimen& specimen, const trial::Group& given, const metadata::Format& format,
                                 Findings& findings);

}  // namespace recfourier
