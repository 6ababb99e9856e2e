// All the code that is compiled once for each instruction set. It is included inside that set's
// namespace, after its kLanes and kRegisters. Each group of files builds on the groups before it.
#pragma once

#include "vectors.h"

#include "normal.h"
#include "tiles.h"
#include "triangle.h"

#include "errors.h"
#include "factor.h"
#include "moments.h"

#include "natural_step.h"
#include "pass.h"
