#include "plugin/mpi/world.hpp"
#include "recfourier/core/error.hpp"

namespace recfourier::mpi {

std::unique_ptr<engine::Ranks> start_mpi() { throw Error("this program was built without MPI"); }

}  // namespace recfourier::mpi
