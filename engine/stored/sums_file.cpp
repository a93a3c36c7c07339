#include "engine/stored/sums_file.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "engine/stored/seal.hpp"
#include "recfourier/core/error.hpp"
#include "recfourier/core/limits.hpp"
#include "recfourier/engine/digest.hpp"

namespace recfourier::engine {
namespace {

using io::hdf5::Node;

constexpr std::int32_t kFormatVersion = 2;

std::string format_name(SumsKind kind) { return kind == SumsKind::sums ? "recfourier sums" : "recfourier checkpoint"; }

std::size_t pair_count(const SumLayout& layout) { return layout.classes.size() * layout.halves; }

io::hdf5::Shape sums_shape(Grid grid, const SumLayout& layout) {
  const auto size = static_cast<std::uint64_t>(grid.size);
  return {pair_count(layout) * size, size, static_cast<std::uint64_t>(grid.row_length()), 3};
}

/// 24 bits, which a float holds exactly, and never 0, so that a plane that was not written cannot pass.
float checksum(std::span<const float> plane) {
  return static_cast<float>(std::max<std::uint64_t>(1, Digest().add_all(plane).value() >> 40U));
}

void write_provenance(Node& root, const Provenance& provenance) {
  root.set_text("symmetry", provenance.symmetry);
  if (provenance.weighted) root.set_number<std::int32_t>("weighted", *provenance.weighted ? 1 : 0);
  root.set_number<std::int32_t>("split_by_filament", provenance.split_by_filament ? 1 : 0);
  root.set_number<std::int32_t>("independent_halves", provenance.independent_halves ? 1 : 0);
  if (!provenance.warnings.empty()) root.set_texts("warnings", provenance.warnings);
}

Provenance read_provenance(const Node& root) {
  Provenance provenance{.symmetry = root.text("symmetry").value_or(""),
                        .split_by_filament = root.number<std::int32_t>("split_by_filament").value_or(0) != 0,
                        .independent_halves = root.number<std::int32_t>("independent_halves").value_or(1) != 0,
                        .warnings = root.texts("warnings")};
  if (const auto weighted = root.number<std::int32_t>("weighted")) provenance.weighted = *weighted != 0;
  return provenance;
}

void write_header(Node& root, const SumsHeader& header) {
  root.set_text("format", format_name(header.kind));
  root.set_number("format_version", kFormatVersion);
  root.set_text("program_version", RECFOURIER_VERSION);
  root.set_text("input", header.input);
  write_provenance(root, header.provenance);
  root.set_number<std::int32_t>("warnings_are_harmless", header.warnings_are_harmless ? 1 : 0);
  root.set_number<std::int32_t>("halves", header.layout.halves);
  root.write_dataset<std::int32_t>("classes", header.layout.classes);
  root.write_dataset<std::int64_t>("particles", header.particles);

  Node parameters = root.create_group("parameters");
  for (const auto& [name, value] : header.parameters.values) parameters.set_text(name, value);
  std::vector<double> operators;
  for (const Matrix3& matrix : header.parameters.symmetry) {
    for (const Vector3& row : matrix) operators.insert(operators.end(), row.begin(), row.end());
  }
  parameters.write_dataset<double>("symmetry", operators);

  std::vector<std::int64_t> marks;
  for (std::size_t pair = 0; pair < header.marks.size(); ++pair) {
    for (const std::int64_t mark : header.marks[pair])
      marks.insert(marks.end(), {static_cast<std::int64_t>(pair), mark});
  }
  root.write_dataset<std::int64_t>("marks", marks);

  if (header.kind == SumsKind::checkpoint) {
    root.set_number("table_digest", header.table_digest);
    root.set_number("stacks_digest", header.stacks_digest);
    root.write_dataset<std::int64_t>("inserted", header.inserted);
    root.write_dataset<std::int64_t>("contrasts", header.survey.contrasts);
    if (!header.survey.left_out.empty()) root.write_dataset<std::int64_t>("left_out", header.survey.left_out);
  }
}

[[noreturn]] void damaged(const std::string& path, const std::string& detail) {
  throw Error(fmt::format("{} is damaged: {}", path, detail));
}

/// Throws unless the seal is intact or absent, as it is in format version 1.
bool is_sealed(const std::string& path) {
  const Seal seal = check_seal(path);
  if (seal == Seal::broken) damaged(path, "its header fails its checksum");
  return seal == Seal::intact;
}

void check_format(const Node& root, const std::string& path, SumsKind kind, bool sealed) {
  const std::string format = root.text("format").value_or("");
  if (format != format_name(kind)) {
    if (kind == SumsKind::checkpoint) throw Error(fmt::format("{} exists and is not a checkpoint", path));
    throw Error(format == format_name(SumsKind::checkpoint)
                    ? fmt::format("{} is the checkpoint of an unfinished run, not a file from --save_sums", path)
                    : fmt::format("{} is not a file from --save_sums", path));
  }
  const std::int32_t version = root.number<std::int32_t>("format_version").value_or(0);
  if (version < 1) damaged(path, "it has no format_version");
  if (version > kFormatVersion) {
    throw Error(fmt::format("{} has format_version {}, and this release reads up to {}; use a newer release", path,
                            version, kFormatVersion));
  }
  if (version > 1 && !sealed)
    damaged(path, "the checksum at its end is gone, so it was cut short, or changed by another program");
}

Parameters read_parameters(const Node& group) {
  Parameters parameters;
  for (const std::string& name : group.attributes()) parameters.values[name] = group.text(name).value_or("");
  parameters.values.erase("refine");  // Checkpoints of version 1 have it, though it does not change the sums.
  const std::vector<double> elements = group.open("symmetry").read_all<double>(9 * limits::kMaxSymmetryOrder);
  parameters.symmetry.resize(elements.size() / 9);
  for (std::size_t i = 0; i < 9 * parameters.symmetry.size(); ++i) {
    parameters.symmetry[i / 9][i / 3 % 3][i % 3] = elements[i];
  }
  return parameters;
}

SumsHeader read_header(const Node& root, const std::string& path, SumsKind kind, bool sealed) {
  check_format(root, path, kind, sealed);
  SumsHeader header{
      .kind = kind,
      .input = root.text("input").value_or(""),
      .parameters = read_parameters(root.open("parameters")),
      .layout = {root.open("classes").read_all<std::int32_t>(), root.number<std::int32_t>("halves").value_or(0)},
      .particles = root.open("particles").read_all<std::int64_t>(),
      .provenance = read_provenance(root),
      .warnings_are_harmless = root.number<std::int32_t>("warnings_are_harmless").value_or(0) != 0};
  const SumLayout& layout = header.layout;
  if (layout.halves < 1 || layout.halves > 2 || layout.classes.empty() ||
      std::ranges::adjacent_find(layout.classes, std::greater_equal{}) != layout.classes.end() ||
      header.particles.size() != pair_count(layout) || std::ranges::min(header.particles) < 0) {
    damaged(path, "its classes, halves and counts do not agree");
  }

  header.marks.resize(pair_count(layout));
  const std::vector<std::int64_t> marks = root.open("marks").read_all<std::int64_t>();
  for (std::size_t i = 0; i + 1 < marks.size(); i += 2) {
    if (static_cast<std::size_t>(marks[i]) >= header.marks.size()) damaged(path, "a mark belongs to no class");
    header.marks[marks[i]].push_back(marks[i + 1]);
  }

  if (kind == SumsKind::checkpoint) {
    header.table_digest = root.number<std::int64_t>("table_digest").value_or(0);
    header.stacks_digest = root.number<std::int64_t>("stacks_digest").value_or(0);
    header.inserted = root.open("inserted").read_all<std::int64_t>();
    const auto list = [&](const char* name) {
      return root.has(name) ? root.open(name).read_all<std::int64_t>(std::uint64_t{1} << 32U)
                            : std::vector<std::int64_t>();
    };
    header.survey = {list("contrasts"), list("left_out")};
    const auto is_an_image = [&](std::int64_t i) {
      return static_cast<std::size_t>(i) < header.survey.contrasts.size();
    };
    if (!std::ranges::all_of(header.survey.left_out, is_an_image))
      damaged(path, "it leaves out an image that it lacks");
  }
  return header;
}

Grid grid_of(const SumsHeader& header, const std::string& path) {
  try {
    return finishing_plan(header.parameters).grid();
  } catch (const Error& error) {
    damaged(path, error.what());
  }
}

}  // namespace

std::uint64_t sums_file_bytes(Grid grid, const SumLayout& layout) {
  return pair_count(layout) * grid.voxels() * kVoxelBytes;
}

SumsWriter::SumsWriter(const std::string& path, Grid grid, const SumsHeader& header) : file_(path), grid_(grid) {
  io::hdf5::FileBuilder builder(file_);
  write_header(builder.root(), header);
  const io::hdf5::Shape shape = sums_shape(grid, header.layout);
  checksums_offset_ = builder.reserve_floats("checksums", {shape.front()});
  sums_offset_ = builder.reserve_floats("sums", shape);
  const auto [structure, file_bytes] = builder.finish();
  write_seal(
      file_, structure, file_bytes,
      {{{checksums_offset_, shape.front() * sizeof(float)}, {sums_offset_, sums_file_bytes(grid, header.layout)}}});
}

void SumsWriter::write(int pair, const Planes& planes) {
  const std::size_t voxels = grid_.plane_voxels();
  std::vector<float> stored(3 * voxels);
  for (int i = 0; i < planes.range.count; ++i) {
    for (std::size_t from = i * voxels, to = 0; to < stored.size(); ++from, to += 3) {
      stored[to] = planes.num[from].real();
      stored[to + 1] = planes.num[from].imag();
      stored[to + 2] = planes.den[from];
    }
    const std::uint64_t plane = std::uint64_t{1} * pair * grid_.size + planes.range.first + i;
    const float check = checksum(stored);
    file_.write_at(sums_offset_ + plane * voxels * kVoxelBytes, std::as_bytes(std::span(stored)));
    file_.write_at(checksums_offset_ + plane * sizeof check, std::as_bytes(std::span(&check, 1)));
  }
}

void SumsWriter::replace_header(const SumsHeader& header) {
  SumsWriter next(file_.path(), grid_, header);
  std::vector<std::byte> bytes;
  const auto copy = [&](std::uint64_t SumsWriter::*start, std::uint64_t plane, std::size_t plane_bytes) {
    bytes.resize(plane_bytes);
    file_.read_at(this->*start + plane * plane_bytes, bytes);
    next.file_.write_at(next.*start + plane * plane_bytes, bytes);
  };
  for (std::uint64_t plane = 0; plane < pair_count(header.layout) * grid_.size; ++plane) {
    copy(&SumsWriter::sums_offset_, plane, grid_.plane_voxels() * kVoxelBytes);
    copy(&SumsWriter::checksums_offset_, plane, sizeof(float));
  }
  *this = std::move(next);
}

SumsReader::SumsReader(const std::string& path, SumsKind kind)
    : path_(path),
      sealed_(is_sealed(path)),
      file_(Node::open_file(path)),
      header_(read_header(file_, path, kind, sealed_)),
      grid_(grid_of(header_, path)),
      sums_(file_.open("sums")),
      checksums_(file_.open("checksums").read_all<float>()) {
  const io::hdf5::Shape shape = sums_shape(grid_, header_.layout);
  if (sums_.shape() != shape || checksums_.size() != shape.front() ||
      (kind == SumsKind::checkpoint && header_.inserted.size() != header_.layout.classes.size() * grid_.size)) {
    damaged(path, "its sums do not have the size that its parameters give");
  }
}

PlaneSource SumsReader::source(int pair) const {
  return [this, pair](const Planes& planes) {
    const std::size_t voxels = grid_.plane_voxels();
    std::vector<float> stored(3 * voxels);
    for (int i = 0; i < planes.range.count; ++i) {
      const std::uint64_t plane = std::uint64_t{1} * pair * grid_.size + planes.range.first + i;
      sums_.read<float>(plane, 1, stored);
      if (checksum(stored) != checksums_.at(plane)) damaged(path_, fmt::format("plane {} fails its checksum", plane));
      for (std::size_t from = 0, to = i * voxels; from < stored.size(); from += 3, ++to) {
        planes.num[to] = {stored[from], stored[from + 1]};
        planes.den[to] = stored[from + 2];
      }
    }
  };
}

}  // namespace recfourier::engine
