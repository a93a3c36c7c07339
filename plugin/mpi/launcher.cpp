#include "plugin/mpi/launcher.hpp"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <string_view>
#include <vector>

namespace recfourier::mpi {
namespace {

/// Open MPI's launcher, those that speak PMI (MPICH, Intel MPI), and srun. The first that is set counts, since mpirun
/// itself starts its helpers with srun. SLURM_NTASKS is not among them: a whole batch script has it.
constexpr std::array kSizeVariables{"OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "SLURM_STEP_NUM_TASKS"};

std::string_view environment(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : "";
}

int number_in(std::string_view text) {
  int number = 0;
  std::from_chars(text.data(), text.data() + text.size(), number);
  return number;
}

std::vector<std::string> records(const std::string& process, const char* file, char separator) {
  std::ifstream stream("/proc/" + process + "/" + file);
  std::vector<std::string> result;
  for (std::string record; std::getline(stream, record, separator);) result.push_back(record);
  return result;
}

std::string parent_of(const std::string& process) {
  for (const std::string& line : records(process, "status", '\n')) {
    if (line.starts_with("PPid:\t")) return line.substr(6);
  }
  return "0";
}

/// Whether a process was itself started with the launcher's variable, and is no launcher.
bool is_inside_rank(const std::string& process, const std::string& variable) {
  for (const std::string& name : records(process, "comm", '\n')) {
    for (const char* launcher : {"mpirun", "mpiexec", "orte", "prte", "hydra", "slurmstepd"}) {
      if (name.starts_with(launcher)) return false;
    }
  }
  return std::ranges::any_of(records(process, "environ", '\0'),
                             [&](const std::string& entry) { return entry.starts_with(variable + "="); });
}

bool has_loaded_mpi(const std::string& process) {
  return std::ranges::any_of(records(process, "maps", '\n'),
                             [](const std::string& line) { return line.find("/libmpi") != std::string::npos; });
}

bool reads_a_terminal(const std::string& process) {
  std::error_code ignored;
  return std::filesystem::read_symlink("/proc/" + process + "/fd/0", ignored).string().starts_with("/dev/pts/");
}

}  // namespace

Launch detect_launch() {
  if (environment("RECFOURIER_MPI") == "off") return {};
  const auto* variable =
      std::ranges::find_if(kSizeVariables, [](const char* name) { return !environment(name).empty(); });
  if (variable == kSizeVariables.end() || number_in(environment(*variable)) < 2) return {};

  Launch launch{.ranks = number_in(environment(*variable)),
                .variable = *variable,
                .joinable = *variable != kSizeVariables.back() || !environment("PMIX_RANK").empty()};
  // `srun --pty bash` counts all its tasks, but only the first has a user. An srun from that shell inherits the port.
  const bool may_be_interactive = !environment("SLURM_PTY_PORT").empty() && number_in(environment("SLURM_PROCID")) == 0;
  if (may_be_interactive && !launch.joinable) return {};
  // A rank's children inherit its variables, but the place in the job is taken.
  for (std::string process = parent_of("self"); is_inside_rank(process, launch.variable);
       process = parent_of(process)) {
    if (has_loaded_mpi(process) || (may_be_interactive && reads_a_terminal(process))) return {};
    launch.wrapped = true;
  }
  return launch;
}

}  // namespace recfourier::mpi
