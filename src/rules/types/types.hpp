// Rules that keep a node's operator and change how its values are held: in another element type, or at another rank.
// They wrap the node in materializations, which cancel between neighbours, so that a connected group of values ends up
// with one storage type and is converted only at its edges.
#pragma once

#include "rewrite/rule.hpp"

namespace onnxfit {

Rules storage_type_rules();
Rules rank_rules();

}  // namespace onnxfit
