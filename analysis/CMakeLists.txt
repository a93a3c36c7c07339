find_package(Boost REQUIRED)
find_package(ZLIB REQUIRED)

recfourier_library(analysis fsc.cpp report/charts.cpp report/pictures.cpp report/report.cpp)
target_link_libraries(recfourier_analysis
  PUBLIC recfourier::core recfourier::io
  PRIVATE fmt::fmt $<BUILD_INTERFACE:Boost::headers> ZLIB::ZLIB OpenMP::OpenMP_CXX)
