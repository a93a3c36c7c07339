#include <fmt/format.h>
#include <fmt/ranges.h>

#include <array>

#include "plugin/options/entry.hpp"
#include "recfourier/core/error.hpp"

namespace recfourier::option_entries {
namespace {

// In the order of their enumerators.
constexpr std::array<std::string_view, 2> kMethods{"least_squares", "xmipp"};
constexpr std::array<std::string_view, 3> kEwaldSigns{"positive", "negative", "auto"};
constexpr std::array<std::string_view, 4> kOddAberrations{"on", "off", "reversed", "auto"};

template <CtfMode mode>
Entry ctf_mode(OptionSpec spec) {
  return {std::move(spec),
          [](Options& o, const Values&) {
            if (o.ctf != CtfMode::from_table) throw UsageError("--ctf, --no_ctf and --useCTF exclude each other");
            o.ctf = mode;
          },
          [](const Options& o) {
            return shown_if(o.ctf == mode && (mode != CtfMode::none || o.personality == Personality::native));
          }};
}

std::vector<Entry> method_entries(Personality personality) {
  constexpr std::string_view kSection = "Reconstruction";
  return {
      Entry{{"--sym",
             kSection,
             {word("GROUP", "c1")},
             "A point group (c7, d2, t, o, i1, i2, ...) or an Xmipp symmetry file. Default: a RELION job's, else c1."},
            [](Options& o, const Values& v) {
              o.symmetry = v.text();
              o.states_symmetry = true;
            },
            [](const Options& o) { return shown_if(!o.symmetry.empty(), o.symmetry); }}
          .also(kReconstructor)
          .everyday("A point group, such as c7, d2 or i2.",
                    "The poses must have been refined with the same group on the same axes. The main axis is z. The "
                    "two-fold axis of "
                    "dN is on x, and on y for a cryoSPARC table. The icosahedral groups i1 to i4 differ only in their "
                    "axes, and i "
                    "means i2. A file lists generators, such as 'rot_axis 3 0 0 1', one on each line."),
      Entry{{"--helix",
             kSection,
             {real("TWIST"), real("RISE"), whole("COUNT")},
             "Helical symmetry along z: the twist in degrees, the rise in angstroms, and the number of asymmetric "
             "units."},
            [](Options& o, const Values& v) {
              o.helix = Helix{v.real(0), v.real(1), v.positive_integer(2)};
            },
            [](const Options& o) {
              return o.helix ? shown_if(true, o.helix->twist_deg, o.helix->rise_angstrom, o.helix->count) : Shown{};
            }}
          .also(kValidate | kReconstructor)
          .everyday("Helical symmetry: degrees, angstroms and units."),
      Entry{{"--method",
             kSection,
             {word("NAME")},
             is_xmipp(personality) ? "xmipp (the default) for the maps that Xmipp makes, or least_squares."
                                   : "least_squares (the default), or xmipp for the maps that Xmipp makes."},
            [](Options& o, const Values& v) { o.method = static_cast<Method>(v.choice(kMethods)); },
            [](const Options& o) { return shown_if(true, kMethods.at(static_cast<std::size_t>(o.method))); }}
          .also(kReconstructor),
      Entry{{"--refine",
             kSection,
             {whole("N")},
             "The most steps that the solver takes. It stops when the map has converged. Default: 20."},
            [](Options& o, const Values& v) { o.refine_steps = v.integer(); },
            [](const Options& o) { return shown_if(true, o.refine_steps); }}
          .also(kMerge | kReconstructor),
      Entry{{"--padding",
             kSection,
             {real("PROJ", "2"), real("VOL", "2")},
             "Padding factors of the images and of the grid. Default: 2 2."},
            [](Options& o, const Values& v) {
              o.image_padding = v.real(0);
              o.grid_padding = v.real(1);
            },
            [](const Options& o) { return shown_if(true, o.image_padding, o.grid_padding); }}
          .also(kReconstructor),
      Entry{{"--max_resolution",
             kSection,
             {real("F", "0.5")},
             is_xmipp(personality)
                 ? "The highest frequency, in cycles per pixel. The default is Nyquist, 0.5, and more counts as 0.5."
                 : "Above 1, the finest resolution in angstroms. Else the highest frequency in cycles per pixel. "
                   "Default: Nyquist, 0.5."},
            [](Options& o, const Values& v) { o.max_resolution_per_px = v.real(); },
            [](const Options& o) { return shown_if(true, o.max_resolution_per_px); }}
          .also(kReconstructor),
      Entry{{"--blob",
             kSection,
             {real("RADIUS", "1.9"), whole("ORDER", "0"), real("ALPHA", "15")},
             "The Kaiser-Bessel window, of order 0 to 4. Default: 1.5 0 7 for least_squares, 1.9 0 15 for xmipp."},
            [](Options& o, const Values& v) {
              o.blob = BlobShape{v.real(0), v.integer(1), v.real(2)};
            },
            [](const Options& o) {
              return o.blob ? shown_if(true, o.blob->radius_voxels, o.blob->order, o.blob->alpha) : Shown{};
            }}
          .also(kReconstructor),
      flag<&Options::fast>(
          {"--fast", kSection, {}, "Insert at the nearest voxel and apply the blob once at the end. Less accurate."})
          .also(kReconstructor),
  };
}

std::vector<Entry> ctf_entries() {
  constexpr std::string_view kSection = "CTF and optics";
  return {
      ctf_mode<CtfMode::weighted>(
          {"--ctf",
           kSection,
           {},
           "Require CTF values. A table that has them is corrected without this option too, as RELION does it, with "
           "beam tilt, Zernike terms and MTFs. Under Xmipp's and RELION's names only this option does that."})
          .also(kReconstructor)
          .everyday("Stop if the table has no CTF values. Any that it has are applied.",
                    "The microscope multiplies each image's transform by a contrast transfer function, which changes "
                    "sign from ring "
                    "to ring, so a map made without a correction is wrong beyond the first zero. By default each "
                    "sample is multiplied "
                    "by its CTF and weighted by the square, and images of different defocus fill in one another's "
                    "zeros. It needs the "
                    "table's defocus, voltage, spherical aberration and amplitude contrast, and a pixel size (else "
                    "give --sampling). "
                    "Add --phaseFlipped if the images' signs were already corrected, and --ewald for a large particle "
                    "at high "
                    "resolution. --useCTF is Xmipp's correction instead, which divides each image by its own CTF."),
      ctf_mode<CtfMode::none>(
          {"--no_ctf", kSection, {}, "Leave the table's CTF out, for images that are corrected already."})
          .also(kMerge | kReconstructor)
          .everyday("Leave the CTF out, for images that are corrected already."),
      ctf_mode<CtfMode::divided>({"--useCTF", kSection, {}, "Divide each image by its CTF, as Xmipp does."})
          .also(kReconstructor),
      flag<&Options::phase_flipped>({"--phaseFlipped", kSection, {}, "The images' phases are already flipped."})
          .also(kReconstructor),
      flag<&Options::only_flip_phases>(
          {"--only_flip_phases", kSection, {}, "With the CTF: correct the CTF's sign alone."})
          .also(kReconstructor),
      flag<&Options::intact_first_peak>({"--ctf_intact_first_peak",
                                         kSection,
                                         {},
                                         "With the CTF: leave the frequencies below the CTF's first peak as they are."})
          .also(kReconstructor),
      Entry{{"--minCTF", kSection, {real("T", "0.01")}, "The smallest CTF that --useCTF divides by. Default: 0.01."},
            [](Options& o, const Values& v) { o.min_ctf = v.real(); },
            [](const Options& o) { return shown_if(o.ctf == CtfMode::divided, o.min_ctf); }}
          .also(kReconstructor),
      {{"--odd_aberrations",
        kSection,
        {word("MODE")},
        "With the CTF: apply the table's beam tilt, coma and trefoil (on), leave them out (off), give them the "
        "opposite sign (reversed), or let the images choose the sign (auto). Default: auto for a .cs table, else on."},
       [](Options& o, const Values& v) {
         o.odd_aberrations = static_cast<metadata::OddAberrations>(v.choice(kOddAberrations));
       },
       [](const Options& o) {
         const bool is_given = o.odd_aberrations != metadata::OddAberrations::by_format;
         return shown_if(is_given, kOddAberrations[is_given ? static_cast<std::size_t>(o.odd_aberrations) : 0]);
       }},
      Entry{{"--ewald",
             kSection,
             {word("SIGN")},
             "Insert on the Ewald sphere, of positive or negative curvature, or of that which the images fit (auto). "
             "Implies --ctf."},
            [](Options& o, const Values& v) {
              const auto choice = v.choice(kEwaldSigns);
              o.ewald = choice == 1 ? Ewald::negative : Ewald::positive;
              o.choose_ewald_sign = choice == 2;
            },
            [](const Options& o) {
              return shown_if(o.ewald != Ewald::off, kEwaldSigns[o.choose_ewald_sign          ? 2
                                                                 : o.ewald == Ewald::positive ? 0
                                                                                              : 1]);
            }}
          .also(kReconstructor),
      Entry{{"--mask_diameter",
             kSection,
             {real("ANGSTROM")},
             "The particle's diameter, for --ewald. Default: the width of the box."},
            [](Options& o, const Values& v) {
              o.mask_diameter_angstrom = v.real();
              if (o.mask_diameter_angstrom <= 0) v.refuse(0, "a positive number");
            },
            [](const Options& o) { return shown_if(o.mask_diameter_angstrom != 0, o.mask_diameter_angstrom); }}
          .also(kReconstructor),
  };
}

void set_threads(Options& o, const Values& v) {
  v.positive_integer(1);
  // Xmipp's CUDA program takes any count below 1 for "all".
  const bool all = v.text() == "all" || (is_xmipp(o.personality) && v.integer() < 1);
  o.threads = all ? 0 : v.positive_integer();
}

void allow(Options& o, const Values& v) {
  for (std::size_t i = 0; i < v.size(); ++i) {
    if (!o.allowed.add(v.text(i))) v.refuse(i, fmt::format("{} or all", fmt::join(kCheckNames, ", ")));
  }
}

Shown show_allowed(const Options& o) {
  std::vector<std::string> names;
  for (std::size_t i = 0; i < kCheckNames.size(); ++i) {
    if (o.allowed.has(static_cast<Check>(i))) names.emplace_back(kCheckNames.at(i));
  }
  return names.empty() ? Shown{} : Shown{names};
}

Shown show_devices(const Options& o) {
  if (o.devices.empty()) return std::nullopt;
  std::vector<std::string> ids;
  ids.reserve(o.devices.size());
  for (const int id : o.devices) ids.push_back(std::to_string(id));
  return ids;
}

std::vector<Entry> machine_entries() {
  constexpr std::string_view kSection = "Running";
  return {
      Entry{
          {"--backend",
           kSection,
           {word("NAME")},
           "gpu, cpu, reference (plain float64, slow) or auto, which takes a GPU if one works. Default: auto, and cpu "
           "under the names of Xmipp's CPU programs."},
          [](Options& o, const Values& v) { o.backend = static_cast<BackendChoice>(v.choice(kBackendNames)); },
          [](const Options& o) { return shown_if(true, name_of(o.backend)); }}
          .also(kMerge | kReconstructor),
      Entry{{"--device",
             kSection,
             {whole("ID", "0")},
             "The GPUs that share the particles. Default: the first.",
             "",
             true},
            [](Options& o, const Values& v) {
              for (std::size_t i = 0; i < v.size(); ++i) o.devices.push_back(v.integer(i));
            },
            show_devices}
          .also(kMerge | kReconstructor)
          .unrecorded()
          .everyday("The GPUs to use. Default: the first, or else the CPU."),
      Entry{{"--thr",
             kSection,
             {word("THREADS", "all"), whole("ROWS", "1")},
             "Host threads. The default, all, is every CPU that the process may use. ROWS has no effect."},
            set_threads,
            [](const Options& o) { return o.threads == 0 ? shown_if(true, "all") : shown_if(true, o.threads); }}
          .also(kEveryCommand)
          .unrecorded(),
      Entry{{"--max_memory",
             kSection,
             {word("SIZE")},
             "Cap the backend's memory, such as 8G. Sums that do not fit take several passes. Default: what is free."},
            [](Options& o, const Values& v) { o.max_memory_bytes = v.bytes(); },
            [](const Options& o) { return shown_if(o.max_memory_bytes != 0, o.max_memory_bytes); }}
          .also(kEveryCommand)
          .unrecorded(),
      count<&Options::buffer_images>(
          {"--bufferSize", kSection, {whole("N", "25")}, "Hold at most N images in host memory. Default: no cap."})
          .also(kReconstructor)
          .unrecorded(),
      text<&Options::checkpoint>({"--checkpoint",
                                  kSection,
                                  {path("FILE")},
                                  "Save the state here at intervals and on SIGTERM. The same command resumes."})
          .unrecorded(),
      number<&Options::checkpoint_interval_seconds>(
          {"--checkpoint_interval", kSection, {real("SECONDS")}, "The time between checkpoints. Default: 600."})
          .unrecorded(),
      flag<&Options::cross_check>(
          {"--cross_check",
           kSection,
           {},
           "First compare the backend with the reference on a sample of the particles, and fail if they differ."})
          .unrecorded(),
      Entry{{"--allow",
             kSection,
             {word("CHECK")},
             "Make the map although these checks hold that it would be wrong: angles, ctf, pixel_size, images, fit, "
             "symmetry, halves, or all. RECFOURIER_ALLOW names more of them.",
             "",
             true},
            allow,
            show_allowed}
          .also(kEveryCommand),
      flag<&Options::strict>(
          {"--strict", kSection, {}, "End with status 1 at a warning, and leave earlier files as they are."})
          .also(kEveryCommand)
          .unrecorded()
          .everyday("Fail at a warning."),
      Entry{{"-v",
             kSection,
             {whole("LEVEL", "1")},
             "0: only errors, warnings, and figures that an option asks for. 1 (the default): also a summary, notices "
             "and "
             "progress. "
             "2: also timings.",
             "--verbose"},
            [](Options& o, const Values& v) { o.verbosity = v.integer(); },
            [](const Options& o) { return shown_if(o.verbosity != 1, o.verbosity); }}
          .also(kMerge | kValidate)
          .unrecorded(),
  };
}

std::vector<Entry> xmipp_entries() {
  constexpr std::string_view kSection = "For Xmipp's command lines";
  return {
      {{"--fftOnGPU", kSection, {}, "No effect: the GPU always transforms the images."},
       [](Options&, const Values&) {}},
      {{"--iter", kSection, {whole("N", "1")}, "Only 1 is accepted. --refine takes its place."},
       [](Options&, const Values& v) {
         if (v.integer() != 1) {
           throw UsageError("--iter can only be 1: to refine the map, use --method least_squares with --refine N");
         }
       }},
      {{"--mpi_job_size", kSection, {whole("N", "1000")}, "No effect: the ranks share the particles evenly."},
       [](Options&, const Values& v) { v.integer(); }},
      count<&Options::gpus_per_node>(
          {"-gpusPerNode", kSection, {whole("G")}, "Under MPI, use the first G GPUs of each node. Default: all."})
          .unrecorded(),
      count<&Options::threads_per_gpu>(
          {"-threadsPerGPU", kSection, {whole("T")}, "Host threads of each rank. Replaces --thr."})
          .unrecorded(),
  };
}

}  // namespace

std::vector<std::vector<Entry>> method_sections(Personality personality) {
  return {method_entries(personality), ctf_entries(), machine_entries(), xmipp_entries()};
}

}  // namespace recfourier::option_entries
