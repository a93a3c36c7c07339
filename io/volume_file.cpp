#include "recfourier/io/volume_file.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <future>

#include "io/image_file.hpp"
#include "io/map_labels.hpp"
#include "recfourier/core/error.hpp"
#include "recfourier/core/limits.hpp"
#include "recfourier/core/text.hpp"
#include "recfourier/io/hdf5.hpp"
#include "recfourier/io/input_file.hpp"

namespace recfourier::io {
namespace {

std::optional<FileFormat> map_format(std::string_view word) {
  if (word == "h5" || word == "hdf" || word == "hdf5") return FileFormat::hdf5;
  if (word == "mrc" || word == "map" || word == "rec") return FileFormat::mrc;
  if (word == "vol" || word == "spi" || word == "xmp") return FileFormat::spider;
  return std::nullopt;
}

void write_record(hdf5::Node& root, const MapRecord& record, const Volume& volume) {
  hdf5::Node group = root.create_group("reconstruction", true);
  if (!record.warnings.empty()) group.set_texts("warnings", record.warnings);
  group.set_number<std::int32_t>("format_version", kMapFormatVersion);
  group.set_text("program", std::string(kProgramName));
  group.set_text("program_version", record.program_version);
  group.set_text("options", record.options);
  group.set_text("input", record.input_name);
  if (record.solver_steps) group.set_number("solver_steps", *record.solver_steps);
  if (record.solver_residual) group.set_number("solver_residual", *record.solver_residual);
  hdf5::Node counts = group.create_group("counts");
  for (const auto& [name, count] : record.counts) counts.set_number(name, count);
  if (record.fsc.empty()) return;
  std::vector<double> frequencies(record.fsc.size());
  for (std::size_t shell = 0; shell < frequencies.size(); ++shell) {
    frequencies[shell] = static_cast<double>(shell) / (volume.box * volume.voxel_angstrom);
  }
  group.write_dataset<double>("fsc", record.fsc);
  group.write_dataset<double>("fsc_frequency_per_angstrom", frequencies);
}

void write_eman_attributes(hdf5::Node& root, const Volume& volume, const Statistics& stats) {
  // ChimeraX takes element 0 of each, so they are arrays.
  root.create_group("MDF/images").set_number<std::int32_t>("imageid_max", 0, true);
  hdf5::Node image = root.create_group("MDF/images/0");
  const auto set_real = [&](const std::string& name, double value) {
    image.set_number(name, static_cast<float>(value), true);
  };
  for (const std::string axis : {"x", "y", "z"}) {
    image.set_number<std::int32_t>("EMAN.n" + axis, volume.box, true);
    set_real("EMAN.apix_" + axis, volume.voxel_angstrom);
  }
  set_real("EMAN.minimum", stats.minimum);
  set_real("EMAN.maximum", stats.maximum);
  set_real("EMAN.mean", stats.mean);
  set_real("EMAN.sigma", stats.standard_deviation);
}

/// Returns where the voxels go.
std::uint64_t write_hdf5_structure(StagedFile& file, const Volume& volume, const Statistics& stats,
                                   const MapRecord& record) {
  hdf5::FileBuilder builder(file);
  write_eman_attributes(builder.root(), volume, stats);
  write_record(builder.root(), record, volume);
  put_labels(builder.root(), record);
  const std::uint64_t offset = builder.reserve_floats(eman_dataset(0), hdf5::Shape(3, volume.box));
  builder.finish();
  return offset;
}

/// The group /reconstruction, if the file has one that this release understands.
std::optional<hdf5::Node> open_record(const hdf5::Node& root, const std::string& path) {
  if (!root.has("reconstruction")) return std::nullopt;
  hdf5::Node group = root.open("reconstruction");
  const std::optional<std::int64_t> version = group.number<std::int64_t>("format_version");
  if (!version) return std::nullopt;
  if (*version > kMapFormatVersion) {
    throw Error(fmt::format("{} has format version {}, and this release reads up to version {}: use a newer release",
                            path, *version, kMapFormatVersion));
  }
  return group;
}

ImageFile open_map(const std::string& name) {
  const std::optional<VolumeName> parsed = parse_volume_name(name);
  if (!parsed || parsed->path == name || file_identity(name)) return open_image_file(name, {}, {});
  return open_image_file(parsed->path, std::string_view(name).substr(parsed->path.size() + 1), {});
}

int box_of(const ImageFile& file, const std::string& name) {
  const Layout& layout = file.layout;
  if (layout.nz > 1 && layout.count > 1) throw Error(fmt::format("{} holds {} volumes, not one", name, layout.count));
  const std::uint64_t depth = layout.nz * layout.count;
  if (layout.nx != layout.ny || depth != layout.nx || depth > limits::kMaxBox) {
    throw Error(fmt::format("{} has {} x {} x {} voxels, and a map must be a cube of at most {} a side", name,
                            layout.nx, layout.ny, depth, limits::kMaxBox));
  }
  return static_cast<int>(depth);
}

void read_sections(const ImageFile& file, Volume& volume) {
  const Layout& layout = file.layout;
  const InputFile input(file.path);
  const std::size_t box = volume.box;
  std::vector<std::byte> stored(box * box * bytes_per_pixel(layout.format.type));
  std::vector<float> section(box * box);
  // The steps in the map for one column, row and section of the file.
  const std::array<std::size_t, 3> axis_steps{1, box, box * box};
  std::array<std::size_t, 3> steps{};
  for (int i = 0; i < 3; ++i) steps[i] = axis_steps[layout.axis_order[i] - 1];
  for (std::size_t s = 0; s < box; ++s) {
    input.read(layout.first_byte + s * (layout.nz > 1 ? stored.size() : layout.stride_bytes), stored);
    decode_pixels(stored.data(), layout.format, section);
    for (std::size_t r = 0; r < box; ++r) {
      float* row = volume.voxels.data() + s * steps[2] + r * steps[1];
      for (std::size_t c = 0; c < box; ++c) row[c * steps[0]] = section[r * box + c];
    }
  }
}

}  // namespace

std::optional<VolumeName> parse_volume_name(std::string_view name) {
  if (const std::size_t colon = name.rfind(':'); colon != std::string_view::npos) {
    if (const auto format = map_format(lower_case(name.substr(colon + 1)))) {
      return VolumeName{std::string(name.substr(0, colon)), *format};
    }
  }
  if (const auto format = map_format(extension_of(name))) return VolumeName{std::string(name), *format};
  return std::nullopt;
}

void write_volume(StagedFile& file, FileFormat format, const Volume& volume, const MapRecord& record, int threads) {
  if (volume.voxels.empty()) throw Error(fmt::format("cannot write {}: the map is empty", file.path()));
  if (format == FileFormat::imagic) throw Error(fmt::format("cannot write {} as IMAGIC", file.path()));
  const auto voxels = std::as_bytes(std::span(volume.voxels.data(), volume.voxels.size()));
  if (format == FileFormat::hdf5)
    return file.write_at(write_hdf5_structure(file, volume, statistics(volume, threads), record), voxels);

  const std::string label = fmt::format("{} {}", kProgramName, record.program_version);
  const auto header_with = [&](const Statistics& stats) {
    std::vector<std::byte> header =
        format == FileFormat::mrc
            ? make_mrc_header({volume.box, volume.box, false, volume.voxel_angstrom, stats, label})
            : make_spider_header(volume.box, volume.voxel_angstrom, stats);
    put_labels(header, format, record);
    return header;
  };
  // A file takes one writer at a time, so the header comes last, and two other threads keep ahead of that one.
  auto stats = std::async(threads > 1 ? std::launch::async : std::launch::deferred,
                          [&] { return statistics(volume, std::min(threads, 2)); });
  const std::size_t header_bytes = header_with({}).size();
  file.reserve(header_bytes + voxels.size());
  file.write_at(header_bytes, voxels);
  file.write_at(0, header_with(stats.get()));
}

void write_volume(const std::string& name, const Volume& volume, const MapRecord& record, int threads) {
  const std::optional<VolumeName> parsed = parse_volume_name(name);
  if (!parsed) throw UsageError(name + ": a map's name must end in .h5, .hdf, .mrc, .map, .vol or .spi");
  StagedFile file(parsed->path);
  write_volume(file, parsed->format, volume, record, threads);
  file.commit();
}

MapHeader read_map_header(const std::string& name) {
  const ImageFile file = open_map(name);
  MapHeader map{.format = file.format, .box = box_of(file, name), .voxel_angstrom = file.layout.pixel_angstrom};
  read_labels(file, map);
  return map;
}

Volume read_volume(const std::string& name) {
  const ImageFile file = open_map(name);
  Volume volume(box_of(file, name), file.layout.pixel_angstrom > 0 ? file.layout.pixel_angstrom : 1);
  if (file.format == FileFormat::hdf5) {
    const hdf5::Node root = hdf5::Node::open_file(file.path);
    open_record(root, file.path);
    const std::string dataset = file.dataset.empty() ? eman_dataset(0) : file.dataset;
    const std::span voxels(volume.voxels.data(), volume.voxels.size());
    root.open(dataset).read(0, volume.box, voxels);
    restore_eman_range(root, file.path, dataset, voxels);
  } else {
    read_sections(file, volume);
  }
  return volume;
}

std::optional<MapRecord> read_map_record(const std::string& name) {
  const ImageFile file = open_map(name);
  if (file.format != FileFormat::hdf5) return std::nullopt;
  const hdf5::Node root = hdf5::Node::open_file(file.path);
  const std::optional<hdf5::Node> group = open_record(root, file.path);
  if (!group) return std::nullopt;
  MapRecord record{group->text("program_version").value_or(""), group->text("options").value_or(""),
                   group->text("input").value_or("")};
  const hdf5::Node counts = group->open("counts");
  for (const std::string& count : counts.attributes()) {
    record.counts.emplace_back(count, counts.number<std::int64_t>(count).value_or(0));
  }
  if (group->has("fsc")) record.fsc = group->open("fsc").read_all<double>(limits::kMaxBox);
  record.warnings = group->texts("warnings");
  record.solver_steps = group->number<std::int32_t>("solver_steps");
  record.solver_residual = group->number<double>("solver_residual");
  MapHeader header;
  read_labels(file, header);
  record.role = header.role.value_or("");
  record.placement = header.placement;
  return record;
}

void write_mrc_stack_header(StagedFile& file, int box_px, std::uint32_t count, double pixel_angstrom, PixelType type) {
  // MRC2014's marks for unknown: a maximum below the minimum, a mean below both, and a negative deviation.
  constexpr Statistics kUnknown{0, -1, -2, -1};
  file.write_at(0, make_mrc_header({box_px, static_cast<int>(count), true, pixel_angstrom, kUnknown,
                                    std::string(kProgramName), type}));
}

}  // namespace recfourier::io
