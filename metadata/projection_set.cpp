#include "recfourier/metadata/projection_set.hpp"
