#pragma once

#include <string>
#include <vector>

#include "recfourier/io/volume_file.hpp"
#include "recfourier/metadata/projection_set.hpp"
#include "support/files.hpp"

namespace recfourier::test {

using metadata::ProjectionSet;
using metadata::ReadOptions;

inline void write_stack(const std::string& path, int box = 8, std::uint32_t count = 5, double pixel_angstrom = 2) {
  write_file(path, "");
  io::StagedFile file(path);
  file.reserve(io::kMrcHeaderBytes + sizeof(float) * box * box * count);
  io::write_mrc_stack_header(file, box, count, pixel_angstrom, PixelType::float32);
  file.commit();
}

/// Starts with a.mrcs: 5 images of box 8, with pixels of 2 Å.
class Tables : public InScratchFolder {
 protected:
  Tables() { write_stack("a.mrcs"); }

  static ProjectionSet read(const std::string& text, const ReadOptions& options = {}) {
    write_file("t.star", text);
    return metadata::read_projection_set({"t.star"}, options);
  }
  static std::string refusal(const std::string& text, const ReadOptions& options = {}) {
    return error_of([&] { read(text, options); });
  }
};

/// A block with a loop, from labels such as "image angleRot". Its first row is on line 3 + the number of labels.
inline std::string loop(const std::string& labels, const std::string& rows, const std::string& name = "particles") {
  std::string text = "data_" + name + "\nloop_\n_";
  for (const char c : labels) text += c == ' ' ? std::string("\n_") : std::string(1, c);
  return text + "\n" + rows + "\n";
}

inline std::string notices(const ProjectionSet& set) {
  std::string text;
  for (const std::string& notice : set.notices) text += notice + "\n";
  return text;
}

inline ReadOptions with_ctf(CtfMode mode = CtfMode::weighted) { return {.ctf = mode}; }

}  // namespace recfourier::test
