#include "support/backend_suite.hpp"

namespace recfourier::test {
namespace {

using Prepare = std::function<void(Settings&, ImageSet&)>;

Prepare all(std::vector<Prepare> steps) {
  return [steps = std::move(steps)](Settings& settings, ImageSet& set) {
    for (const Prepare& step : steps) step(settings, set);
  };
}

template <class T>
Prepare setting(T Settings::*member, const std::type_identity_t<T>& value) {
  return [=](Settings& settings, ImageSet&) { settings.*member = value; };
}

Prepare each_particle(const std::function<void(Particle&)>& change) {
  return [=](Settings&, ImageSet& set) {
    for (Particle& particle : set.particles) change(particle);
  };
}

Prepare optics(const std::function<void(Optics&)>& change) {
  return [=](Settings&, ImageSet& set) { change(set.optics[0]); };
}

Prepare symmetry(const char* name) {
  return [=](Settings& settings, ImageSet&) { settings.operators = point_group(name).value_or(settings.operators); };
}

Prepare padding(double image, double grid) {
  return all({setting(&Settings::image_padding, image), setting(&Settings::grid_padding, grid)});
}

Prepare blob(double radius_voxels, int order, double alpha) {
  return setting(&Settings::blob, BlobShape{radius_voxels, order, alpha});
}

/// Appends `count` images of another box and pixel size.
Prepare second_group(int box, double pixel_angstrom, int count) {
  return [=](Settings&, ImageSet& set) {
    ImageSet more = gaussian_set(box, count, 1, 2);
    more.optics[0].pixel_angstrom = pixel_angstrom;
    for (int i = 0; i < count; ++i) {
      more.particles[i].optics = set.optics.size();
      set.particles.push_back(more.particles[i]);
      set.images.push_back(more.images[i]);
    }
    set.optics.push_back(more.optics[0]);
  };
}

void own_pixel_sizes(Settings& /*settings*/, ImageSet& set) {
  for (Particle& particle : set.particles) {
    particle.optics = set.optics.size();
    set.optics.push_back(set.optics.front());
    set.optics.back().pixel_angstrom *= 0.94 + 0.001 * static_cast<double>(particle.optics);
  }
}

void add_aberrations(Optics& group) {
  group.beam_tilt_mrad = {0.8, -0.5};
  group.odd_zernike_rad = {0.5, -1, 20, 5, -8, 30, 200, 0, -90, 0, 60, 100};
  group.even_zernike_rad = {0.1, 5, -3, 8, 100, -50, 20, 70, -90, 0, 900, 0, 3};
}

void add_xmipp_envelope(Optics& group) { group.xmipp = {0.9, 0.02, 0.1, 1e-10, 5e-5, 80, 1, 0.01, 0.02, 0.03, 0.02}; }

void add_mtfs(Settings& /*settings*/, ImageSet& set) {
  set.optics[0].mtf = {{0, 1}, {0.1, 0.8}, {0.3, 0.3}};
  set.optics.back().mtf = {{0, 1}, {0.2, 0.9}};
}

}  // namespace

std::vector<Scenario> scenarios() {
  const Prepare nothing = all({});
  const Prepare xmipp = setting(&Settings::method, Method::xmipp);
  const Prepare fast = setting(&Settings::fast, true);
  const Prepare ctf = setting(&Settings::ctf, CtfMode::weighted);
  const Prepare use_ctf = setting(&Settings::ctf, CtfMode::divided);
  const Prepare flipped = setting(&Settings::phase_flipped, true);
  const Prepare magnified = optics([](Optics& group) { group.magnification = {1.03, 0.02, -0.04, 0.96}; });
  const Prepare ctf_extras = each_particle([](Particle& p) {
    p.ctf.phase_shift_rad = 0.7;
    p.ctf.bfactor_angstrom2 = 50;
    p.ctf.scale = p.id % 2 == 0 ? 0.9 : 1.2;
  });
  const Prepare scaled = each_particle([](Particle& p) { p.scale = 0.8F + 0.1F * static_cast<float>(p.id % 6); });
  const Prepare aligned = each_particle([](Particle& p) {
    const std::uint32_t quarter_turns = p.id / 15;
    p.angles = {45.0F * static_cast<float>(p.id % 3), 45.0F * static_cast<float>(p.id / 3 % 5),
                90.0F * static_cast<float>(quarter_turns)};
  });
  // A low voltage and small pixels bend the slices by over two voxels.
  const Prepare curved =
      all({ctf, setting(&Settings::ewald, Ewald::positive),
           optics([](Optics& group) { group = {.box_px = group.box_px, .pixel_angstrom = 0.4, .voltage_kv = 2}; }),
           each_particle([](Particle& p) {
             p.ctf = {p.ctf.defocus_u_angstrom / 300, 35, 20};
           })});
  const Prepare helix = setting(&Settings::helix, Helix{-47.3, 2.75, 4});
  const Prepare inserted = setting(&Settings::copies, Copies::inserted);
  return {
      {"Defaults", nothing},
      {"OddBox", nothing, 17},
      {"OnlyFlippedPhases", all({ctf, ctf_extras, setting(&Settings::only_flip_phases, true)})},
      {"IntactFirstPeak", all({ctf, ctf_extras, setting(&Settings::intact_first_peak, true)})},
      {"SmallestBox", nothing, 4},
      {"ManyBricks", nothing, 50, 12, false},
      {"OneImage", nothing, 16, 1, false},
      {"NoRefinement", setting(&Settings::refine_steps, 0)},
      {"Xmipp", xmipp},
      {"XmippOddBox", xmipp, 15},
      {"XmippManyBricks", xmipp, 45, 8, false},
      {"Fast", fast},
      {"FastXmipp", all({fast, xmipp, symmetry("d2")}), 17},
      {"FastCtfScaled", all({fast, ctf, scaled, magnified})},
      {"Padding1", padding(1, 1)},
      {"OddPadding", padding(1.7, 1.7)},
      {"FinerImages", padding(3, 1.5), 16, 60},
      {"CoarserImages", padding(1.5, 2)},
      {"LowPass", setting(&Settings::max_resolution_per_px, 0.27)},
      {"SmallerBox", all({setting(&Settings::box, 13), ctf}), 24},
      {"Inverted", setting(&Settings::invert_contrast, true)},
      {"NarrowBlob", blob(1, 0, 6)},
      {"NearlyFlatBlob", blob(1.5, 0, 2)},
      {"WideBlob", blob(2.5, 0, 18), 16, 60},
      {"SteepBlob", blob(2, 0, 40)},
      {"BlobOrder1", blob(1.9, 1, 12)},
      {"BlobOrder2", all({blob(2, 2, 10.4), xmipp})},
      {"BlobOrder3", blob(1.5, 3, 6)},
      {"BlobOrder4", blob(2.2, 4, 11), 16, 60},
      {"Weights", each_particle([](Particle& p) { p.weight = 0.5F * static_cast<float>(p.id % 4); }), 16, 160},
      {"AllWeightsZero", each_particle([](Particle& p) { p.weight = 0; }), 16, 3},
      {"Scales", scaled},
      {"ScalesXmipp", all({scaled, xmipp}), 16, 30, false},
      {"AxisAligned", aligned, 16, 30, false},
      {"AxisAlignedWholeRadius", all({aligned, blob(2, 0, 6), xmipp}), 16, 30, false},
      {"Ctf", ctf},
      {"CtfXmippMethod", all({ctf, xmipp})},
      {"CtfPhaseFlipped", all({ctf, flipped, ctf_extras})},
      {"CtfPremultiplied", all({ctf, optics([](Optics& group) { group.premultiplied = true; })})},
      {"UseCtf", all({use_ctf, xmipp})},
      {"UseCtfEnvelope", all({use_ctf, flipped, ctf_extras, optics(add_xmipp_envelope), magnified})},
      {"Magnification", magnified},
      {"Aberrations", all({ctf, magnified, optics(add_aberrations)})},
      {"Mtfs", all({ctf, second_group(16, 2, 30), add_mtfs})},
      {"MixedSizes", all({ctf, second_group(21, 1.7, 20), second_group(12, 2.5, 20), second_group(16, 2.02, 9)})},
      {"MixedSizesNoCtf", all({second_group(21, 1.7, 20), second_group(16, 2.1, 9)})},
      {"C3", symmetry("c3"), 16, 40},
      {"C4", symmetry("c4"), 15, 30},
      {"Ci", symmetry("ci"), 16, 80},
      {"C3v", symmetry("c3v"), 16, 20},
      {"D7Ctf", all({symmetry("d7"), ctf}), 16, 10},
      {"Td", symmetry("td"), 16, 6},
      {"Oh", symmetry("oh"), 16, 3},
      {"I2", symmetry("i2"), 16, 3},
      {"I3Xmipp", all({symmetry("i3"), xmipp}), 16, 3},
      {"Helix", all({helix, symmetry("d4"), scaled}), 16, 6},
      {"HelixInserted", all({helix, symmetry("d3"), inserted}), 16, 6},
      {"D7Inserted", all({symmetry("d7"), inserted}), 16, 10},
      {"ManyPixelSizes", all({ctf, own_pixel_sizes})},
      {"Ewald", curved, 24, 60},
      {"EwaldGentle", all({ctf, setting(&Settings::ewald, Ewald::positive)}), 24, 60},
      {"EwaldGentleStretched",
       all({ctf, setting(&Settings::ewald, Ewald::negative), helix, inserted, magnified, scaled}), 24, 16},
      {"EwaldEverything",
       all({curved, setting(&Settings::ewald, Ewald::negative), setting(&Settings::mask_diameter_angstrom, 4), helix,
            symmetry("d2"), magnified, flipped, scaled}),
       16, 6},
      // Only a box above 26 reaches the frequencies where every second sample is left out.
      {"Checkerboard", ctf, 32, 150},
      {"CheckerboardOddBox", nothing, 35, 6, false},
      {"CheckerboardPrimeBox", ctf, 37, 4, false},
      {"CheckerboardAxisAligned", aligned, 34, 16, false},
      {"CheckerboardAberrations", all({ctf, magnified, optics(add_aberrations)}), 36, 4, false},
      {"CheckerboardScales", all({use_ctf, scaled}), 36, 6, false},
      {"CheckerboardFourTaps", blob(1.9, 0, 15), 36, 4, false},
      {"CheckerboardWideBlob", blob(2.5, 0, 18), 36, 3, false},
      {"CheckerboardSmallerGrid", all({padding(2, 1.6), setting(&Settings::box, 40)}), 48, 4, false},
      {"CheckerboardTwoBoxes", second_group(40, 1.9, 3), 36, 3, false},
      {"CheckerboardLaterHandover", nothing, 84, 2, false},
      {"CheckerboardEwald", curved, 36, 3, false},
      {"CheckerboardEwaldGentle", all({ctf, setting(&Settings::ewald, Ewald::positive)}), 40, 4, false},
      {"CheckerboardEwaldStretched",
       all({ctf, setting(&Settings::ewald, Ewald::negative), helix, inserted, magnified, scaled}), 40, 2, false},
      {"NoCheckerboardForANarrowerField", second_group(30, 2, 3), 36, 3, false},
  };
}

}  // namespace recfourier::test
