#include "recfourier/metadata/table_writer.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cmath>

#include "metadata/star/loop.hpp"
#include "metadata/xmipp/xmipp_labels.hpp"
#include "recfourier/core/error.hpp"

namespace recfourier::metadata {
namespace {

template <class Items, class Has>
void refuse_if_any(const std::string& name, const Items& items, std::string_view what, Has has) {
  if (std::ranges::any_of(items, has)) {
    throw Error(fmt::format("cannot write {}: the format has no column for {}", name, what));
  }
}

std::string_view quote_for(const std::string& path) {
  if (path.find_first_of(" \t") == std::string::npos) return {};
  return path.find('"') == std::string::npos ? "\"" : "'";
}

void add_images(Loop& loop, std::string_view label, const std::string& name, const ProjectionSet& set) {
  refuse_if_any(name, set.stacks, "a path with a line break or both kinds of quote", [](const io::Stack& stack) {
    const auto has = [&](const char* any_of) { return stack.path.find_first_of(any_of) != std::string::npos; };
    return has("\r\n") || (has("'") && has("\""));
  });
  loop.add_text(label, [&set](std::string& text, std::size_t row) {
    const io::Stack& stack = set.stacks.at(set.images[row].stack);
    const std::string_view quote = quote_for(stack.path);
    text += fmt::format("{0}{1:06}{2}{3}@{4}{0}", quote, set.images[row].image + 1, stack.dataset.empty() ? "" : ",",
                        stack.dataset, stack.path);
  });
}

/// The columns that the two formats share, under the names of one.
struct SharedLabels {
  std::string_view rot, tilt, psi, defocus_u, defocus_v, defocus_angle, weight, class_number;
};

void add_shared(Loop& loop, const SharedLabels& labels, const ProjectionSet& set) {
  const std::vector<Particle>& all = set.particles;
  loop.add(labels.rot, [&all](std::size_t i) { return all[i].angles.rot_deg; });
  loop.add(labels.tilt, [&all](std::size_t i) { return all[i].angles.tilt_deg; });
  loop.add(labels.psi, [&all](std::size_t i) { return all[i].angles.psi_deg; });
  if (set.has_ctf) {
    loop.add(labels.defocus_u, [&all](std::size_t i) { return all[i].ctf.defocus_u_angstrom; });
    loop.add(labels.defocus_v, [&all](std::size_t i) { return all[i].ctf.defocus_v_angstrom; });
    loop.add(labels.defocus_angle, [&all](std::size_t i) { return all[i].ctf.defocus_angle_deg; });
  }
  if (set.has_weights) loop.add(labels.weight, [&all](std::size_t i) { return all[i].weight; });
  if (set.has_halves) loop.add("rlnRandomSubset", [&set](std::size_t i) { return set.rows.at(i).half; });
  if (set.has_classes) loop.add(labels.class_number, [&set](std::size_t i) { return set.rows.at(i).class_number; });
}

bool is_magnified(const Optics& optics) { return optics.magnification != Optics{}.magnification; }
bool is_tilted(const Optics& optics) { return optics.beam_tilt_mrad != Optics{}.beam_tilt_mrad; }
bool is_scaled(const Particle& particle) { return particle.scale != 1; }

void add_xmipp_ctf(Loop& loop, const ProjectionSet& set) {
  const std::vector<Particle>& all = set.particles;
  const auto optics = [&set](std::size_t i) -> const Optics& { return set.optics.at(set.particles[i].optics); };
  loop.add("ctfVoltage", [optics](std::size_t i) { return optics(i).voltage_kv; });
  loop.add("ctfSphericalAberration", [optics](std::size_t i) { return optics(i).spherical_aberration_mm; });
  loop.add("ctfQ0", [optics](std::size_t i) { return optics(i).amplitude_contrast; });
  loop.add("ctfK",
           [&all, optics](std::size_t i) { return optics(i).xmipp.gain * std::sqrt(double{all[i].ctf.scale}); });
  if (std::ranges::any_of(all, [](const Particle& particle) { return particle.ctf.phase_shift_rad != 0; })) {
    loop.add("ctfVPPphaseshift", [&all](std::size_t i) { return all[i].ctf.phase_shift_rad; });
  }
  for (const XmippTermLabel& term : kXmippTermLabels) {
    if (std::ranges::any_of(set.optics, [&](const Optics& group) { return group.xmipp.*term.member != 0; })) {
      loop.add(term.label, [optics, term](std::size_t i) { return optics(i).xmipp.*term.member; });
    }
  }
}

void add_zernike(Loop& loop, std::string_view label, const std::vector<Optics>& all,
                 std::vector<double> Optics::*terms) {
  if (std::ranges::all_of(all, [&](const Optics& optics) { return (optics.*terms).empty(); })) return;
  loop.add_text(label, [&all, terms](std::string& text, std::size_t i) {
    text += '[';
    for (const double term : all[i].*terms) {
      if (text.back() != '[') text += ',';
      append_number(text, term);
    }
    text += ']';
  });
}

}  // namespace

Loop relion_optics(const ProjectionSet& set, std::span<const std::string> mtf_files) {
  const std::vector<Optics>& all = set.optics;
  Loop loop;
  loop.add("rlnOpticsGroup", [](std::size_t i) { return i + 1; });
  loop.add_text("rlnOpticsGroupName",
                [](std::string& text, std::size_t i) { text += fmt::format("opticsGroup{}", i + 1); });
  loop.add("rlnImagePixelSize", [&all](std::size_t i) { return all[i].pixel_angstrom; });
  loop.add("rlnImageSize", [&all](std::size_t i) { return all[i].box_px; });
  loop.add("rlnImageDimensionality", [](std::size_t) { return 2; });
  loop.add("rlnVoltage", [&all](std::size_t i) { return all[i].voltage_kv; });
  loop.add("rlnSphericalAberration", [&all](std::size_t i) { return all[i].spherical_aberration_mm; });
  loop.add("rlnAmplitudeContrast", [&all](std::size_t i) { return all[i].amplitude_contrast; });
  if (std::ranges::any_of(all, &Optics::premultiplied)) {
    loop.add("rlnCtfDataAreCtfPremultiplied", [&all](std::size_t i) { return all[i].premultiplied ? 1 : 0; });
  }
  if (set.phase_flipped) loop.add("rlnCtfDataArePhaseFlipped", [](std::size_t) { return 1; });
  if (!mtf_files.empty()) {
    loop.add_text("rlnMtfFileName", [mtf_files](std::string& text, std::size_t i) {
      text += fmt::format("{0}{1}{0}", quote_for(mtf_files[i]), mtf_files[i]);
    });
    loop.add("rlnMicrographOriginalPixelSize", [](std::size_t) { return 1.0; });
  }
  if (std::ranges::any_of(all, is_tilted)) {
    loop.add("rlnBeamTiltX", [&all](std::size_t i) { return all[i].beam_tilt_mrad[0]; });
    loop.add("rlnBeamTiltY", [&all](std::size_t i) { return all[i].beam_tilt_mrad[1]; });
  }
  add_zernike(loop, "rlnOddZernike", all, &Optics::odd_zernike_rad);
  add_zernike(loop, "rlnEvenZernike", all, &Optics::even_zernike_rad);
  if (std::ranges::any_of(all, is_magnified)) {
    constexpr std::array kLabels{"rlnMagMat00", "rlnMagMat01", "rlnMagMat10", "rlnMagMat11"};
    for (int k = 0; k < 4; ++k) loop.add(kLabels[k], [&all, k](std::size_t i) { return all[i].magnification[k]; });
  }
  return loop;
}

void write_xmipp_table(io::StagedFile& file, const ProjectionSet& set, std::span<const ExtraColumn> more) {
  const std::vector<Particle>& all = set.particles;
  refuse_if_any(file.path(), set.optics, "RELION's higher-order optics", [](const Optics& optics) {
    return optics.premultiplied || is_magnified(optics) || is_tilted(optics) || !optics.odd_zernike_rad.empty() ||
           !optics.even_zernike_rad.empty() || !optics.mtf.empty();
  });
  refuse_if_any(file.path(), all, "a CTF's B factor or negative scale",
                [](const Particle& particle) { return particle.ctf.bfactor_angstrom2 != 0 || particle.ctf.scale < 0; });
  Loop loop;
  add_images(loop, "image", file.path(), set);
  loop.add("enabled", [](std::size_t) { return 1; });
  loop.add("shiftX", [&all](std::size_t i) { return all[i].shift_x_px; });
  loop.add("shiftY", [&all](std::size_t i) { return all[i].shift_y_px; });
  if (std::ranges::any_of(all, is_scaled)) loop.add("scale", [&all](std::size_t i) { return all[i].scale; });
  loop.add("samplingRate", [&set](std::size_t i) { return set.optics.at(set.particles[i].optics).pixel_angstrom; });
  add_shared(loop,
             {"angleRot", "angleTilt", "anglePsi", "ctfDefocusU", "ctfDefocusV", "ctfDefocusAngle", "weight", "ref3d"},
             set);
  if (set.has_ctf) add_xmipp_ctf(loop, set);
  loop.add(more);
  loop.write(file, "# XMIPP_STAR_1 *\n#\ndata_particles\n", all.size(), false);
}

Loop relion_particles(const std::string& name, const ProjectionSet& set, std::span<const std::string> mtf_files) {
  const std::vector<Particle>& all = set.particles;
  refuse_if_any(name, all, "a particle's scale", is_scaled);
  refuse_if_any(name, set.optics, "an MTF curve or Xmipp's CTF envelope", [&](const Optics& optics) {
    return (!optics.mtf.empty() && mtf_files.size() != set.optics.size()) || optics.xmipp != XmippCtfTerms{};
  });
  const auto pixel = [&set](std::size_t i) { return set.optics.at(set.particles[i].optics).pixel_angstrom; };
  Loop loop;
  add_images(loop, "rlnImageName", name, set);
  loop.add("rlnOpticsGroup", [&all](std::size_t i) { return all[i].optics + 1; });
  loop.add("rlnOriginXAngst", [&all, pixel](std::size_t i) { return all[i].shift_x_px * pixel(i); });
  loop.add("rlnOriginYAngst", [&all, pixel](std::size_t i) { return all[i].shift_y_px * pixel(i); });
  add_shared(loop,
             {"rlnAngleRot", "rlnAngleTilt", "rlnAnglePsi", "rlnDefocusU", "rlnDefocusV", "rlnDefocusAngle",
              "rlnParticleFigureOfMerit", "rlnClassNumber"},
             set);
  if (set.has_ctf) {
    loop.add("rlnPhaseShift", [&all](std::size_t i) { return degrees(all[i].ctf.phase_shift_rad); });
    loop.add("rlnCtfBfactor", [&all](std::size_t i) { return all[i].ctf.bfactor_angstrom2; });
    loop.add("rlnCtfScalefactor", [&all](std::size_t i) { return all[i].ctf.scale; });
  }
  return loop;
}

void write_relion_table(io::StagedFile& file, const ProjectionSet& set, std::span<const ExtraColumn> more,
                        std::span<const std::string> mtf_files) {
  Loop loop = relion_particles(file.path(), set, mtf_files);
  loop.add(more);
  relion_optics(set, mtf_files).write(file, "\n# version 30001\n\ndata_optics\n\n", set.optics.size(), true);
  loop.write(file, "\n\n# version 30001\n\ndata_particles\n\n", set.particles.size(), true);
}

void write_mtf_table(io::StagedFile& file, std::span<const MtfPoint> curve) {
  Loop loop;
  loop.add("rlnResolutionInversePixel", [curve](std::size_t i) { return curve[i].frequency_per_angstrom; });
  loop.add("rlnMtfValue", [curve](std::size_t i) { return curve[i].value; });
  loop.write(file, "\ndata_mtf\n\n", curve.size(), true);
}

void write_star_block(io::StagedFile& file, std::string_view name, std::span<const ExtraColumn> columns,
                      std::size_t rows) {
  Loop loop;
  for (const ExtraColumn& column : columns) {
    loop.add_text(column.label, [&column](std::string& text, std::size_t row) { append_cell(text, column.cell(row)); });
  }
  loop.write(file, fmt::format("\n# version 30001\n\ndata_{}\n\n", name), rows, true);
}

void write_fsc_table(io::StagedFile& file, std::span<const double> fsc, int box, double voxel_angstrom,
                     std::span<const double> gold_standard) {
  if (gold_standard.empty()) gold_standard = fsc;
  const double width_angstrom = box * voxel_angstrom;
  Loop loop;
  loop.add("rlnSpectralIndex", [](std::size_t shell) { return shell; });
  loop.add("rlnResolution", [=](std::size_t shell) { return static_cast<double>(shell) / width_angstrom; });
  // RELION writes 999 for the infinite spacing of shell 0.
  loop.add("rlnAngstromResolution",
           [=](std::size_t shell) { return shell == 0 ? 999 : width_angstrom / static_cast<double>(shell); });
  loop.add("rlnFourierShellCorrelation", [fsc](std::size_t shell) { return fsc[shell]; });
  loop.add("rlnGoldStandardFsc", [gold_standard](std::size_t shell) { return gold_standard[shell]; });
  loop.write(file, "\n# version 30001\n\ndata_fsc\n\n", fsc.size(), true);
}

}  // namespace recfourier::metadata
