// For the modules that are written in the vocabulary of rules.
#pragma once

#include "graph.hpp"
#include "rewrite/idioms.hpp"
