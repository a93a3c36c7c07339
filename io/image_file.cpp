#include "io/image_file.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <optional>

#include "recfourier/core/error.hpp"
#include "recfourier/core/text.hpp"
#include "recfourier/io/hdf5.hpp"
#include "recfourier/io/input_file.hpp"

namespace recfourier::io {
namespace {

using HeaderParser = Layout (*)(std::span<const std::byte>, std::uint64_t);

std::optional<FileFormat> format_of_word(std::string_view word) {
  const auto among = [word](std::initializer_list<std::string_view> words) {
    return std::ranges::find(words, word) != words.end();
  };
  if (among({"mrcs", "mrc", "map", "rec", "st", "ali", "fixed"})) return FileFormat::mrc;
  if (among({"spi", "spider", "xmp", "stk", "vol"})) return FileFormat::spider;
  if (among({"img", "hed"})) return FileFormat::imagic;
  if (among({"h5", "hdf", "hdf5"})) return FileFormat::hdf5;
  return std::nullopt;
}

std::vector<std::byte> read_header(const InputFile& file) {
  std::vector<std::byte> header(kHeaderBytes);
  header.resize(file.read_some(0, header));
  return header;
}

bool starts_with(std::span<const std::byte> header, std::string_view magic) {
  return std::string_view(reinterpret_cast<const char*>(header.data()), header.size()).starts_with(magic);
}

std::optional<FileFormat> format_of_contents(std::span<const std::byte> header, std::uint64_t file_bytes) {
  const auto parses = [&](HeaderParser parse) {
    try {
      parse(header, file_bytes);
      return true;
    } catch (const Error&) {
      return false;
    }
  };
  if (starts_with(header, "\x89HDF\r\n")) return FileFormat::hdf5;
  if (parses(parse_mrc_header)) return FileFormat::mrc;
  if (parses(parse_spider_header)) return FileFormat::spider;
  return std::nullopt;
}

void parse_into(ImageFile& file, HeaderParser parse, std::span<const std::byte> header) {
  try {
    file.layout = parse(header, file.file_bytes);
  } catch (const Error& error) {
    throw Error(fmt::format("{} {}", file.path, error.what()));
  }
}

ImageFile open_imagic(const std::string& either) {
  const InputFile pixels(imagic_file(either, "img"));
  ImageFile file{pixels.path(), FileFormat::imagic, pixels.size(), {}, {}, pixels.modified_ns()};
  parse_into(file, parse_imagic_header, read_header(InputFile(imagic_file(either, "hed"))));
  return file;
}

/// The dataset of the layouts that Xmipp or ChimeraX know, or the only one at the root.
std::string default_dataset(const hdf5::Node& root, const std::string& path) {
  for (const char* known :
       {"/NXtomo/instrument/sample/data", "/TomoNormalized/TomoNormalized", "/Chimera/image1/data_zyx"}) {
    if (root.has(known)) return known;
  }
  std::vector<std::string> datasets = root.members();
  std::erase_if(datasets, [&](const std::string& name) { return !root.open(name).is_dataset(); });
  if (datasets.size() == 1) return datasets[0];
  throw Error(fmt::format("{0} has no known HDF5 layout, so name its dataset, as in 1,DATASET@{0}", path));
}

void describe_hdf5(ImageFile& file) {
  const hdf5::Node root = hdf5::Node::open_file(file.path);
  const bool eman = file.dataset.empty() && root.has(eman_dataset(0));
  if (!eman && file.dataset.empty()) file.dataset = default_dataset(root, file.path);
  const std::string name = eman ? eman_dataset(0) : file.dataset;
  if (!root.has(name)) throw Error(fmt::format("{} has no dataset {}", file.path, name));
  const hdf5::Node dataset = root.open(name);
  const hdf5::Shape shape = dataset.shape();
  if (shape.size() < 2 || shape.size() > 3 || std::ranges::count(shape, 0) > 0) {
    throw Error(fmt::format("{}: the dataset {} does not hold images", file.path, name));
  }
  Layout& layout = file.layout;
  layout.nx = shape.back();
  layout.ny = shape[shape.size() - 2];
  const std::uint64_t sections = shape.size() == 3 ? shape[0] : 1;
  if (eman) {
    layout.nz = sections;
    layout.count = root.open("/MDF/images").members().size();
    const double apix = root.open("/MDF/images/0").number<double>("EMAN.apix_x").value_or(0);
    if (apix > 0 && apix < 1e6) layout.pixel_angstrom = round_to_float_digits(apix);
    return;
  }
  layout.count = sections;
  layout.marked_as_volume = sections > 1;
  if (const std::optional<std::uint64_t> offset = dataset.plain_float_offset()) {
    layout.first_byte = *offset;
    layout.stride_bytes = sizeof(float) * layout.nx * layout.ny;
  }
}

}  // namespace

std::string eman_dataset(std::uint64_t image) { return fmt::format("/MDF/images/{}/image", image); }

void restore_eman_range(const hdf5::Node& root, const std::string& path, const std::string& dataset,
                        std::span<float> pixels) {
  if (!dataset.ends_with("/image")) return;
  const hdf5::Node group = root.open(dataset.substr(0, dataset.rfind('/') + 1));
  const std::int64_t bits = group.number<std::int64_t>("EMAN.stored_renderbits").value_or(0);
  if (bits <= 0) return;
  const double least = group.number<double>("EMAN.stored_rendermin").value_or(NAN);
  const double most = group.number<double>("EMAN.stored_rendermax").value_or(NAN);
  if (bits > 32 || !std::isfinite(most - least)) {
    throw Error(fmt::format(
        "{}: {} is stored in {} bits, and its values cannot be restored: that needs at most 32, and numbers "
        "in EMAN.stored_rendermin and EMAN.stored_rendermax",
        path, dataset, bits));
  }
  const double step = (most - least) / (std::exp2(static_cast<double>(bits)) - 1);
  for (float& pixel : pixels) pixel = static_cast<float>(pixel * step + least);
}

std::string imagic_file(const std::string& either, std::string_view extension) {
  const std::string own = extension_of(either);
  if (own == extension) return either;
  const std::string stem = own.empty() ? either + "." : either.substr(0, either.size() - own.size());
  const std::string upper = stem + (extension == "img" ? "IMG" : "HED");
  return file_identity(upper) ? upper : stem + std::string(extension);
}

ImageFile open_image_file(const std::string& path, std::string_view format_word, std::string_view dataset) {
  const std::optional<FileFormat> named =
      format_of_word(format_word.empty() ? extension_of(path) : lower_case(format_word));
  if (named == FileFormat::imagic) return open_imagic(path);

  const InputFile input(path);
  const std::int64_t modified_ns = input.modified_ns();
  const std::vector<std::byte> header = read_header(input);
  const std::uint64_t file_bytes = input.size();
  // No header is valid in two formats, so the name only decides whose error is shown.
  std::optional<FileFormat> format = format_of_contents(header, file_bytes);
  if (!format && starts_with(header, "\x1f\x8b")) throw Error(path + " is compressed with gzip: unpack it first");
  if (!format) format = named;
  if (!format) throw Error(path + " is not a complete MRC, SPIDER, IMAGIC or HDF5 file");
  if (!dataset.empty() && format != FileFormat::hdf5) {
    throw Error(fmt::format("{} is not an HDF5 file, so '{}@' should be an image number", path, dataset));
  }

  ImageFile file{path, *format, file_bytes, {}, std::string(dataset), modified_ns};
  if (format == FileFormat::hdf5) {
    describe_hdf5(file);
  } else {
    parse_into(file, format == FileFormat::mrc ? parse_mrc_header : parse_spider_header, header);
  }
  return file;
}

}  // namespace recfourier::io
