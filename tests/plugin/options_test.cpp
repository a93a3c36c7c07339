#include <gmock/gmock.h>

#include <map>
#include <sstream>

#include "plugin/cli/command_line.hpp"
#include "plugin/cli/console.hpp"
#include "plugin/cli/help.hpp"
#include "plugin/options/values.hpp"
#include "recfourier/core/error.hpp"

namespace recfourier {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::ThrowsMessage;

Options parsed(const std::string& line, Personality personality = Personality::native) {
  std::istringstream stream(line);
  std::vector<std::string> words;
  for (std::string word; stream >> word;) words.push_back(word);
  return cli::job_options(cli::parse(words), personality);
}

std::vector<OptionSpec> documented_options() {
  std::vector<OptionSpec> table = option_table();
  for (const OptionSpec& spec : cli::builtin_options()) {
    if (!spec.help.empty()) table.push_back(spec);
  }
  return table;
}

TEST(Options, EveryOneSurvivesTheRoundTrip) {
  for (const std::string line :
       {"-i a.star --datadir d --passthrough p.cs --sampling 1.25 --weight --invert_contrast --class all -o m.mrc "
        "--box 64 --half_maps --regularize --report r.html --timings t.json --save_sums s.h5 --sym d7 --helix -1.5 "
        "4.75 3 "
        "--method xmipp --refine 5 --padding 1.5 3 --max_resolution 0.1 --blob 2.5 2 10.4 --ctf --phaseFlipped --ewald "
        "negative --mask_diameter 300 --backend gpu --device 3 1 --thr 7 --max_memory 1000 --bufferSize 9 --checkpoint "
        "c "
        "--checkpoint_interval 0.5 --cross_check --allow ctf fit --strict -v 2 -gpusPerNode 2 -threadsPerGPU 4",
        "-o m.h5 --validate --mask m.mrc --b_factor -80.5 --low_pass 4.5 --mtf k.star 0.8 --local_resolution 30 "
        "--reslog --sym c1 "
        "--method least_squares --refine 20 --padding 2 2 --max_resolution 0.5 --backend auto --thr all",
        "--tomograms t.star --trajectories m.star --particle_box 96 --bin 1.5 --tomo_hand -1 --max_tilt 0 --max_dose "
        "60 --stack s.mrc --voltage 200 --cs 0 --amplitude_contrast 0.07 "
        "-o m.h5 --sym c1 --method least_squares --refine 20 --padding 2 2 --max_resolution 0.5 --no_ctf --backend "
        "auto --thr all",
        "-i a.cs b.cs --passthrough p.cs q.cs --indices i.npy --random 50 -3 -o m.h5 --fsc f.star "
        "--recenter 1 -2.5 0 --flip_hand --crop 32 --voxel_size 0.83 --sym c1 --method least_squares --refine 20 "
        "--padding 2 2 "
        "--max_resolution 0.5 --backend auto --thr all",
        "--class 12 --subset 2 -o m.h5 --prepare_fsc root --sym c1 --method least_squares --refine 20 --padding 2 2 "
        "--max_resolution 0.5 --fast --useCTF --minCTF 0.2 --odd_aberrations reversed --backend reference --thr all"}) {
    EXPECT_EQ(to_command_line(to_arguments(parsed(line))), line);
  }
}

TEST(Options, KeywordsAndAliasesNameTheSameOptions) {
  const std::vector<Argument> keywords{{"input", {"a b.star"}}, {"--output", {"it's.mrc"}}, {"gpusPerNode", {"2"}}};
  const Options options = make_options(keywords);
  EXPECT_EQ(options.gpus_per_node, 2);
  EXPECT_THAT(to_command_line(to_arguments(options)), HasSubstr(R"(-i 'a b.star' -o 'it'\''s.mrc')"));
}

TEST(Options, ConditionsAreQuotedForTheShell) {
  EXPECT_THAT(to_command_line(to_arguments(parsed("--select a>1 b=2,3"))), HasSubstr("--select 'a>1' 'b=2,3'"));
}

TEST(Options, NegativeNumbersAreValues) {
  EXPECT_EQ(parsed("--helix -.5 -4.75 3 --fast").helix, (Helix{-0.5, -4.75, 3}));
}

TEST(Options, ValuesThatAreLeftOffTakeXmippsDefaults) {
  const Options options = parsed("--padding 3 --blob 2.5 -o --device --thr --bufferSize", Personality::xmipp_cuda);
  EXPECT_EQ(options.image_padding, 3);
  EXPECT_EQ(options.grid_padding, 2);
  EXPECT_EQ(options.blob, (BlobShape{2.5, 0, 15}));
  EXPECT_EQ(options.output, "rec_fourier.vol");
  EXPECT_THAT(options.devices, ElementsAre(0));
  EXPECT_EQ(options.threads, 0);
  EXPECT_EQ(options.buffer_images, 25);
}

TEST(Options, OnlyLocalResolutionMeansSomethingWithoutItsValue) {
  for (const OptionSpec& spec : option_table()) {
    if (spec.values.empty() || spec.name == "--local_resolution") continue;
    EXPECT_THAT([&] { parsed(std::string(spec.name)); }, ThrowsMessage<UsageError>(HasSubstr("lacks its")))
        << spec.name;
  }
  EXPECT_EQ(parsed("--local_resolution").local_spacing_angstrom, 25);
  EXPECT_EQ(parsed("--padding 3").grid_padding, 2);
}

TEST(Options, Sizes) {
  const std::map<std::string, std::size_t> sizes{{"4096", 4096},      {"2k", 2048},       {"512M", 1U << 29U},
                                                 {"1.5G", 3U << 29U}, {"2GB", 1U << 31U}, {"1TiB", 1ULL << 40U}};
  for (const auto& [text, bytes] : sizes) EXPECT_EQ(parsed("--max_memory " + text).max_memory_bytes, bytes) << text;
}

TEST(Options, AWrongValueIsRefusedWithTheOptionsName) {
  for (const std::string line : {"--padding 2x",
                                 "--padding nan",
                                 "--padding 1e999",
                                 "--sampling inf",
                                 "--sampling 0",
                                 "--sampling",
                                 "--refine 2.7",
                                 "--refine -1",
                                 "--refine 99999999999",
                                 "--box 0",
                                 "--subset 3",
                                 "--subset 0",
                                 "--class 0",
                                 "--class -1",
                                 "--class some",
                                 "--thr 0",
                                 "--thr many",
                                 "--thr 2 0",
                                 "--thr 100000",
                                 "--device -1",
                                 "--max_memory 0",
                                 "--max_memory 8Q",
                                 "--max_memory G",
                                 "--max_memory -1G",
                                 "--method relion",
                                 "--backend tpu",
                                 "--ewald",
                                 "--helix 1 2",
                                 "--helix 1 2 0",
                                 "--blob 1.9 5 15",
                                 "--minCTF 0",
                                 "--mask_diameter 0",
                                 "-v -1",
                                 "--bufferSize 0",
                                 "--checkpoint_interval 5",
                                 "--subset 1 --half_maps",
                                 "--subset 1 --regularize",
                                 "--prepare_fsc r --half_maps",
                                 "--prepare_fsc r --class all",
                                 "--ewald positive --no_ctf",
                                 "--ctf --no_ctf",
                                 "--allow everything",
                                 "--ewald positive --useCTF"}) {
    EXPECT_THAT([&] { parsed(line); }, ThrowsMessage<UsageError>(HasSubstr(line.substr(0, line.find(' '))))) << line;
  }
}

TEST(Options, AnEmptyValueIsNotTakenForAnAbsentOption) {
  EXPECT_THROW(cli::job_options(cli::parse({"--checkpoint", ""}), Personality::native), UsageError);
}

TEST(Options, Personalities) {
  EXPECT_EQ(cli::program_called("/opt/xmipp_reconstruct_fourier/renamed").personality, Personality::native);
  const Options cpu = parsed("-o --thr 0", cli::program_called("bin/xmipp_reconstruct_fourier_accel").personality);
  EXPECT_EQ(cpu.backend, BackendChoice::cpu);
  EXPECT_EQ(cpu.method, Method::xmipp);
  EXPECT_EQ(cpu.output, "rec_fourier.vol");
  EXPECT_EQ(parsed("", cli::program_called("xmipp_cuda_reconstruct_fourier").personality).backend,
            BackendChoice::automatic);
}

TEST(Options, TheHelpExplainsEveryOne) {
  const cli::Program program = cli::program_called("reconstruct-fourier");
  const std::string page = cli::help(program, "", cli::kAllOptions);
  for (const OptionSpec& spec : documented_options()) {
    const std::string explanation = cli::help(program, "", spec.keyword());
    EXPECT_THAT(page, HasSubstr(explanation.substr(0, explanation.find("\n\n"))));
  }
}

TEST(Progress, GivesTheRateAndTheTimeLeft) {
  EXPECT_EQ(cli::progress_line(0, 1000, 0), "0 of 1000 images (0%)");
  EXPECT_EQ(cli::progress_line(250, 1000, 10), "250 of 1000 images (25%), 10 a second, 1 min 15 s left");
  EXPECT_EQ(cli::progress_line(0, 3690, 0.5), "0 of 3690 images (0%), 0.5 a second, 2 h 3 min left");
}

}  // namespace
}  // namespace recfourier
