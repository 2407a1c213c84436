#include "chunker/cost/costs.h"
