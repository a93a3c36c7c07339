#include "io/map_labels.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>
#include <string>

#include "recfourier/io/input_file.hpp"

namespace recfourier::io {
namespace {

// Byte offsets.
constexpr int kMrcSize = 0, kMrcStart = 16, kMrcOrigin = 196, kMrcLabelCount = 220, kMrcLabels = 224;
constexpr int kSpiderTitle = 864;
constexpr int kLabelBytes = 80;

const char* const kEmanImage = "MDF/images/0";
constexpr std::array kAxes{'x', 'y', 'z'};
// EMAN2 gives MRC's fields these names.
std::string origin_attribute(int axis) { return fmt::format("EMAN.origin_{}", kAxes.at(axis)); }
std::string start_attribute(int axis) { return fmt::format("EMAN.MRC.n{}start", kAxes.at(axis)); }

std::string role_prefix() { return fmt::format("{} role: ", kProgramName); }

template <class Word>
void put(std::span<std::byte> header, int at, Word word) {
  std::memcpy(header.data() + at, &word, sizeof word);
}

template <class Word>
Word word_at(std::span<const std::byte> header, int at, bool swapped) {
  std::array<std::byte, sizeof(Word)> bytes{};
  std::ranges::copy(header.subspan(at, bytes.size()), bytes.begin());
  if (swapped) std::ranges::reverse(bytes);
  Word word{};
  std::memcpy(&word, bytes.data(), sizeof word);
  return word;
}

std::string label_at(std::span<const std::byte> header, int at) {
  std::string label(reinterpret_cast<const char*>(header.data()) + at, kLabelBytes);
  return label.erase(label.find_last_not_of(std::string_view(" \0", 2)) + 1);
}

std::optional<std::string> role_at(std::span<const std::byte> header, int at) {
  const std::string label = label_at(header, at);
  return label.starts_with(role_prefix()) ? std::optional(label.substr(role_prefix().size())) : std::nullopt;
}

/// Old programs left anything in these fields.
double origin_or_zero(double angstrom) { return std::isfinite(angstrom) ? angstrom : 0; }

void read_mrc_labels(std::span<const std::byte> header, const Layout& layout, MapHeader& map) {
  const bool swapped = word_at<std::uint32_t>(header, kMrcSize, false) != layout.nx;
  for (int i = 0; i < 3; ++i) {
    map.placement.origin_angstrom.at(i) = origin_or_zero(word_at<float>(header, kMrcOrigin + 4 * i, swapped));
    // The starts are those of the columns, rows and sections.
    map.placement.start_voxels.at(layout.axis_order.at(i) - 1) =
        word_at<std::int32_t>(header, kMrcStart + 4 * i, swapped);
  }
  // A program that has changed the map may have kept our labels, and added its own.
  const auto labels = word_at<std::int32_t>(header, kMrcLabelCount, swapped);
  if (!label_at(header, kMrcLabels).starts_with(kProgramName)) return;
  if (labels == 1) map.role = "";
  if (labels == 2) map.role = role_at(header, kMrcLabels + kLabelBytes);
}

void read_hdf5_labels(const hdf5::Node& root, MapHeader& map) {
  if (!root.has(kEmanImage)) return;
  const hdf5::Node image = root.open(kEmanImage);
  for (int axis = 0; axis < 3; ++axis) {
    map.placement.origin_angstrom.at(axis) = origin_or_zero(image.number<double>(origin_attribute(axis)).value_or(0));
    map.placement.start_voxels.at(axis) = image.number<std::int32_t>(start_attribute(axis)).value_or(0);
  }
  if (!root.has("reconstruction")) return;
  const hdf5::Node record = root.open("reconstruction");
  if (record.text("program") == kProgramName) map.role = record.text("role").value_or("");
}

}  // namespace

void put_labels(std::span<std::byte> header, FileFormat format, const MapRecord& record) {
  const bool is_mrc = format == FileFormat::mrc;
  for (int axis = 0; is_mrc && axis < 3; ++axis) {
    put(header, kMrcOrigin + 4 * axis, static_cast<float>(record.placement.origin_angstrom.at(axis)));
    put(header, kMrcStart + 4 * axis, record.placement.start_voxels.at(axis));
  }
  if (record.role.empty()) return;
  std::string label = role_prefix() + record.role;
  label.resize(kLabelBytes, ' ');
  std::ranges::copy(std::as_bytes(std::span(label)), &header[is_mrc ? kMrcLabels + kLabelBytes : kSpiderTitle]);
  if (is_mrc) put(header, kMrcLabelCount, std::int32_t{2});
}

void put_labels(hdf5::Node& root, const MapRecord& record) {
  if (!record.role.empty()) root.open("reconstruction").set_text("role", record.role);
  if (record.placement == MapPlacement{}) return;
  hdf5::Node image = root.open(kEmanImage);
  for (int axis = 0; axis < 3; ++axis) {
    image.set_number(origin_attribute(axis), static_cast<float>(record.placement.origin_angstrom.at(axis)), true);
    image.set_number(start_attribute(axis), record.placement.start_voxels.at(axis), true);
  }
}

void read_labels(const ImageFile& file, MapHeader& map) {
  if (file.format == FileFormat::hdf5) return read_hdf5_labels(hdf5::Node::open_file(file.path), map);
  if (file.format == FileFormat::imagic) return;
  std::array<std::byte, kHeaderBytes> header{};
  InputFile(file.path).read(0, header);
  if (file.format == FileFormat::mrc) return read_mrc_labels(header, file.layout, map);
  map.role = role_at(header, kSpiderTitle);
}

}  // namespace recfourier::io
