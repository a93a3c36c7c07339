#include "plugin/tools/tools.hpp"

#include <fmt/core.h>

#include <boost/program_options.hpp>
#include <cmath>
#include <cstring>
#include <filesystem>
#include <limits>
#include <optional>
#include <ostream>
#include <sstream>

#include "plugin/tools/compare.hpp"
#include "plugin/tools/simulate.hpp"
#include "recfourier/core/error.hpp"
#include "recfourier/core/limits.hpp"
#include "recfourier/engine/cpus.hpp"
#include "recfourier/metadata/projection_set.hpp"

namespace recfourier::tools {
namespace {

namespace po = boost::program_options;

/// One subcommand's options, each bound to a variable that holds its default.
class Parser {
 public:
  explicit Parser(std::string usage) : usage_(std::move(usage)) {}

  void flag(const char* name, bool& value, const char* help) {
    options_.add_options()(name, po::bool_switch(&value), help);
  }

  void text(const char* name, const char* value_name, std::string& value, const char* help) {
    const auto check = [name](const std::string& given) {
      if (given.empty()) throw UsageError(fmt::format("--{} is empty", std::string(name, std::strcspn(name, ","))));
    };
    options_.add_options()(name, po::value(&value)->value_name(value_name)->notifier(check), help);
  }

  template <class T>
  void number(const char* name, T& value, std::type_identity_t<T> least, std::type_identity_t<T> most,
              const char* help) {
    const auto store = [=, &value](T given) {
      if (!(given >= least && given <= most)) {
        throw UsageError(fmt::format("--{} must be from {} to {}, not {}", name, least, most, given));
      }
      value = given;
    };
    options_.add_options()(name, po::value<T>()->value_name(std::is_integral_v<T> ? "N" : "X")->notifier(store),
                           fmt::format(fmt::runtime(help), value).c_str());
  }

  void helix(std::optional<Helix>& value, const char* help) {
    const auto store = [&value](const std::string& text) {
      Helix given;
      char comma = 0;
      std::istringstream words(text);
      if (!(words >> given.twist_deg >> comma >> given.rise_angstrom) || comma != ',' || !words.eof()) {
        throw UsageError(
            fmt::format("--helix takes TWIST,RISE in degrees and angstroms, such as 22,5.5, not '{}'", text));
      }
      value = given;
    };
    options_.add_options()("helix", po::value<std::string>()->value_name("TWIST,RISE")->notifier(store), help);
  }

  void threads(int& value) {
    value = usable_cpus();
    number("thr", value, 1, 4096, "Threads. The default is every core. The result does not depend on it.");
  }

  /// Returns false if it printed the help instead.
  bool parse(const std::vector<std::string>& arguments, std::ostream& out) try {
    options_.add_options()("help,h", "Print this page.");
    const int style = po::command_line_style::default_style & ~po::command_line_style::allow_guessing;
    const po::parsed_options parsed = po::command_line_parser(arguments).options(options_).style(style).run();
    po::variables_map values;
    po::store(parsed, values);
    if (values.count("help") > 0) {
      out << usage_ << "\n\n" << options_;
      return false;
    }
    po::notify(values);
    positional_ = po::collect_unrecognized(parsed.options, po::include_positional);
    return true;
  } catch (const po::error& error) {
    throw UsageError(error.what());
  }

  const std::vector<std::string>& positional() const { return positional_; }

 private:
  std::string usage_;
  po::options_description options_{"Options", 100};
  std::vector<std::string> positional_;
};

}  // namespace

void run_simulate(const std::vector<std::string>& arguments, std::ostream& out, const std::function<void()>& poll) {
  Simulation job;
  Parser parser(
      "Usage: reconstruct-fourier simulate -o PREFIX [options]\n\n"
      "Writes exact projections of a sum of Gaussians (PREFIX.mrcs), their tables for Xmipp and RELION\n"
      "(PREFIX.xmd, PREFIX.star) and the true volume (PREFIX_truth.mrc). With --tilts it writes a RELION 5\n"
      "tomography project (PREFIX_optimisation_set.star) in place of the images and tables.");
  parser.text("output,o", "PREFIX", job.prefix, "The start of the files' names.");
  parser.number("box", job.box_px, limits::kMinBox, limits::kMaxBox, "Image size in pixels. The default is {}.");
  int count = 0;
  parser.number("count", count, 1, metadata::kMaxRows, "Particles. The default is 2000, or 50 with --tilts.");
  parser.number("tilts", job.tilts, 1, 1000,
                "Write tilt series of this many images, from -60 to 60 degrees, with CTFs and dose weights.");
  parser.number("sampling", job.pixel_angstrom, 0.1, 1000, "Pixel size in angstroms. The default is {}.");
  parser.text("sym", "GROUP", job.symmetry, "The volume's point group. The default is c1.");
  parser.number("gaussians", job.gaussians, 1, 10'000'000,
                "Gaussians in the volume, rounded to whole sets of symmetry copies. The default is {}.");
  parser.number("shift", job.shift_px, 0, limits::kMaxBox, "Largest shift along x and y in pixels. The default is {}.");
  parser.number("preferred", job.preferred, 0, 1,
                "The fraction of views confined to within 15 degrees of +z. The default is {}.");
  parser.flag("ctf", job.ctf, "Apply CTFs: 300 kV, Cs 2.7 mm, defocus 0.6 to 1.6 micrometres, with astigmatism.");
  parser.number("snr", job.snr, 0, 1e12,
                "Add white noise, at this ratio of signal variance to noise variance. The default, {}, adds none.");
  parser.flag("realistic", job.realistic,
              "Add junk, neighbours, ice, coloured noise and errors in the poses, and give the tables micrographs and "
              "coordinates. Implies --ctf, and --snr then defaults to 0.05.");
  parser.flag("stain", job.stain, "With --realistic: negative stain, at an amplitude contrast of 0.8.");
  parser.flag("phase_plate", job.phase_plate,
              "With --realistic: phase shifts of 30 to 130 degrees, at a defocus of 0.2 to 0.6 micrometres.");
  parser.number("classes", job.classes, 1, 1000, "Classes, each with a volume of its own. The default is {}.");
  parser.helix(job.helix, "Segments of helical tubes along z, with this twist in degrees and rise in angstroms.");
  parser.number("seed", job.seed, 0, std::numeric_limits<std::int64_t>::max(), "Random seed. The default is {}.");
  parser.flag("float16", job.float16, "Store the images as float16 (MRC mode 12).");
  parser.number("stacks", job.stacks, 1, 1'000'000,
                "Share the images among this many files, PREFIX_0001.mrcs and on, or with --tilts the particles among "
                "this many series. The default is {}.");
  parser.flag("shuffle", job.shuffle, "Put the tables' rows in random order.");
  parser.threads(job.threads);
  if (!parser.parse(arguments, out)) return;

  if (!parser.positional().empty()) throw UsageError(fmt::format("unexpected argument '{}'", parser.positional()[0]));
  if (!std::filesystem::path(job.prefix).has_filename()) {
    throw UsageError("simulate needs -o PREFIX, the start of a file name");
  }
  constexpr int kTiltedParticles = 50;
  if (job.tilts > 0) job.count = kTiltedParticles;
  if (count > 0) job.count = count;
  if (job.stacks > job.count) throw UsageError("--stacks must not be above --count");
  if (job.snr > 0 && job.snr < 1e-12) throw UsageError("--snr must be 0, or at least 1e-12");
  if ((job.stain || job.phase_plate) && !job.realistic) throw UsageError("--stain and --phase_plate need --realistic");
  if (job.tilts > 0 && (job.stain || job.phase_plate || job.helix || job.classes > 1)) {
    throw UsageError("--tilts cannot be used with --stain, --phase_plate, --helix or --classes");
  }
  const double rise_px = job.helix ? std::abs(job.helix->rise_angstrom) / job.pixel_angstrom : 1;
  if (rise_px < 0.1 || rise_px > job.box_px)
    throw UsageError("the rise of --helix must be from a tenth of a pixel to the box");
  if (job.realistic) {
    constexpr double kRealisticSnr = 0.05;
    job.ctf = true;
    if (job.snr == 0) job.snr = kRealisticSnr;
  }
  simulate(job, out, poll);
}

void run_compare(const std::vector<std::string>& arguments, std::ostream& out) {
  MapsToCompare job;
  double max_error = std::numeric_limits<double>::infinity();
  Parser parser(
      "Usage: reconstruct-fourier compare MAP REFERENCE [options]\n\n"
      "Prints the relative L2 error of MAP inside the inscribed sphere, and the FSC of the two.\n"
      "Each can be an HDF5, MRC or SPIDER map.");
  parser.text("mask", "FILE", job.mask.name,
              "A mask from 0 to 1, of the maps' box. Every figure is then of the masked maps.");
  parser.text("difference", "FILE", job.difference_file,
              "Write MAP minus REFERENCE, which is first brought to MAP's grey scale.");
  parser.number("max_error", max_error, 0, max_error, "Exit with status 1 if the relative error is above X.");
  parser.threads(job.threads);
  if (!parser.parse(arguments, out)) return;

  if (parser.positional().size() != 2) throw UsageError("compare needs two maps: MAP REFERENCE");
  job.map.name = parser.positional()[0];
  job.reference.name = parser.positional()[1];
  compare(std::move(job), max_error, out);
}

}  // namespace recfourier::tools
