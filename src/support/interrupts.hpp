#pragma once

#include <mutex>

namespace onnxfit {

/// While the lock is held, remove_temporaries() waits, so that files which belong together are all committed or none.
[[nodiscard]] std::unique_lock<std::recursive_mutex> hold_off_interrupts();

}  // namespace onnxfit
