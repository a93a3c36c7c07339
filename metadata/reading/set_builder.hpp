#pragma once

// A ProjectionSet while it is being read. A format's reader fills the rows. Then open_stacks(), resolve_optics() and
// check_rows(), which know no format, turn it into the set.

#include <atomic>
#include <cstdint>
#include <functional>
#include <limits>
#include <set>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "metadata/reading/how_read.hpp"
#include "metadata/reading/interner.hpp"
#include "metadata/reading/path_search.hpp"
#include "recfourier/metadata/projection_set.hpp"
#include "recfourier/metadata/value_checks.hpp"

namespace recfourier::metadata {

/// ImageRef::image of a reference that has no number.
inline constexpr std::uint32_t kWholeFile = std::numeric_limits<std::uint32_t>::max();

/// The values that many rows share, as the table states them.
struct Group {
  Optics optics{.pixel_angstrom = 0};  ///< The box and the pixel size are 0 unless they are stated.
  double rank = 0;                     ///< The lowest gives the map its box and pixel size.
  ParticleCtf ctf{};                   ///< For the columns that the rows lack.
  bool shifts_in_angstrom = false;     ///< The rows' shifts still wait for a pixel size.
  bool micrograph_pixel = false;       ///< The pixel size is the micrographs', and the particles' may differ.
  std::string mtf_file{};
  double mtf_pixel_angstrom = 0;
  double pick_unit_angstrom = 0;  ///< The pixel of the micrographs that were picked from, if it is stated.
  bool negated = false;           ///< The images have the opposite of the usual contrast.
  bool phase_flipped = false;     ///< The table says so of the images,
  bool ctf_corrected = false;     ///< or that they were corrected.
  std::string problem{};

  /// For a row's shift. Without a pixel size it stays in angstroms.
  float to_pixels(double shift_angstrom) const {
    return static_cast<float>(optics.pixel_angstrom > 0 && !shifts_in_angstrom ? shift_angstrom / optics.pixel_angstrom
                                                                               : shift_angstrom);
  }
};

/// One row as a format's reader gives it.
struct Row {
  Particle particle{};  ///< Its `optics` is an id from SetBuilder::group().
  RowInfo info{};
  std::string_view stack{};
  std::uint32_t image = kWholeFile;
  std::string_view filament{};    ///< Any bytes that the segments of one helical tube share, and no others.
  std::string_view micrograph{};  ///< Or its tilt series. Empty if the table does not say.
  Pick pick{};                    ///< Kept if the reader has called expect_picks().
};

class SetBuilder {
 public:
  static constexpr int kMostThreads = 32;

  /// Fills `result`, which also takes the notices and problems.
  SetBuilder(ProjectionSet& result, const ReadOptions& read_options, const std::string& table_path);

  ProjectionSet& set;
  HowRead& how;         ///< The set's.
  ReadOptions options;  ///< Its `ctf` is `from_table` only until the reader calls find_ctf().
  const PathSearch paths;
  /// Until the last steps, ImageRef::stack and Particle::optics are ids in these.
  Interner<std::monostate> stack_names;
  Interner<Group> groups;
  Interner<std::monostate> unused_stack_names;  ///< Of rows that are left out. No output may replace these either.
  /// Set by a reader that meets a defocus other than 0 while no CTF is applied.
  std::atomic<bool> has_unapplied_defocus = false;
  /// Columns of the CTF that the table lacks, and that were taken as 0.
  std::string_view missing_cs_column;
  std::string_view missing_defocus_angle_column;

  int threads() const { return static_cast<int>(workers_.size()); }
  bool applies_ctf() const { return options.ctf != CtfMode::none; }
  /// For "... needs the voltage".
  std::string_view ctf_option() const;
  /// A reader says first whether the table has a CTF's columns, which decides CtfMode::from_table.
  void find_ctf(bool has_columns);
  /// Whether the CTF is applied only because the table has one.
  bool is_ctf_optional() const { return is_ctf_optional_; }

  /// A notice is kept once.
  void notice(std::string text);
  /// So is a warning.
  void warning(std::string text);
  void problem(std::string text);
  /// A problem of the table as a whole, whose name goes before the text.
  void table_problem(std::string_view text);
  void row_problem(const RowInfo& row, std::string_view text);
  /// A table_problem() that --allow overrules. Returns whether it stands.
  bool object(Check check, std::string text);

  /// Workers may call the next seven at once, between begin_rows() and end_rows(), once for each row.
  void begin_rows(std::size_t count);
  /// After begin_rows(), and before the workers start.
  void expect_picks() { set.picks.resize(set.row_count); }
  /// The group of every row with this key. `make` runs once for a key, under a lock, and may add notices.
  const Interner<Group>::Entry& group(int worker, std::string_view key, const std::function<Group()>& make);
  /// Whether to read a row, which `passes` the conditions or does not. If not, it must be passed over.
  bool chooses(const RowInfo& row, bool passes);
  void pass_over(int worker, std::string_view stack);
  void accept(int worker, const Row& row);
  void reject(int worker, const RowInfo& row, std::string_view problem);
  void disable(int worker, std::string_view stack = {});
  /// For a stack that is named, but not by a row of the set.
  void mention(int worker, std::string_view stack);
  /// For rows that may prove to be the tilts of particles: all are read, and choose_late() follows.
  void put_off_choice();
  /// Drops the rows that were not chosen. The tilts of a particle go as its first does, and share one index.
  void choose_late();
  /// Keeps the accepted rows.
  void end_rows();
  /// Takes out the rows whose RowInfo::row was set to 0, and numbers the others anew.
  void compact_rows();
  /// For ReadOptions::need_micrographs, once the set has its last rows and its stacks.
  void list_micrographs();

 private:
  struct RowProblem {
    RowInfo row;
    std::string text;
  };
  struct alignas(128) Worker {
    Interner<std::monostate>::Cache stack_names;
    Interner<std::monostate>::Cache unused_stack_names;
    Interner<std::monostate>::Cache filaments;
    Interner<std::monostate>::Cache micrographs;
    Interner<Group>::Cache groups;
    std::vector<RowProblem> problems;
    std::size_t problem_count = 0;
    std::size_t disabled_count = 0;
    std::size_t unselected_count = 0;
  };
  bool is_indexed(std::size_t index) const;
  void number_filaments();

  bool is_ctf_optional_;
  std::vector<Worker> workers_;
  Interner<std::monostate> filaments_;
  Interner<std::monostate> micrographs_;
  std::vector<std::uint32_t> micrograph_by_row_;  ///< From 1, or 0 for none. Empty unless they are needed.
  std::set<std::string> noticed_;
  std::size_t notices_before_rows_ = 0;
  std::vector<std::uint8_t> passed_;  ///< By row, while the choice is put off.
};

/// Puts ProjectionSet::micrographs in order, and lists only those that have particles, once each.
void order_micrographs(ProjectionSet& set);

/// "run.star, row 7, line 31".
std::string row_location(const std::string& table, const RowInfo& row);

/// Finds the stacks, reads their headers, and checks the rows' image numbers against them.
void open_stacks(SetBuilder& builder);
/// In its place with ReadOptions::stand_in. Stacks that exist still give their box and pixel size, and count as inputs.
void stand_in_for_stacks(SetBuilder& builder);
/// Settles each row's box and pixel size, and makes the set's optics groups.
void resolve_optics(SetBuilder& builder);
/// Checks the rows' values, and tells what will not be applied.
void check_rows(SetBuilder& builder);
/// Judges the units, and leaves out the rows that are far from their peers.
void check_plausibility(SetBuilder& builder);

}  // namespace recfourier::metadata
