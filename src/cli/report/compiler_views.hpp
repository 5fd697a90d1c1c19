#pragma once

#include <string>

#include "cli/report/page.hpp"
#include "onnxfit/compilers.hpp"

namespace onnxfit {

void write(Page& page, const InstalledCompiler& compiler);
void write(Page& page, const ReduceResult& result);
void write(Page& page, const ExplainResult& result);
void write(Page& page, const ProbeResult& result);
void write(Page& page, const SurveyResult& result);
void write(Page& page, const CostSurveyResult& result);

/// A part of other results.
void write(Page& page, const Confirmation& confirmation);
/// Says where it was `saved` or, if it was not, shows it so that it can be pasted into a file.
void write_learned(Page& page, const std::string& target_file, const std::string& saved);

std::string json_of(const InstalledCompiler& compiler);
std::string json_of(const ReduceResult& result);
std::string json_of(const ExplainResult& result);
std::string json_of(const ProbeResult& result);
std::string json_of(const SurveyResult& result);
std::string json_of(const CostSurveyResult& result);

}  // namespace onnxfit
