#include "recfourier/engine/gpu_cure.hpp"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

namespace recfourier::engine {
namespace {

using testing::AllOf;
using testing::EndsWith;
using testing::HasSubstr;
using testing::StartsWith;

TEST(GpuCure, CufftComesFromWhereTheProgramCame) {
  const std::string problem = "GPU 0 cannot be used: cuFFT could not be loaded (no such file)";
  const auto cure = [&](Route route, int cuda_major = 13) { return with_cure(problem, {route, cuda_major, 1}); };
  EXPECT_THAT(cure(Route::wheel),
              AllOf(StartsWith(problem), HasSubstr("recfourier[cuda]"), EndsWith("pip install 'nvidia-cufft==12.*'")));
  EXPECT_THAT(cure(Route::wheel, 12), AllOf(HasSubstr("recfourier[cuda12]"), EndsWith("install nvidia-cufft-cu12")));
  EXPECT_THAT(cure(Route::pipx), HasSubstr("pipx inject recfourier 'nvidia-cufft"));
  EXPECT_THAT(cure(Route::conda, 12), EndsWith("conda install -c conda-forge libcufft=11"));
  EXPECT_THAT(cure(Route::debian), EndsWith("apt install libcufft-13-1"));
  EXPECT_THAT(cure(Route::environment), HasSubstr(".conda/build"));
  EXPECT_THAT(cure(Route::source), HasSubstr("CUDA 13 toolkit"));
}

TEST(GpuCure, ABuildWithoutCudaIsRepeatedTheSameWay) {
  const auto cure = [](Route route) { return with_cure("this program was built without CUDA", {.route = route}); };
  EXPECT_THAT(cure(Route::source), HasSubstr("scripts/demo --conda"));
  EXPECT_THAT(cure(Route::environment), HasSubstr("scripts/demo --cuda 13"));
  EXPECT_THAT(cure(Route::pip), HasSubstr("Install it again"));
  EXPECT_THAT(cure(Route::conda), HasSubstr("scripts/conda-package"));
  EXPECT_THAT(cure(Route::debian), HasSubstr("Make the package again"));
}

TEST(GpuCure, AnOlderCudaIsOfferedOnlyIfThereIsOne) {
  const std::string problem = "the NVIDIA driver supports CUDA 11.4, which is older than this program's CUDA runtime";
  EXPECT_THAT(with_cure(problem, {Route::wheel, 13, 0}), HasSubstr("scripts/wheel --cuda 12"));
  EXPECT_EQ(with_cure(problem, {Route::wheel, 12, 9}), problem);
}

TEST(GpuCure, OtherProblemsAreLeftAsTheyAre) {
  const std::string problem = "the NVIDIA driver sees no GPU (CUDA_VISIBLE_DEVICES is '')";
  EXPECT_EQ(with_cure(problem, {Route::wheel, 13, 0}), problem);
  EXPECT_EQ(cufft_outlook(problem), "");
}

}  // namespace
}  // namespace recfourier::engine
