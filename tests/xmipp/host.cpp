// Drives the adapter as Xmipp's own code drives a reconstruction program. Usage: xmipp_host TABLE MAP
#include <core/xmipp_filename.h>

#include "recfourier/plugin/xmipp/program.hpp"

int main(int argc, char** argv) {  // NOLINT(bugprone-exception-escape): Xmipp's programs end that way too.
  if (argc != 3) return 2;
  recfourier::xmipp::Program program;
  ProgReconsBase& base = program;
  base.verbose = 0;
  base.read("-i first.xmd --sym o --fast");
  base.read("-i second.xmd -o second.vol --sym c3");  // Nothing of the first reading may remain.
  base.setIO(argv[1], argv[2]);
  base.run();
}
