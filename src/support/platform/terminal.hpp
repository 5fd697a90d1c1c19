// What a program needs to know of its terminal and its signals. A library leaves both to its host.
#pragma once

#include <cstdio>

namespace onnxfit {

bool is_terminal(std::FILE* stream);

/// Runs `clean_up` when the program is interrupted, and then lets the signal take its course. A write to a closed pipe,
/// or past the limit on file sizes, then fails like one to a full disk. Call it before any thread is started.
void handle_signals(void (*clean_up)());

}  // namespace onnxfit
