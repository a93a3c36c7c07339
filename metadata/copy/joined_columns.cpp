#include "metadata/copy/joined_columns.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <utility>

#include "metadata/reading/readers.hpp"
#include "recfourier/core/error.hpp"
#include "recfourier/core/text.hpp"

namespace recfourier::metadata {
namespace {

/// Each cell, and the labels for which a reader takes it when their column is missing.
constexpr std::array<std::pair<std::string_view, std::string_view>, 5> kNeutralCells{{
    {"0.0",
     " rlnanglepsi rlnoriginxangst rlnoriginyangst rlnoriginzangst rlndefocusangle rlnphaseshift rlnctfbfactor"
     " rlnbeamtiltx rlnbeamtilty rlnmagmat01 rlnmagmat10 rlnsphericalaberration rlnamplitudecontrast"
     " rlntomosubtomogramrot rlntomosubtomogramtilt rlntomosubtomogrampsi anglepsi shiftx shifty "},
    {"1.0", " rlnctfscalefactor rlnparticlefigureofmerit rlnmagmat00 rlnmagmat11 scale weight "},
    {"0", " rlnctfdataarectfpremultiplied rlnctfdataarephaseflipped rlnctfdataarectfcorrected flip uid "},
    {"1", " rlnenabled enabled "},
    {"[0.0]", " rlnoddzernike rlnevenzernike "},
}};

bool is_among(std::string_view label, std::string_view words) {
  return words.find(" " + lower_case(label) + " ") != std::string_view::npos;
}

/// The first label of `sheet` that `other` lacks and that `matters`, or null.
const std::string* lacked_label(const Sheet& sheet, const Sheet& other, bool (*matters)(const std::string&)) {
  const auto found =
      std::ranges::find_if(sheet.labels, [&](const std::string& label) { return !other.has(label) && matters(label); });
  return found == sheet.labels.end() ? nullptr : &*found;
}

const std::string* differing_label(const Sheet& a, const Sheet& b, bool (*matters)(const std::string&)) {
  const std::string* label = lacked_label(a, b, matters);
  return label != nullptr ? label : lacked_label(b, a, matters);
}

bool has_same_labels(const Sheet& a, const Sheet& b) {
  return differing_label(a, b, [](const std::string& /*label*/) { return true; }) == nullptr;
}

bool numbers_groups(const Part& part) {
  return part.optics && part.optics->has("rlnOpticsGroup") &&
         std::ranges::all_of(part.particles, [](const Sheet& sheet) { return sheet.has("rlnOpticsGroup"); });
}

}  // namespace

bool has_plain_layout(const Part& part) {
  if (!numbers_groups(part) || !part.optics->has("rlnImagePixelSize")) return false;
  const auto is_of_rows = [](const std::string& label) {
    return is_among(label, " rlndefocusu rlndefocusv rlndefocusangle rlnphaseshift rlnctfbfactor rlnctfscalefactor ");
  };
  const auto is_of_groups = [](const std::string& label) {
    return is_relion_group_label(label) && !is_among(label, " rlnopticsgroup ");
  };
  const auto is_plain = [&](const Sheet& sheet) {
    const bool has_pixel_origins =
        (sheet.has("rlnOriginX") || sheet.has("rlnOriginY")) && !sheet.has("rlnOriginXAngst");
    return !has_pixel_origins && std::ranges::none_of(sheet.labels, is_of_groups);
  };
  return std::ranges::none_of(part.optics->labels, is_of_rows) && std::ranges::all_of(part.particles, is_plain);
}

bool have_same_columns(std::span<const Part> parts) {
  const Part& first = parts.front();
  return std::ranges::all_of(parts, [&](const Part& part) {
    const bool same_optics =
        first.optics ? numbers_groups(part) && has_same_labels(*first.optics, *part.optics) : !part.optics;
    return same_optics && std::ranges::all_of(part.particles, [&](const Sheet& sheet) {
             return has_same_labels(sheet, first.particles.front());
           });
  });
}

void check_xmipp_columns_agree(std::span<const Part> parts) {
  const auto matters = [](const std::string& label) {
    return lower_case(label).starts_with("ctf") ||
           is_among(label, " image anglerot angletilt rot tilt psi xoff yoff samplingrate ");
  };
  for (const Part& part : parts) {
    for (const Sheet& sheet : part.particles) {
      if (const std::string* label = differing_label(parts.front().particles.front(), sheet, matters)) {
        throw Error(Subject::table,
                    fmt::format("{} and {} cannot be written as one table, since only one of them has the column {}: "
                                "take them one at a time",
                                parts.front().how->path, part.how->path, *label));
      }
    }
  }
}

std::vector<std::string> joined_labels(std::span<const Sheet* const> sheets, std::vector<std::string>& notices) {
  std::vector<std::string> labels;
  std::vector<std::string> lost;
  for (const Sheet* sheet : sheets) {
    for (const std::string& label : sheet->labels) {
      if (find_label(labels, label) >= 0 || find_label(lost, label) >= 0) continue;
      const auto can_fill = [&](const Sheet* other) { return other->has(label) || filler(*other, label); };
      (std::ranges::all_of(sheets, can_fill) ? labels : lost).push_back(label);
    }
  }
  if (!lost.empty()) {
    notices.push_back(
        fmt::format("the table that is written lacks what only some of the tables have: {}", fmt::join(lost, ", ")));
  }
  return labels;
}

Filler filler(const Sheet& sheet, std::string_view label) {
  for (const auto& [text, labels] : kNeutralCells) {
    if (is_among(label, labels)) return {text};
  }
  if (is_among(label, " rlndefocusv ")) return {.copied = find_label(sheet.labels, "rlnDefocusU")};
  if (!is_among(label, " rlnrandomsubset randomsubset ")) return {};
  // Without the column, the halves of the other tables would be mixed.
  for (const char* name : {"rlnRandomSubset", "randomSubset"}) {
    if (sheet.has(name)) return {.copied = find_label(sheet.labels, name)};
  }
  const int image = find_label(sheet.labels, sheet.has("rlnImageName") ? "rlnImageName" : "image");
  return {.copied = image, .is_half = true};
}

std::string_view Filler::cell(const Record& record) const {
  if (copied < 0) return text;
  if (!is_half) return record.fields[copied];
  return std::hash<std::string_view>{}(record.fields[copied]) % 2 == 0 ? "1" : "2";
}

}  // namespace recfourier::metadata
