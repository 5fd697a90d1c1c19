// For tests.
#pragma once

#include "graph.hpp"
#include "helpers/testing.hpp"
