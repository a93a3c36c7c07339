#include "recfourier/metadata/symmetry_file.hpp"

#include <utility>

#include "metadata/reading/source.hpp"
#include "recfourier/core/error.hpp"
#include "recfourier/core/symmetry.hpp"

namespace recfourier::metadata {

std::vector<Matrix3> read_symmetry_file(const std::string& path) {
  constexpr std::uint64_t kMostBytes = 1U << 20U;
  Source bytes(path);
  if (bytes.size() > kMostBytes) throw Error(path + " is too large to be a symmetry file");
  const Source text = std::move(bytes).as_text();
  return parse_symmetry(text.excerpt(0, text.size()), path);
}

}  // namespace recfourier::metadata
