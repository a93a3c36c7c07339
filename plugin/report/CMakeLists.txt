find_package(Boost REQUIRED)
find_package(ZLIB REQUIRED)

target_sources(recfourier_plugin PRIVATE charts.cpp pictures.cpp report.cpp)
target_link_libraries(recfourier_plugin PRIVATE $<BUILD_INTERFACE:Boost::headers> ZLIB::ZLIB OpenMP::OpenMP_CXX)
