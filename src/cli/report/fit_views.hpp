// Each result has a write() for the terminal and a json_of(); the command line picks one.
#pragma once

#include <string>

#include "cli/report/page.hpp"
#include "onnxfit/check.hpp"
#include "onnxfit/error.hpp"
#include "onnxfit/fix.hpp"
#include "onnxfit/targets.hpp"
#include "onnxfit/verify.hpp"

namespace onnxfit {

void write(Page& page, const CheckResult& result);
void write(Page& page, const CheckTable& table);
void write(Page& page, const FixResult& result);
void write(Page& page, const VerifyResult& result);
void write(Page& page, const TargetDescription& target);
void write(Page& page, const std::vector<TargetDescription>& targets);
void write(Page& page, const Error& error);

// Parts of the above, for other results to use.
void write(Page& page, const Cause& cause);
void write(Page& page, const Verification& verification);
void write(Page& page, const Warning& warning);
void write(Page& page, const std::vector<InterfaceChange>& changes);
void write_evidence(Page& page, const std::vector<std::string>& assumptions,
                    const std::optional<Verification>& verification, const std::vector<std::string>& notes,
                    bool is_written);

std::string json_of(const CheckResult& result);
std::string json_of(const CheckTable& table);
std::string json_of(const FixResult& result);
std::string json_of(const VerifyResult& result);
std::string json_of(const TargetDescription& target);
std::string json_of(const std::vector<TargetDescription>& targets);
std::string json_of(const Error& error);

// Sentences that the terminal and the HTML page share.
std::string verdict_of(const CheckResult& result);
std::string verdict_of(const FixResult& result);
std::string written_of(const FixResult& result);
std::string headline_of(const Cause& cause);
std::string text_of(const InterfaceChange& change);
/// "Concat at /head/Concat: down 31.2 dB, to 0.4 dB"
std::string text_of(const LayerSnr& layer);
/// The few layers at which the ratio drops most, the worst first.
std::vector<LayerSnr> largest_drops(const std::vector<LayerSnr>& layers);
Page::Cell standing_of(const CheckResult& result);
/// The headings, and then a row for each target.
std::vector<std::vector<Page::Cell>> rows_of(const CheckTable& table);
/// "2 causes, both fixable"
std::string tally_of(const CheckResult& result);

}  // namespace onnxfit
