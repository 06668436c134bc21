#include "../modules/core/library.hpp"
