#pragma once

// Each format's reader fills a SetBuilder's rows. It throws Error if the file cannot be read as a particle table at
// all.

#include <functional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "metadata/reading/set_builder.hpp"
#include "metadata/star/star_file.hpp"

namespace recfourier::metadata {

void read_xmipp_rows(SetBuilder& builder, const StarFile& file, std::span<const Block* const> blocks);
void read_relion_rows(SetBuilder& builder, const StarFile& file, std::span<const Block* const> blocks);
void read_cryosparc_rows(SetBuilder& builder, const Source& source);

/// Whether RELION's label, in any letter case, is of a value that an optics group holds.
bool is_relion_group_label(std::string_view label);

/// The image column of an Xmipp block, under any of its names.
Column xmipp_image_column(const Block& block);

/// Reads any of the three into `set`, and returns problems in it. `block_pattern` is the text before an @, or empty.
void read_table(ProjectionSet& set, Source source, const std::string& block_pattern, const ReadOptions& options);

// What the two text formats share.

/// "block@file", or the name of a file that exists as it stands.
struct BlockName {
  std::string pattern;
  std::string path;
};
BlockName split_block_name(const std::string& name);

/// The block of that name. Otherwise the pattern is a regular expression, by Xmipp's rules. Throws Error for no match.
std::vector<const Block*> match_blocks(const StarFile& file, const std::string& pattern);

/// Reads the rest of a row, whose image is already known. Returns false if the row is disabled.
using RowReader = std::function<bool(int worker, Record& record, Row& row)>;

/// Gives a block's rows to the builder, numbered after `rows_before`.
void read_block(SetBuilder& builder, const StarFile& file, const Block& block, std::size_t rows_before,
                const Column& image, const RowReader& read);

/// Tells the builder of the stacks that a block names which is not read.
void skip_block(SetBuilder& builder, const StarFile& file, const Block& block);

/// The group of the rows that have this record's text in `columns`. `make` reads it from the record.
const Interner<Group>::Entry& group_of(SetBuilder& builder, int worker, Record& record, std::size_t block_line,
                                       std::span<const Column> columns, const std::function<Group()>& make);

/// For a row whose CTF is not applied: tells the builder if it has one.
void note_unapplied_defocus(SetBuilder& builder, const Record& record, const Column& defocus);

/// Gives a row the filament of its tube's number in its micrograph. It lies in the record's scratch.
void read_filament(Record& record, const Column& micrograph, const Column& tube, Row& row);

/// The columns that say where a particle was picked.
struct PickColumns {
  Column micrograph, x, y;

  explicit operator bool() const { return micrograph && x && y; }
  Pick read(const Record& record, double unit_angstrom) const;
};

/// Refuses a table without a viewing direction, and tells of any other column of the pose that is missing.
void check_pose_columns(SetBuilder& builder, std::span<const Column, 5> rot_tilt_psi_x_y,
                        std::span<const std::string_view, 5> names);

}  // namespace recfourier::metadata
