// For tests.
#pragma once

#include "graph.hpp"
#include "testing/testing.hpp"
