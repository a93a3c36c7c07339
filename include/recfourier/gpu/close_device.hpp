#pragma once

namespace recfourier::gpu {

/// Destroys this process's context on a device, with everything in it, whoever made that. So it is only for a program
/// that is about to end, which would otherwise wait as long at its exit. Other processes are not affected.
void close_device(int device);

}  // namespace recfourier::gpu
