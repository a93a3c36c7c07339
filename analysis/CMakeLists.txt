find_package(Boost REQUIRED)
find_package(nlohmann_json 3 REQUIRED)
find_package(ZLIB REQUIRED)

recfourier_library(analysis
  anisotropy.cpp curves.cpp deposition.cpp fsc.cpp mask.cpp regions.cpp sharpen.cpp spectrum.cpp
  treatment.cpp validation.cpp verdicts.cpp
  audit/examples.cpp audit/micrographs.cpp audit/reference.cpp audit/scales.cpp audit/shell_weights.cpp
  local/filter.cpp local/resolution.cpp local/windows.cpp
  report/audit_section.cpp report/charts.cpp report/markup.cpp report/pictures.cpp report/report.cpp
  trial/contrast.cpp trial/fit.cpp trial/half_sums.cpp trial/sample.cpp trial/signs.cpp trial/symmetry.cpp)
target_link_libraries(recfourier_analysis
  PUBLIC recfourier::core recfourier::cpu recfourier::io
  PRIVATE fmt::fmt $<BUILD_INTERFACE:Boost::headers> $<BUILD_INTERFACE:nlohmann_json::nlohmann_json> ZLIB::ZLIB
          OpenMP::OpenMP_CXX)
