#include "plugin/pipeline.hpp"

#include <fmt/core.h>

#include <utility>

#include "plugin/analysis.hpp"
#include "plugin/delivery.hpp"
#include "plugin/journal.hpp"
#include "plugin/maps.hpp"
#include "plugin/outputs.hpp"
#include "plugin/preparation.hpp"
#include "plugin/reslog.hpp"
#include "plugin/validation.hpp"
#include "plugin/workload.hpp"

namespace recfourier {
namespace {

/// Wrong usage should not wait for a table to be read.
Options checked_options(const Request& request) {
  Options options = prepare(request.options);
  if (request.write_files) {
    map_names(options, 0);
  } else {
    options.report.clear();
    options.timings.clear();
  }
  if (request.sum_files.empty()) check_usage(options);
  options.given_halves.clear();
  return options;
}

void check_outputs_of(const Request& request, const Input& input, const MapForm& form) {
  const std::vector<int> classes = request.write_files ? input.classes() : std::vector<int>{};
  check_outputs(planned_outputs(input.options(), classes), input.files(), form.box());
}

}  // namespace

Product run_pipeline(const Request& request, Observer& observer, engine::Ranks& ranks, Stopwatch stopwatch) {
  // Options.
  Options asked = checked_options(request);
  Journal journal(observer, asked.strict, {}, std::move(stopwatch));
  if (!ranks.is_writer()) journal.mute();
  std::future<engine::Placement> starting = start_backend(asked, ranks);

  // Table, selection and plan. A merge has them behind it.
  std::unique_ptr<Input> input;
  if (request.sum_files.empty()) {
    metadata::ProjectionSet table = request.read_table ? request.read_table(asked, journal) : read_tables(asked);
    journal.lap("read_table");
    Selection selection = select_particles(table, asked, may_split_by_filament(asked, ranks));
    Plan plan = make_plan(table, asked, ranks);
    input = std::make_unique<Workload>(asked, std::move(table), std::move(selection), std::move(plan));
  } else {
    input = open_saved_sums(request.sum_files, asked);
  }
  journal.poll();
  const MapForm form(asked, input->plan());
  if (ranks.is_writer()) check_outputs_of(request, *input, form);
  const std::optional<Validator> validator = Validator::for_plan(asked, input->plan(), form);
  journal.lap("plan");

  const engine::Placement placement = engine::count_sharers(starting.get(), ranks);
  journal.lap("wait_for_device");
  journal.tell(input->facts());
  journal.tell(form.facts());
  journal.tell({{"Backend", placement.description}});
  const Options options = settle(input->options(), input->plan(), placement, journal);
  input->remark(journal);
  if (options.strict) journal.poll();

  try {
    // Sums, maps, analysis and files, a class at a time. Files are written while the next map is made.
    const std::unique_ptr<engine::Engine> engine = input->start(placement, journal, ranks);
    Delivery delivery(request, *input, options, journal);
    while (const std::optional<engine::ClassSums> sums = engine->next()) {
      journal.lap(input->stage_name());
      judge_symmetry(input->plan(), *sums, options, journal);
      journal.lap("symmetry_check");
      Reconstruction& maps = delivery.add_halves(make_half_maps(*sums, form, journal));
      if (validator && !maps.halves.empty()) {
        journal.lap("finish");
        validator->validate(maps, input->views(maps.class_number), journal);
        if (options.reslog) add_reslog(maps, *sums, form, options, journal);
        journal.lap("validate");
      }
      Analysis analysis(maps, options);
      add_full_map(maps, *sums, form, analysis, options, journal);
      journal.lap("finish");
      analysis.conclude(journal);
      delivery.add_full_map(analysis);
    }
    journal.lap("release");
    return delivery.commit(*engine);
  } catch (const BadImage& bad) {
    throw Error(fmt::format("{} holds NaN or infinity", input->image_name(bad.particle_id())));
  }
}

}  // namespace recfourier
