#include "metadata/cistem/par_file.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <numeric>
#include <vector>

#include "metadata/star/record.hpp"
#include "recfourier/core/error.hpp"
#include "recfourier/core/text.hpp"

namespace recfourier::metadata {
namespace {

using Words = std::vector<std::string_view>;

constexpr std::size_t kFrealignFields = 16;
constexpr std::size_t kCistemFields = 17;

Words labels_of(std::size_t fields) {
  Words labels{"POSITION", "PSI", "THETA",  "PHI", "SHX",  "SHY",   "MAG",   "FILM",
               "DF1",      "DF2", "ANGAST", "OCC", "LogP", "SIGMA", "SCORE", "CHANGE"};
  if (fields == kFrealignFields) return labels;
  *std::ranges::find(labels, "FILM") = "INCLUDE";
  labels.insert(std::ranges::find(labels, "OCC"), "PSHIFT");
  return labels;
}

std::string_view take_line(std::string_view& text) {
  const std::string_view line = text.substr(0, text.find('\n'));
  text.remove_prefix(std::min(text.size(), line.size() + 1));
  return line;
}

std::optional<double> number_in(std::string_view word) {
  std::string with_point(word);
  std::ranges::replace(with_point, ',', '.');
  return parse_real(with_point);
}

bool same_word(std::string_view a, std::string_view b) {
  return std::ranges::equal(a, b, {}, lower_letter, lower_letter);
}

Words::const_iterator find_word(const Words& words, std::string_view wanted) {
  return std::ranges::find_if(words, [&](std::string_view word) { return same_word(word, wanted); });
}

bool is_heading(const Words& words) {
  return find_word(words, "THETA") != words.end() && find_word(words, "SHX") != words.end();
}

bool is_number(std::string_view word) { return number_in(word).has_value(); }
bool are_numbers(const Words& words) { return std::ranges::all_of(words, is_number); }

bool is_par_file(const Source& text) {
  const std::string head = text.excerpt(0, 16384);
  if (head.find('\0') != std::string::npos || lower_case(head).find("loop_") != std::string::npos) return false;
  if (io::extension_of(text.name()) == "par") return true;
  Words words;
  for (std::string_view rest = head; !rest.empty();) {
    split_fields(take_line(rest), words);
    if (is_heading(words)) return true;
    if (!words.empty() && are_numbers(words)) return words.size() == kFrealignFields || words.size() == kCistemFields;
  }
  return false;
}

/// Frealign's fields have fixed widths, so a full one touches the one before it.
void separate_full_fields(std::string_view line, Words& words) {
  constexpr auto kWidths = std::to_array<std::size_t>({7, 8, 8, 8, 10, 10, 8, 6, 9, 9, 8, 8, 10, 11, 8, 8});
  constexpr std::size_t kPhaseShiftField = 11;
  line = line.substr(0, line.find_last_not_of(" \t\r") + 1);
  const std::size_t usual = std::accumulate(kWidths.begin(), kWidths.end(), std::size_t{0});
  const bool has_phase_shift = line.size() == usual + kWidths[kPhaseShiftField];
  const std::size_t count = has_phase_shift ? kCistemFields : kFrealignFields;
  if ((line.size() != usual && !has_phase_shift) || words.size() >= count) return;
  Words cut;
  for (std::size_t i = 0; i < count; ++i) {
    const std::string_view field = line.substr(0, kWidths.at(has_phase_shift && i > kPhaseShiftField ? i - 1 : i));
    line.remove_prefix(field.size());
    cut.push_back(field.substr(std::min(field.find_first_not_of(' '), field.size())));
  }
  if (are_numbers(cut)) words = std::move(cut);
}

void read_comment(std::string_view line, Microscope& microscope) {
  const auto read = [&](std::string_view name, std::optional<double>& value) {
    const std::size_t at = line.find(name);
    Words words;
    if (at != std::string_view::npos && split_fields(line.substr(at + name.size()), words) && words.size() == 1) {
      value = number_in(words[0]);
    }
  };
  read("Pixel size of images (A):", microscope.pixel_angstrom);
  read("Beam energy (keV):", microscope.voltage_kv);
  read("Spherical aberration (mm):", microscope.spherical_aberration_mm);
  read("Amplitude contrast:", microscope.amplitude_contrast);
}

/// Returns why the rows cannot be read, or nothing.
std::string layout_problem(std::size_t fields, const Words& heading) {
  constexpr std::string_view kCure = "Only the 16 fields of Frealign 9 and the 17 of cisTEM can be read";
  if (heading.size() >= 2 && same_word(heading.end()[-2], "SIGMA") && same_word(heading.back(), "SCORE")) {
    return "its heading is that of a file of parameter changes, which holds no poses";
  }
  if (fields != kFrealignFields && fields != kCistemFields) {
    const std::string_view writer = fields == 12 || fields == 13   ? ", as in Frealign 8 and older"
                                    : fields == 14 || fields == 15 ? ", as in early releases of Frealign 9"
                                    : fields == 45 || fields == 46 ? ", as in nextPYP's tilt series"
                                                                   : "";
    return fmt::format("the first row has {} field{}{}. {}, with spaces between them", fields, fields == 1 ? "" : "s",
                       writer, kCure);
  }
  if (heading.empty()) return {};
  // Writers differ in the other words.
  const Words labels = labels_of(fields);
  for (const std::string_view word : {"PSI", "THETA", "PHI", "SHX", "SHY", "DF1", "DF2", "ANGAST", "OCC"}) {
    if (find_word(heading, word) - find_word(heading, "THETA") !=
        find_word(labels, word) - find_word(labels, "THETA")) {
      return fmt::format("the heading does not have {} where rows of {} fields do, whose order is {}", word, fields,
                         fmt::join(labels, " "));
    }
  }
  return {};
}

}  // namespace

std::optional<ParFile> read_par_file(const Source& text) {
  if (!is_par_file(text)) return std::nullopt;
  const std::string content = text.excerpt(0, text.size());
  ParFile par;
  par.star.reserve(content.size() + 256);
  Words words;
  Words heading;
  std::size_t fields = 0;
  std::size_t line_number = 0;
  for (std::string_view rest = content; !rest.empty(); par.star += '\n') {
    const std::string_view line = take_line(rest);
    ++line_number;
    split_fields(line, words);
    if (words.empty()) continue;
    // Before the rows, a title or a heading may lack its C.
    const bool is_title = fields == 0 && std::ranges::count_if(words, is_number) < 6 && !is_number(words[0]);
    if (lower_letter(words[0][0]) == 'c' || is_title) {
      if (fields == 0 && is_heading(words)) heading = words;
      read_comment(line, par.microscope);
      continue;
    }
    const std::size_t split = words.size();
    separate_full_fields(line, words);
    if (fields == 0) {
      fields = words.size();
      if (const std::string problem = layout_problem(fields, heading); !problem.empty()) {
        throw Error(fmt::format("{}, line {}: {}", text.name(), line_number, problem));
      }
    }
    if (words.size() == split) {
      par.star += line;
    } else {
      par.star += fmt::format("{}", fmt::join(words, " "));
    }
  }
  if (fields == 0)
    throw Error(text.name() + " has no rows of Frealign or cisTEM, which are numbers with spaces between them");
  par.star.insert(0, fmt::format("loop_ _{}\n", fmt::join(labels_of(fields), " _")));
  return par;
}

}  // namespace recfourier::metadata
