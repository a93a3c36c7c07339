#include "cpu_reference/candidates.hpp"

namespace recfourier::test {

RECFOURIER_BACKEND_SUITE(Cpu, cpu_candidates());

}  // namespace recfourier::test
