#include "recfourier/core/error.hpp"
#include "recfourier/plugin/mpi/world.hpp"

namespace recfourier::mpi {

std::unique_ptr<scale::Ranks> start_mpi() { throw Error("this program was built without MPI"); }

}  // namespace recfourier::mpi
