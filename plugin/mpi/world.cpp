// The MPI library is opened at run time. So a plain run does not pay for loading it, and the same program file
// works on a machine that has no MPI.

#include "plugin/mpi/world.hpp"

#include <dlfcn.h>
#include <fmt/core.h>
#include <mpi.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <exception>
#include <thread>

#include "recfourier/core/error.hpp"

namespace recfourier::mpi {
namespace {

using namespace std::chrono_literals;

/// Far below the 2³¹ that a count can hold, and small enough for the library's own buffers.
constexpr std::size_t kChunkValues = std::size_t{1} << 22U;

/// It is never closed: MPI libraries leave handlers behind. Open MPI's own modules need its symbols to be global.
void* open_library() {
  for (const char* name : {RECFOURIER_MPI_SONAME, RECFOURIER_MPI_FOLDER "/" RECFOURIER_MPI_SONAME}) {
    if (void* library = dlopen(name, RTLD_NOW | RTLD_GLOBAL)) return library;
  }
  throw Error(fmt::format("the MPI library that this program was built for cannot be loaded ({})", dlerror()));
}

template <class Pointer>
Pointer find_symbol(void* library, const char* name) {
  void* address = dlsym(library, name);
  if (address == nullptr) throw Error(fmt::format("{} has no {}", RECFOURIER_MPI_SONAME, name));
  return reinterpret_cast<Pointer>(address);
}

// NOLINTBEGIN(bugprone-macro-parentheses): `name` is being declared.
#define RECFOURIER_MPI_FUNCTION(name) \
  decltype(&MPI_##name) name = find_symbol<decltype(&MPI_##name)>(library, "MPI_" #name)
// NOLINTEND(bugprone-macro-parentheses)

// Open MPI's handles are the addresses of objects in its library. Those of the MPICH family are numbers.
#ifdef OPEN_MPI
#define RECFOURIER_MPI_HANDLE(type, constant, object) find_symbol<type>(library, object)
#else
#define RECFOURIER_MPI_HANDLE(type, constant, object) constant
#endif

struct Library {
  void* library = open_library();
  RECFOURIER_MPI_FUNCTION(Abort);
  RECFOURIER_MPI_FUNCTION(Bcast);
  RECFOURIER_MPI_FUNCTION(Comm_free);
  RECFOURIER_MPI_FUNCTION(Comm_rank);
  RECFOURIER_MPI_FUNCTION(Comm_set_errhandler);
  RECFOURIER_MPI_FUNCTION(Comm_size);
  RECFOURIER_MPI_FUNCTION(Comm_split);
  RECFOURIER_MPI_FUNCTION(Comm_split_type);
  RECFOURIER_MPI_FUNCTION(Error_string);
  RECFOURIER_MPI_FUNCTION(Finalize);
  RECFOURIER_MPI_FUNCTION(Iallreduce);
  RECFOURIER_MPI_FUNCTION(Ibarrier);
  RECFOURIER_MPI_FUNCTION(Init_thread);
  RECFOURIER_MPI_FUNCTION(Reduce);
  RECFOURIER_MPI_FUNCTION(Test);
  MPI_Comm world = RECFOURIER_MPI_HANDLE(MPI_Comm, MPI_COMM_WORLD, "ompi_mpi_comm_world");
  MPI_Datatype byte = RECFOURIER_MPI_HANDLE(MPI_Datatype, MPI_BYTE, "ompi_mpi_byte");
  MPI_Datatype float32 = RECFOURIER_MPI_HANDLE(MPI_Datatype, MPI_FLOAT, "ompi_mpi_float");
  MPI_Datatype int64 = RECFOURIER_MPI_HANDLE(MPI_Datatype, MPI_INT64_T, "ompi_mpi_int64_t");
  MPI_Op sum = RECFOURIER_MPI_HANDLE(MPI_Op, MPI_SUM, "ompi_mpi_op_sum");
  MPI_Op minimum = RECFOURIER_MPI_HANDLE(MPI_Op, MPI_MIN, "ompi_mpi_op_min");
  MPI_Info no_info = RECFOURIER_MPI_HANDLE(MPI_Info, MPI_INFO_NULL, "ompi_mpi_info_null");
  MPI_Errhandler return_errors = RECFOURIER_MPI_HANDLE(MPI_Errhandler, MPI_ERRORS_RETURN, "ompi_mpi_errors_return");
};

class World final : public engine::Ranks {
 public:
  World() : team_(mpi_.world) {
    int provided = 0;
    check(mpi_.Init_thread(nullptr, nullptr, MPI_THREAD_FUNNELED, &provided), "MPI_Init_thread");
    if (provided < MPI_THREAD_FUNNELED)
      throw Error("this MPI library allows no threads beside it (MPI_THREAD_FUNNELED)");
    check(mpi_.Comm_set_errhandler(mpi_.world, mpi_.return_errors), "MPI_Comm_set_errhandler");
    locate(mpi_.world, rank_, size_);
    world_rank_ = rank_;
    MPI_Comm node{};
    check(mpi_.Comm_split_type(mpi_.world, MPI_COMM_TYPE_SHARED, rank_, mpi_.no_info, &node), "MPI_Comm_split_type");
    locate(node, node_rank_, node_size_);
    check(mpi_.Comm_free(&node), "MPI_Comm_free");
  }

  /// A rank that leaves early must not leave the others waiting.
  ~World() override {
    try {
      if (std::uncaught_exceptions() == 0) finish();
    } catch (const Error&) {  // NOLINT(bugprone-empty-catch): the abort below reports it.
    }
    if (!finished_) mpi_.Abort(mpi_.world, 1);
  }

  int rank() const override { return rank_; }
  int size() const override { return size_; }
  int node_rank() const override { return node_rank_; }
  int node_size() const override { return node_size_; }

  void keep_only(bool working) override {
    barrier(mpi_.world);
    if (team_ != mpi_.world) check(mpi_.Comm_free(&team_), "MPI_Comm_free");
    check(mpi_.Comm_split(mpi_.world, working ? 0 : 1, world_rank_, &team_), "MPI_Comm_split");
    if (working) locate(team_, rank_, size_);
  }

  void take_least(std::span<std::size_t> values) override {
    // Some releases compare unsigned types as signed. With the top bit flipped, signed order is the right one.
    static_assert(sizeof(std::size_t) == sizeof(std::int64_t));
    const auto flip_top_bits = [&] {
      for (std::size_t& value : values) value ^= std::size_t{1} << 63U;
    };
    flip_top_bits();
    in_chunks(values, [&](std::size_t* chunk, int count) {
      MPI_Request request{};
      check(mpi_.Iallreduce(MPI_IN_PLACE, chunk, count, mpi_.int64, mpi_.minimum, team_, &request), "MPI_Iallreduce");
      wait_quietly(request);
    });
    flip_top_bits();
  }

  void add_at_writer(std::span<float> values) override {
    barrier(team_);
    in_chunks(values, [&](float* chunk, int count) {
      check(mpi_.Reduce(is_writer() ? MPI_IN_PLACE : chunk, is_writer() ? chunk : nullptr, count, mpi_.float32,
                        mpi_.sum, 0, team_),
            "MPI_Reduce");
    });
  }

  void share_from_writer(std::span<std::byte> bytes) override {
    barrier(team_);
    in_chunks(bytes,
              [&](std::byte* chunk, int count) { check(mpi_.Bcast(chunk, count, mpi_.byte, 0, team_), "MPI_Bcast"); });
  }

  void finish() override {
    if (finished_) return;
    barrier(mpi_.world);
    finished_ = true;
    check(mpi_.Finalize(), "MPI_Finalize");
  }

  void abort(const std::string& message, int status) override {
    if (finished_) return;
    // Most faults strike every rank. The writer reports them, and ends the others before they repeat it.
    if (!is_writer()) std::this_thread::sleep_for(2s);
    const std::string line = is_writer() ? message + "\n" : fmt::format("rank {}: {}\n", world_rank_, message);
    std::fputs(line.c_str(), stderr);
    std::fflush(nullptr);
    std::this_thread::sleep_for(100ms);  // The launcher drops output that is still on its way.
    mpi_.Abort(mpi_.world, status);
    std::_Exit(status);
  }

 private:
  void check(int code, const char* call) const {
    if (code == MPI_SUCCESS) return;
    std::array<char, MPI_MAX_ERROR_STRING> text{};
    int length = 0;
    const bool known = mpi_.Error_string(code, text.data(), &length) == MPI_SUCCESS;
    throw Error(fmt::format("{} failed: {}", call, known ? text.data() : "unknown error"));
  }

  void locate(MPI_Comm group, int& place, int& count) const {
    check(mpi_.Comm_rank(group, &place), "MPI_Comm_rank");
    check(mpi_.Comm_size(group, &count), "MPI_Comm_size");
  }

  template <class T, class Call>
  static void in_chunks(std::span<T> values, const Call& call) {
    for (std::size_t first = 0; first < values.size(); first += kChunkValues) {
      call(values.data() + first, static_cast<int>(std::min(kChunkValues, values.size() - first)));
    }
  }

  /// MPI's own waits spin, which would take cores from the ranks that still work.
  void wait_quietly(MPI_Request& request) const {
    const auto start = std::chrono::steady_clock::now();
    while (true) {
      int done = 0;
      check(mpi_.Test(&request, &done, MPI_STATUS_IGNORE), "MPI_Test");
      if (done != 0) return;
      const auto waited = std::chrono::steady_clock::now() - start;
      if (waited > 50us) std::this_thread::sleep_for(std::min<decltype(waited / 8)>(waited / 8, 2ms));
    }
  }

  void barrier(MPI_Comm group) const {
    MPI_Request request{};
    check(mpi_.Ibarrier(group, &request), "MPI_Ibarrier");
    wait_quietly(request);
  }

  Library mpi_;
  MPI_Comm team_;  ///< The ranks that work.
  int world_rank_ = 0;
  int rank_ = 0;
  int size_ = 1;
  int node_rank_ = 0;
  int node_size_ = 1;
  bool finished_ = false;
};

}  // namespace

std::unique_ptr<engine::Ranks> start_mpi() { return std::make_unique<World>(); }

}  // namespace recfourier::mpi
