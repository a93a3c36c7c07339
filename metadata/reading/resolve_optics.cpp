#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <numeric>
#include <tuple>
#include <utility>

#include "metadata/reading/set_builder.hpp"
#include "recfourier/core/limits.hpp"

namespace recfourier::metadata {
namespace {

/// The rows of one Group whose images have one box.
struct Part {
  const Group* group = nullptr;
  std::size_t first_row = 0;
  Optics optics{};
  double angstrom_per_shift_px = 0;  ///< For shifts that are still in angstroms.
  bool has_such_shifts = false;      ///< Some of those are not 0.
};

bool differ(double a, double b, double tolerance) { return std::abs(a - b) > tolerance * std::max(a, b); }

/// The pixel sizes in the headers of the stacks of one box.
struct HeaderSizes {
  const io::Stack* smallest = nullptr;  ///< Among those that are neither 0 nor 1.
  const io::Stack* largest = nullptr;
  bool says_one = false;  ///< 1 is what most programs write when they do not know.

  void add(const io::Stack& stack) {
    says_one = says_one || stack.pixel_angstrom == 1;
    if (stack.pixel_angstrom == 0 || stack.pixel_angstrom == 1) return;
    if (smallest == nullptr || stack.pixel_angstrom < smallest->pixel_angstrom) smallest = &stack;
    if (largest == nullptr || stack.pixel_angstrom > largest->pixel_angstrom) largest = &stack;
  }
  bool disagree() const {
    return smallest != nullptr && differ(smallest->pixel_angstrom, largest->pixel_angstrom, 1e-3);
  }
  /// 0 unless they state one size that is no placeholder.
  double trusted() const { return smallest == nullptr || disagree() ? 0 : smallest->pixel_angstrom; }
};

/// Leaves the index of its part in each Particle::optics.
std::vector<Part> find_parts(SetBuilder& builder) {
  ProjectionSet& set = builder.set;
  const auto& groups = builder.groups.entries();
  std::vector<Part> parts;
  std::vector<std::vector<std::pair<int, std::uint32_t>>> parts_by_box(groups.size());
  for (std::size_t i = 0; i < set.particles.size(); ++i) {
    std::uint32_t& index = set.particles[i].optics;
    const Group& group = groups[index].value;
    const io::Stack& stack = set.stacks[set.images[i].stack];
    const int box = stack.box_px > 0 ? stack.box_px : group.optics.box_px;
    auto& known = parts_by_box[index];
    auto found = std::ranges::find(known, box, [](const auto& entry) { return entry.first; });
    if (found == known.end()) {
      if (known.empty() && !group.problem.empty()) builder.row_problem(set.rows[i], group.problem);
      if (group.optics.box_px != 0 && group.optics.box_px != box) {
        builder.row_problem(set.rows[i], fmt::format("the table gives a box of {} pixels, but {} holds images of {}",
                                                     group.optics.box_px, stack.path, box));
      }
      found = known.emplace(known.end(), box, static_cast<std::uint32_t>(parts.size()));
      parts.push_back({&group, i, group.optics});
      parts.back().optics.box_px = box;
    }
    index = found->second;
    const bool shifted = set.particles[i].shift_x_px != 0 || set.particles[i].shift_y_px != 0;
    if (shifted && group.shifts_in_angstrom) parts[index].has_such_shifts = true;
  }
  return parts;
}

class PixelSizes {
 public:
  PixelSizes(SetBuilder& builder, std::vector<Part>& parts)
      : builder_(builder),
        parts_(parts),
        shifts_(std::ranges::any_of(parts, &Part::has_such_shifts)),
        needed_(builder.applies_ctf() || builder.options.need_pixel_size || shifts_) {
    for (const io::Stack& stack : builder.set.stacks) {
      if (stack.box_px > 0) headers_[stack.box_px].add(stack);
    }
  }

  /// Sets each part's pixel size from the table, else the headers, else to 0.
  void read_stated() {
    if (builder_.set.format->rescales_headers)
      prefer_headers_to_micrograph_sizes();
    else
      drop_uneven_micrograph_sizes();
    compare_with_headers();
    for (Part& part : parts_) {
      double& pixel = part.optics.pixel_angstrom;
      if (pixel == 0) pixel = from_headers(part.optics.box_px);
    }
  }

  /// Applies --sampling, where `first` is the part that will give the map its size.
  void apply_sampling(const Part& first) {
    const std::optional<double>& sampling = builder_.options.sampling_angstrom;
    const double stated = first.optics.pixel_angstrom;
    const bool unknown = std::ranges::any_of(parts_, [](const Part& part) { return part.optics.pixel_angstrom == 0; });
    const bool uneven =
        std::ranges::any_of(parts_, [&](const Part& part) { return part.optics.pixel_angstrom != stated; });
    PixelSource& source = builder_.set.pixel_source;
    source = from_table_ ? PixelSource::table : PixelSource::header;
    if (unknown) source = PixelSource::none;
    if (sampling) source = PixelSource::option;

    const bool is_stated = stated > 0 && (from_table_ || stated != 1);
    if (is_stated) builder_.set.stated_pixel_angstrom = stated;

    if (sampling && is_stated && (from_table_ || builder_.applies_ctf()) && differ(*sampling, stated, 1e-4)) {
      builder_.notice(fmt::format(
          "--sampling {} replaces the {}'s pixel size of {:.6g} A{}. That changes the CTF{}: to give the map a "
          "calibrated size and leave the CTF alone, use --voxel_size",
          *sampling, from_table_ ? "table" : "stack", stated,
          uneven ? ", and the other optics groups are scaled with it" : "",
          builder_.applies_ctf() ? "" : ", where one is applied"));
    }
    if (unknown) report_unknown(uneven || headers_.size() > 1);
    for (Part& part : parts_) {
      double& pixel = part.optics.pixel_angstrom;
      if (sampling) pixel = pixel > 0 && stated > 0 ? *sampling * (pixel / stated) : *sampling;
      if (part.group->shifts_in_angstrom) part.angstrom_per_shift_px = pixel;
      if (pixel == 0) pixel = 1;
    }
  }

 private:
  /// Extraction writes the size of rescaled particles into their header.
  void prefer_headers_to_micrograph_sizes() {
    for (Part& part : parts_) {
      double& pixel = part.optics.pixel_angstrom;
      const double header = headers_.contains(part.optics.box_px) ? headers_[part.optics.box_px].trusted() : 0;
      if (!part.group->micrograph_pixel || header == 0) continue;
      if (differ(header, pixel, 0.01)) {
        builder_.notice(fmt::format(
            "rlnMicrographPixelSize is {:.6g} A, and the stacks' headers give {} A, which is used: if the particles "
            "were not rescaled, give --sampling",
            pixel, header));
      }
      pixel = 0;
    }
  }

  void drop_uneven_micrograph_sizes() {
    const auto is_odd = [&](const Part& part) {
      return part.group->micrograph_pixel && part.optics.pixel_angstrom != parts_[0].optics.pixel_angstrom;
    };
    if (std::ranges::none_of(parts_, is_odd)) return;
    builder_.notice("ctfSamplingRate differs between rows, so it is not taken as the pixel size");
    for (Part& part : parts_) {
      if (part.group->micrograph_pixel) part.optics.pixel_angstrom = 0;
    }
  }

  void compare_with_headers() {
    bool compared = builder_.options.sampling_angstrom.has_value();
    for (const Part& part : parts_) {
      const double pixel = part.optics.pixel_angstrom;
      if (pixel == 0) continue;
      from_table_ = true;
      if (part.group->micrograph_pixel) {
        builder_.notice(
            fmt::format("the pixel size of {} A comes from {}, which describes the micrographs: "
                        "give --sampling if the particles were rescaled",
                        pixel, builder_.set.format->micrograph_pixel_column));
      }
      const io::Stack& stack = builder_.set.stacks[builder_.set.images[part.first_row].stack];
      const double header = stack.pixel_angstrom;
      if (header == 0 || header == 1 || !differ(header, pixel, 0.01) || std::exchange(compared, true)) continue;
      const std::string fact = fmt::format("the table gives a pixel size of {:.6g} A, and the header of {} gives {} A",
                                           pixel, stack.path, header);
      if (part.group->micrograph_pixel && needed_) {
        builder_.table_problem(fact + ": give --sampling");
      } else {
        builder_.notice(fact + "; the table's is used");
      }
    }
  }

  double from_headers(int box) {
    const auto found = headers_.find(box);
    if (found == headers_.end()) return 0;
    const HeaderSizes& sizes = found->second;
    if (sizes.disagree()) {
      builder_.notice(fmt::format(
          "the stacks' headers disagree on the pixel size and are ignored: {} A in {}, {} A in {}",
          sizes.smallest->pixel_angstrom, sizes.smallest->path, sizes.largest->pixel_angstrom, sizes.largest->path));
    }
    if (sizes.smallest != nullptr) return sizes.trusted();
    if (!sizes.says_one || from_table_ || headers_.size() > 1) return 0;
    if (needed_ && !builder_.options.sampling_angstrom) {
      builder_.object(Check::pixel_size,
                      "it states no pixel size, the 1 A in its stack's header is what programs write when they do not "
                      "know, and the map "
                      "depends on it: give the true size with --sampling");
    }
    return 1;
  }

  void report_unknown(bool mixed) {
    if (builder_.options.sampling_angstrom) {
      if (mixed)
        builder_.notice("the images differ in size, and those with no stated pixel size take that of --sampling");
      return;
    }
    // A stack that could not be read might have stated it.
    if (std::ranges::any_of(builder_.set.stacks, [](const io::Stack& stack) { return stack.box_px == 0; })) return;
    std::string reason;
    if (needed_) reason = "--validate, or an option in angstroms, needs";
    if (builder_.applies_ctf()) reason = fmt::format("{} needs", builder_.ctf_option());
    if (shifts_) reason = "shifts in angstroms need";
    if (mixed) reason = "images of different sizes need";
    if (reason.empty()) return builder_.notice("no pixel size is stated, so the map says 1 A; --sampling sets it");
    builder_.table_problem(reason +
                           " a pixel size, which neither the table nor the stacks' headers give: add --sampling");
  }

  SetBuilder& builder_;
  std::vector<Part>& parts_;
  bool shifts_;
  bool needed_;
  bool from_table_ = false;
  std::map<int, HeaderSizes> headers_;
};

/// What no microscope has, so that a wrong unit cannot pass.
std::string implausible(const Optics& optics, bool applies_ctf) {
  const auto& m = optics.magnification;
  if (optics.pixel_angstrom != 0 && !(optics.pixel_angstrom >= 1e-3 && optics.pixel_angstrom <= 1e5)) {
    return fmt::format("the pixel size of {:.6g} A is out of range", optics.pixel_angstrom);
  }
  if (std::max({std::abs(m[0] - 1), std::abs(m[1]), std::abs(m[2]), std::abs(m[3] - 1)}) >= 0.5) {
    return fmt::format("the magnification matrix [{} {}; {} {}] is far from the identity", m[0], m[1], m[2], m[3]);
  }
  if (!applies_ctf) return {};
  if (optics.voltage_kv < 10 || optics.voltage_kv > 5000) {
    return fmt::format("the voltage is {}, and must be in kV, from 10 to 5000", optics.voltage_kv);
  }
  if (std::abs(optics.spherical_aberration_mm) > 1000) {
    return fmt::format("the spherical aberration is {}, and must be in mm", optics.spherical_aberration_mm);
  }
  if (std::abs(optics.amplitude_contrast) > 1) {
    return fmt::format("the amplitude contrast is {}, and must be a fraction", optics.amplitude_contrast);
  }
  if (optics.odd_zernike_rad.size() > limits::kMaxOddZernikeTerms ||
      optics.even_zernike_rad.size() > limits::kMaxEvenZernikeTerms) {
    return fmt::format("there are more Zernike terms than the limit of {} odd and {} even", limits::kMaxOddZernikeTerms,
                       limits::kMaxEvenZernikeTerms);
  }
  return {};
}

bool any_term(std::span<const double> terms) {
  return std::ranges::any_of(terms, [](double term) { return term != 0; });
}

bool has_odd_terms(const Optics& optics) { return any_term(optics.beam_tilt_mrad) || any_term(optics.odd_zernike_rad); }

void choose_odd_aberrations(SetBuilder& builder, std::vector<Part>& parts) {
  const OddAberrations choice = builder.options.odd_aberrations;
  if (builder.options.ctf != CtfMode::weighted ||
      std::ranges::none_of(parts, [](const Part& part) { return has_odd_terms(part.optics); })) {
    if (choice == OddAberrations::on || choice == OddAberrations::by_format) return;
    return builder.notice("--odd_aberrations has no effect without --ctf and a table that has beam tilt or trefoil");
  }
  if (choice != OddAberrations::off && choice != OddAberrations::reversed) return;
  for (Part& part : parts) {
    Optics& optics = part.optics;
    for (double& term : optics.beam_tilt_mrad) term = choice == OddAberrations::off ? 0 : 0 - term;
    for (double& term : optics.odd_zernike_rad) term = 0 - term;
    if (choice == OddAberrations::off) optics.odd_zernike_rad.clear();
  }
}

/// Removes the terms that this CTF mode does not apply, with a notice.
void keep_applied_terms(SetBuilder& builder, Optics& optics) {
  if (builder.options.ctf == CtfMode::weighted) return;
  if (has_odd_terms(optics) || any_term(optics.even_zernike_rad)) {
    builder.notice("the table has beam tilt or Zernike terms, which only --ctf applies");
  }
  optics.beam_tilt_mrad = {};
  optics.odd_zernike_rad.clear();
  optics.even_zernike_rad.clear();
  if (optics.premultiplied && !builder.applies_ctf()) {
    builder.notice("the images are premultiplied by their CTF, which only --ctf allows for");
  }
  if (builder.options.ctf == CtfMode::divided && !builder.set.format->has_xmipp_ctf) {
    optics.xmipp.phase_plate_radius_per_angstrom = 0.001;  // Makes Xmipp's phase shift constant, as these tables mean.
  }
}

void check_parts(SetBuilder& builder, std::vector<Part>& parts, bool check_ctf) {
  std::set<std::string> reported;
  for (Part& part : parts) {
    keep_applied_terms(builder, part.optics);
    std::string problem = implausible(part.optics, check_ctf);
    if (part.optics.premultiplied && builder.options.ctf == CtfMode::divided) {
      problem = "the images are premultiplied by their CTF, so use --ctf and not --useCTF";
    }
    if (!problem.empty() && part.group->problem.empty() && reported.insert(problem).second) {
      builder.row_problem(builder.set.rows[part.first_row], problem);
    }
  }
}

/// One run treats all its images alike.
void note_treated_images(SetBuilder& builder, const std::vector<Part>& parts) {
  if (!builder.applies_ctf()) return;
  const auto count = [&](bool Group::*flag) {
    return std::ranges::count_if(parts, [&](const Part& part) { return part.group->*flag; });
  };
  if (count(&Group::ctf_corrected) > 0) {
    builder.object(Check::ctf,
                   "rlnCtfDataAreCtfCorrected says that its images are corrected for their CTF already: give --no_ctf");
  }
  const auto flipped = count(&Group::phase_flipped);
  builder.set.phase_flipped = flipped == std::ssize(parts);
  if (flipped > 0 && !builder.set.phase_flipped) {
    builder.object(
        Check::ctf,
        "rlnCtfDataArePhaseFlipped is set in only some optics groups: make a map of each kind, with --select");
  }
}

/// The table's order of groups, then the finest pixel and the largest box. Nothing here depends on the rows' order.
bool comes_first(const Part& a, const Part& b) {
  return std::tie(a.group->rank, a.optics.pixel_angstrom, b.optics.box_px, a.optics) <
         std::tie(b.group->rank, b.optics.pixel_angstrom, a.optics.box_px, b.optics);
}

}  // namespace

void resolve_optics(SetBuilder& builder) {
  ProjectionSet& set = builder.set;
  std::vector<Part> parts = find_parts(builder);
  if (parts.empty()) return;
  note_treated_images(builder, parts);
  choose_odd_aberrations(builder, parts);
  check_parts(builder, parts, builder.applies_ctf() && set.has_ctf);
  PixelSizes sizes(builder, parts);
  sizes.read_stated();
  sizes.apply_sampling(*std::ranges::min_element(parts, comes_first));

  std::vector<std::uint32_t> order(parts.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, [&](std::uint32_t a, std::uint32_t b) { return comes_first(parts[a], parts[b]); });
  std::vector<std::uint32_t> group_of_part(parts.size());
  for (std::size_t i = 0; i < order.size(); ++i) {
    if (i == 0 || comes_first(parts[order[i - 1]], parts[order[i]])) set.optics.push_back(parts[order[i]].optics);
    group_of_part[order[i]] = static_cast<std::uint32_t>(set.optics.size() - 1);
  }
  for (Particle& particle : set.particles) {
    if (const double pixel = parts[particle.optics].angstrom_per_shift_px; pixel > 0) {
      particle.shift_x_px = static_cast<float>(particle.shift_x_px / pixel);
      particle.shift_y_px = static_cast<float>(particle.shift_y_px / pixel);
    }
    particle.optics = group_of_part[particle.optics];
  }

  const Optics& first = set.optics[0];
  for (const Optics& optics : set.optics) {
    if (optics.box_px > 0 &&
        (optics.box_px != first.box_px || differ(optics.pixel_angstrom, first.pixel_angstrom, 1e-4))) {
      builder.notice(
          fmt::format("the optics groups differ in box or pixel size, and the map takes the first's: "
                      "{} pixels of {:.6g} A",
                      first.box_px, first.pixel_angstrom));
    }
    if (optics.box_px % 2 == 1 && set.format->may_shift_odd_centre && set.tilts.map_box == 0) {
      builder.notice(
          "the box is odd: the centre is taken as pixel floor(N/2), counted from 0. relion_project of RELION 3.1 puts "
          "it one pixel further on: for its images, subtract one pixel from both origins");
    }
  }
}

}  // namespace recfourier::metadata
