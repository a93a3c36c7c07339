#include <fmt/core.h>

#include <unordered_map>

#include "metadata/tomography/particles.hpp"
#include "recfourier/core/parallel.hpp"

namespace recfourier::metadata::tomography {
namespace {

/// By row. A particle without a name is "SERIES/n", with n from 1 in each series.
std::vector<std::string> particle_names(const StarFile& file, const Block& block) {
  std::vector<std::string> names(block.row_count);
  const Column name = block.find("rlnTomoParticleName");
  const Column series = block.find("rlnTomoName");
  std::unordered_map<std::string, std::size_t> counts;
  file.read_rows(block, 1, [&](int /*worker*/, Record& record) {
    std::string& own = names[record.row] = record.text(name ? name : series);
    if (!name) own += fmt::format("/{}", ++counts[own]);
  });
  return names;
}

/// Returns the problem, if there is one.
std::string read_trajectory(const StarFile& file, const Block& block, Site& site) {
  const Series& series = *site.series;
  const std::string place = fmt::format("its trajectory in {}, line {},", file.name(), block.line);
  const std::array columns{block.find("rlnOriginXAngst"), block.find("rlnOriginYAngst"), block.find("rlnOriginZAngst")};
  if (!columns[0] || !columns[1] || !columns[2]) return place + " needs rlnOriginXAngst, YAngst and ZAngst";
  if (block.row_count != series.tilts.size()) {
    return fmt::format("{} has {} rows, and the series {} has {} tilts", place, block.row_count, quote(series.name),
                       series.tilts.size());
  }
  std::string problem;
  site.trajectory_px.resize(block.row_count);
  file.read_rows(block, 1, [&](int /*worker*/, Record& record) {
    for (std::size_t axis = 0; axis < columns.size(); ++axis) {
      site.trajectory_px[record.row][axis] =
          static_cast<float>(record.real(columns[axis], 0) / series.optics.pixel_angstrom);
    }
    if (!record.problem.empty() && problem.empty()) {
      problem = fmt::format("{} is bad in row {}: {}", place, record.row + 1, record.problem);
    }
  });
  return problem;
}

}  // namespace

void read_trajectories(SetBuilder& builder, const std::string& path, const StarFile& particle_file,
                       const Block& particles, std::vector<Site>& sites) {
  const StarFile file(Source(path), builder.threads());
  std::unordered_map<std::string_view, const Block*> blocks;
  for (const Block& block : file.blocks()) blocks.emplace(block.name, &block);
  std::vector<std::string> names = particle_names(particle_file, particles);
  bool goes_by_order = !particles.find("rlnTomoParticleName");
  // Old files number the blocks from 0, so they fit only the table that they were made for.
  if (blocks.contains("0") && !blocks.contains(names.front())) {
    if (blocks.contains(std::to_string(names.size()))) {
      return builder.table_problem(
          fmt::format("{} numbers its trajectories, and has more than the {} particles", path, names.size()));
    }
    for (std::size_t row = 0; row < names.size(); ++row) names[row] = std::to_string(row);
    goes_by_order = true;
  }
  if (goes_by_order) builder.how.particle_names = names;

  const std::vector<RowInfo>& rows = builder.set.rows;
  std::vector<std::string> problems(rows.size());
  parallel_for(static_cast<int>(rows.size()), builder.threads(), [&](int index, int /*worker*/) {
    const std::size_t row = rows[index].row - 1;
    const auto found = blocks.find(names[row]);
    problems[index] = found != blocks.end() ? read_trajectory(file, *found->second, sites[row])
                                            : fmt::format("{} has no trajectory for {} of the series {}", path,
                                                          quote(names[row]), quote(sites[row].series->name));
  });
  for (std::size_t i = 0; i < rows.size(); ++i) {
    if (!problems[i].empty()) builder.row_problem(rows[i], problems[i]);
  }
}

}  // namespace recfourier::metadata::tomography
