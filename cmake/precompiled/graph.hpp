// For the modules that work on graphs.
#pragma once

#include "ir/model.hpp"
#include "standard.hpp"
