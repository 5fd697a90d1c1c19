#pragma once

#include <string>

#include "cli/report/page.hpp"
#include "onnxfit/split.hpp"

namespace onnxfit {

void write(Page& page, const SplitResult& result);
void write(Page& page, const RunResult& result);
void write(Page& page, const Wiring& wiring);
std::string json_of(const Wiring& wiring);
std::string json_of(const SplitResult& result);
std::string json_of(const RunResult& result);

std::string verdict_of(const SplitResult& result);

/// "boxes float[?,4]"
std::string text_of(const TensorDescription& tensor);

/// The host nodes of a stage by their reason: "NonZero, Gather (5 nodes): it has a tensor whose size is not static".
std::vector<std::string> reasons_of(const StageDescription& stage);

}  // namespace onnxfit
