#include "plugin/options/entry.hpp"

namespace recfourier::option_entries {
namespace {

template <auto member>
Entry list(OptionSpec spec) {
  return {std::move(spec),
          [](Options& o, const Values& v) {
            for (std::size_t i = 0; i < v.size(); ++i) (o.*member).push_back(v.text(i));
          },
          [](const Options& o) { return (o.*member).empty() ? Shown{} : Shown{o.*member}; }};
}

template <std::optional<double> metadata::MissingValues::*member>
Entry missing_value(OptionSpec spec) {
  return {std::move(spec), [](Options& o, const Values& v) { o.missing.*member = v.real(); },
          [](const Options& o) { return shown_if((o.missing.*member).has_value(), (o.missing.*member).value_or(0)); }};
}

std::vector<Entry> cistem_entries() {
  using metadata::MissingValues;
  constexpr std::string_view kSection = "Tables of cisTEM and Frealign";
  return {
      {{"--stack", kSection, {path("FILE")}, "The stack of images, which such a table does not name."},
       [](Options& o, const Values& v) { o.missing.stack = v.text(); },
       [](const Options& o) { return shown_if(!o.missing.stack.empty(), o.missing.stack); }},
      missing_value<&MissingValues::voltage_kv>(
          {"--voltage", kSection, {real("KV")}, "The microscope's voltage. Default: the table's."}),
      missing_value<&MissingValues::spherical_aberration_mm>(
          {"--cs", kSection, {real("MM")}, "Its spherical aberration. Default: the table's."}),
      missing_value<&MissingValues::amplitude_contrast>(
          {"--amplitude_contrast", kSection, {real("X")}, "A fraction, such as 0.07. Default: the table's."}),
  };
}

std::vector<Entry> input_entries(Personality personality) {
  constexpr std::string_view kSection = "Input";
  return {
      list<&Options::input>({"-i",
                             kSection,
                             {path("TABLE")},
                             "The particles: Xmipp .xmd, RELION .star, optimisation set or job folder, cryoSPARC .cs, "
                             "or cisTEM .star or .par.",
                             "--input",
                             !is_xmipp(personality)})
          .everyday("The particles: RELION .star, cryoSPARC .cs or Xmipp .xmd."),
      text<&Options::datadir>({"--datadir", kSection, {path("DIR")}, "Look for the image files here first."})
          .everyday("Look for the image files here first."),
      list<&Options::passthrough>({"--passthrough",
                                   kSection,
                                   {path("FILE")},
                                   "A second file for each .cs table, joined to it on uid.",
                                   "",
                                   !is_xmipp(personality)}),
      number<&Options::sampling_angstrom>({"--sampling",
                                           kSection,
                                           {real("ANGSTROM", is_xmipp(personality) ? "1" : "")},
                                           "The images' pixel size, on which their CTF depends. Default: the table's, "
                                           "else that of the stack's header."})
          .also(kValidate | kReconstructor),
      flag<&Options::use_weights>({"--weight", kSection, {}, "Weight each image by the table's weight column."}),
      flag<&Options::invert_contrast>({"--invert_contrast", kSection, {}, "Multiply the images by -1."})
          .also(kReconstructor),
  };
}

std::vector<Entry> selection_entries() {
  constexpr std::string_view kSection = "Selection";
  return {
      list<&Options::conditions>(
          {"--select",
           kSection,
           {word("CONDITION")},
           "Use the rows that meet every condition on the table's columns, such as 'rlnDefocusU<20000' or "
           "'rlnClassNumber=1,3'.",
           "",
           true})
          .everyday("Use the rows that meet conditions, such as 'rlnDefocusU<20000'."),
      text<&Options::indices>(
          {"--indices", kSection, {path("FILE")}, "Use the rows that a text or .npy file lists, counted from 0."}),
      Entry{
          {"--class",
           kSection,
           {word("N")},
           "Use only class N, counted from 1. With 'all', write MAP_class001.EXT and so on, one for each class."},
          [](Options& o, const Values& v) { o.class_number = v.text() == "all" ? kAllClasses : v.positive_integer(); },
          [](const Options& o) {
            return o.class_number == kAllClasses ? shown_if(true, "all")
                                                 : shown_if(o.class_number != 0, o.class_number);
          }}
          .also(kMerge)
          .everyday("Use only class N. With 'all', make a map of each."),
      count<&Options::subset>({"--subset", kSection, {whole("HALF")}, "Use only half 1 or half 2 of the particles."})
          .also(kMerge),
      {{"--random",
        kSection,
        {whole("N"), whole("SEED", "1")},
        "Use N of the selected particles, drawn at random and equally from both halves. Default seed: 1."},
       [](Options& o, const Values& v) {
         o.random_count = v.positive_integer();
         o.random_seed = v.integer(1);
       },
       [](const Options& o) { return shown_if(o.random_count != 0, o.random_count, o.random_seed); }},
  };
}

template <std::string metadata::TiltOptions::*member>
Entry project_file(OptionSpec spec) {
  return {std::move(spec), [](Options& o, const Values& v) { o.tilts.*member = v.text(); },
          [](const Options& o) { return shown_if(!(o.tilts.*member).empty(), o.tilts.*member); }};
}

template <std::optional<double> metadata::TiltOptions::*member>
Entry tilt_limit(OptionSpec spec) {
  return {std::move(spec), [](Options& o, const Values& v) { o.tilts.*member = v.real(); },
          [](const Options& o) { return shown_if((o.tilts.*member).has_value(), (o.tilts.*member).value_or(0)); }};
}

std::vector<Entry> tilt_entries() {
  using metadata::TiltOptions;
  constexpr std::string_view kSection = "Tilt series";
  return {
      project_file<&TiltOptions::tomograms>(
          {"--tomograms",
           kSection,
           {path("FILE")},
           "The tomograms of the particles in -i. An optimisation set names its own."}),
      project_file<&TiltOptions::trajectories>(
          {"--trajectories", kSection, {path("FILE")}, "The particles' motion. An optimisation set names its own."}),
      {{"--particle_box", kSection, {whole("N")}, "Cut the particles out of the tilt images, for a map of this box."},
       [](Options& o, const Values& v) { o.tilts.box_px = v.positive_integer(); },
       [](const Options& o) { return shown_if(o.tilts.box_px != 0, o.tilts.box_px); }},
      {{"--bin", kSection, {real("X")}, "A voxel is X pixels of the tilt images, for any X from 1. Default: 1."},
       [](Options& o, const Values& v) {
         o.tilts.bin = v.real();
         if (o.tilts.bin == 0) v.refuse(0, "a number from 1");
       },
       [](const Options& o) { return shown_if(o.tilts.bin != 0, o.tilts.bin); }},
      {{"--tomo_hand",
        kSection,
        {whole("SIGN")},
        "1 or -1: how the defocus changes with depth. Default: rlnTomoHand, or for Warp what its images show."},
       [](Options& o, const Values& v) {
         o.tilts.hand = v.integer();
         if (o.tilts.hand == 0) v.refuse(0, "1 or -1");
       },
       [](const Options& o) { return shown_if(o.tilts.hand != 0, o.tilts.hand); }},
      tilt_limit<&TiltOptions::max_tilt_deg>(
          {"--max_tilt", kSection, {real("DEGREES")}, "Leave out the tilts beyond this angle."}),
      tilt_limit<&TiltOptions::max_dose_per_angstrom2>(
          {"--max_dose",
           kSection,
           {real("X")},
           "Leave out the tilts taken after more than X electrons per square angstrom."}),
  };
}

std::vector<Entry> output_entries(Personality personality) {
  constexpr std::string_view kSection = "Output";
  return {
      text<&Options::output>(
          {"-o",
           kSection,
           {path("MAP", is_xmipp(personality) ? "rec_fourier.vol" : "rec_fourier.h5")},
           is_xmipp(personality)
               ? "The map: HDF5 (.h5, .hdf), MRC (.mrc, .map) or SPIDER (.vol, .spi). Default: rec_fourier.vol."
               : "The map: HDF5 (.h5, .hdf), MRC (.mrc, .map) or SPIDER (.vol, .spi). Default: rec_fourier.h5.",
           "--output"})
          .also(kMerge | kValidate)
          .unrecorded()
          .everyday("The map: .mrc, .h5 or .vol."),
      count<&Options::box>(
          {"--box", kSection, {whole("N")}, "Make a smaller map of the same field of view, N voxels a side."})
          .also(kReconstructor)
          .everyday("Make a smaller map of the same field of view."),
      flag<&Options::half_maps>(
          {"--half_maps",
           kSection,
           {},
           "Also write MAP_half1.EXT, MAP_half2.EXT and MAP_fsc.star, and print the resolution at FSC 0.143."})
          .also(kMerge | kReconstructor)
          .everyday(
              "Also write the half maps and their FSC, and print the resolution.",
              "The halves are the table's own if it has a split, and their FSC is then as independent as the "
              "refinement was. "
              "Otherwise the images, or whole filaments, are split here, and poses that were refined together make the "
              "FSC too "
              "optimistic. All three maps come from one pass over the images, and take twice the memory for the sums."),
      flag<&Options::regularize>(
          {"--regularize", kSection, {}, "Wiener-filter the full map by the half maps' FSC. Implies --half_maps."})
          .also(kMerge | kReconstructor),
      text<&Options::fsc>({"--fsc",
                           kSection,
                           {path("FILE")},
                           "Filter the full map by the FSC in a STAR file, as relion_reconstruct --fsc does."})
          .also(kMerge | kReconstructor),
      text<&Options::prepare_fsc>(
          {"--prepare_fsc",
           kSection,
           {path("ROOT")},
           "Also write ROOT_1_recons.vol and ROOT_2_recons.vol from the first and second half of the rows."}),
      text<&Options::report>(
          {"--report", kSection, {path("FILE")}, "Write an HTML page with slices, FSC, views, options and timings."})
          .also(kMerge | kValidate)
          .unrecorded()
          .everyday("Write an HTML page on the map and the run."),
      text<&Options::timings>({"--timings", kSection, {path("FILE")}, "Write the time of each stage as JSON."})
          .also(kMerge | kValidate)
          .unrecorded(),
      text<&Options::save_table>(
          {"--save_table",
           kSection,
           {path("FILE")},
           "Also write the rows that are used, with all their columns, as .star or .xmd. inspect does so too."})
          .unrecorded(),
      text<&Options::save_sums>(
          {"--save_sums", kSection, {path("FILE")}, "Also write the sums as HDF5, for the merge command."})
          .also(kMerge)
          .unrecorded(),
  };
}

std::vector<Entry> frame_entries() {
  constexpr std::string_view kSection = "The map's frame";
  return {
      Entry{{"--recenter",
             kSection,
             {real("X"), real("Y"), real("Z")},
             "Move this point, in angstroms from the map's centre, to the centre, by each image's shift and defocus."},
            [](Options& o, const Values& v) {
              o.recenter_angstrom = Vector3{v.real(0), v.real(1), v.real(2)};
            },
            [](const Options& o) {
              const auto [x, y, z] = o.recenter_angstrom.value_or(Vector3{});
              return shown_if(o.recenter_angstrom.has_value(), x, y, z);
            }}
          .also(kReconstructor),
      flag<&Options::flip_hand>({"--flip_hand", kSection, {}, "Give the mirror image, in which z becomes -z."})
          .also(kEveryCommand),
      count<&Options::crop>({"--crop", kSection, {whole("N")}, "Keep the middle N voxels along each axis."})
          .also(kEveryCommand),
      number<&Options::voxel_size_angstrom>(
          {"--voxel_size",
           kSection,
           {real("ANGSTROM")},
           "Label the map with a calibrated voxel size. Its values and the CTF stay as they are."})
          .also(kEveryCommand),
  };
}

std::vector<Entry> validation_entries() {
  constexpr std::string_view kSection = "Validation";
  return {
      flag<&Options::validate>(
          {"--validate",
           kSection,
           {},
           "Also write a mask, the sharpened map and the files for EMDB and RELION, and print the corrected "
           "resolution, the B factor and the anisotropy. Implies --half_maps. Each option below implies it."})
          .also(kEveryCommand)
          .everyday("Also mask and sharpen, and write the files for EMDB."),
      text<&Options::mask>({"--mask",
                            kSection,
                            {path("FILE")},
                            "A mask from 0 to 1, of the map's box and voxel. Default: an automatic one."})
          .also(kEveryCommand),
      number<&Options::b_factor_angstrom_sq>(
          {"--b_factor",
           kSection,
           {real("X")},
           "The B factor to apply, in square angstroms. A negative one sharpens. Default: fitted."})
          .also(kEveryCommand),
      number<&Options::low_pass_angstrom>(
          {"--low_pass",
           kSection,
           {real("ANGSTROM")},
           "Cut the sharpened map off at this resolution. Default: it fades out with the FSC."})
          .also(kEveryCommand),
      Entry{
          {"--mtf",
           kSection,
           {path("FILE"), real("PIXEL", "0")},
           "Divide the sharpened map by the detector's MTF, from a STAR file of RELION's. PIXEL is the detector's, in "
           "angstroms. The default, 0, is the images' pixel."},
          [](Options& o, const Values& v) {
            o.mtf = v.text();
            o.detector_pixel_angstrom = v.real(1);
          },
          [](const Options& o) { return shown_if(!o.mtf.empty(), o.mtf, o.detector_pixel_angstrom); }}
          .also(kEveryCommand),
      number<&Options::local_spacing_angstrom>(
          {"--local_resolution",
           kSection,
           {real("SPACING", "25")},
           "Also write MAP_locres.EXT and the locally filtered MAP_locfilt.EXT, from windows SPACING angstroms apart. "
           "Default: 25."})
          .also(kEveryCommand)
          .also_without_value(),
      flag<&Options::reslog>(
          {"--reslog",
           kSection,
           {},
           "Also find the resolution of four smaller subsets in the same pass, and the B factor that it follows."}),
  };
}

std::vector<Entry> audit_entries() {
  constexpr std::string_view kSection = "Audit";
  return {
      flag<&Options::audit>({"--audit",
                             kSection,
                             {},
                             "Read the images again and hold each against its own half map. Writes MAP_particles.star "
                             "with each particle's scale, and MAP_micrographs.star. Implies --half_maps."})
          .everyday("Also find the bad particles, which --reweight gives less weight."),
      flag<&Options::reweight>({"--reweight",
                                kSection,
                                {},
                                "Make the maps with weights from the audit's scales and noise. Implies --audit."}),
  };
}

}  // namespace

std::vector<std::vector<Entry>> data_sections(Personality personality) {
  return {input_entries(personality),  selection_entries(), tilt_entries(),       cistem_entries(),
          output_entries(personality), frame_entries(),     validation_entries(), audit_entries()};
}

}  // namespace recfourier::option_entries
