#include "recfourier/io/stack.hpp"
