#include "recfourier/metadata/curve_files.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "metadata/star/star_file.hpp"
#include "recfourier/core/error.hpp"

namespace recfourier::metadata {

std::vector<MtfPoint> read_mtf_file(const std::string& path) {
  const StarFile file{Source(path)};
  std::vector<MtfPoint> curve;
  for (const Block& block : file.blocks()) {
    const Column frequency = block.find("rlnResolutionInversePixel");
    const Column value = block.find("rlnMtfValue");
    if (!frequency || !value || !curve.empty()) continue;
    file.read_rows(block, 1, [&](int /*worker*/, Record& record) {
      curve.push_back({record.real(frequency, 0), record.real(value, 1)});
      if (curve.back().value <= 0) record.fail("an MTF value must be positive");
      if (!record.problem.empty())
        throw Error(fmt::format("{}, line {}: {}", file.name(), record.line, record.problem));
    });
  }
  if (curve.empty()) throw Error(file.name() + " has no rows of rlnResolutionInversePixel and rlnMtfValue");
  std::ranges::sort(curve);
  return curve;
}

std::vector<double> read_fsc_file(const std::string& path) {
  const StarFile file{Source(path)};
  std::vector<double> curve;
  for (const Block& block : file.blocks()) {
    const Column shell = block.find("rlnSpectralIndex");
    const Column value = block.find({"rlnGoldStandardFsc", "rlnFourierShellCorrelation"});
    if (!shell || !value || !curve.empty()) continue;
    file.read_rows(block, 1, [&](int /*worker*/, Record& record) {
      if (record.real(shell, 0) != static_cast<double>(curve.size())) record.fail("rlnSpectralIndex must count from 0");
      curve.push_back(record.real(value, 0));
      if (std::abs(curve.back()) > 1.001) record.fail("a correlation must lie between -1 and 1");
      if (!record.problem.empty())
        throw Error(fmt::format("{}, line {}: {}", file.name(), record.line, record.problem));
    });
  }
  if (curve.empty()) {
    throw Error(file.name() + " has no rows of rlnSpectralIndex with rlnGoldStandardFsc or rlnFourierShellCorrelation");
  }
  return curve;
}

}  // namespace recfourier::metadata
