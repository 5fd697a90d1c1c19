#include "ir/origin.hpp"

#include <charconv>

#include "support/text.hpp"

namespace onnxfit {
namespace {

std::string_view entry(const Metadata& metadata, std::string_view key) {
  for (const auto& [name, text] : metadata) {
    if (name == key) return text;
  }
  return {};
}

int leading_number(std::string_view text) {
  int number = 0;
  std::from_chars(text.data(), text.data() + text.size(), number);
  return number;
}

/// Innermost first. The dynamo exporter writes a Python traceback, innermost last:
///   File "model.py", line 61, in forward
///     steps[t] = logits[t]
std::vector<SourceLine> traceback_frames(std::string_view traceback) {
  constexpr std::string_view opening = "File \"", closing = "\", line ";
  std::vector<SourceLine> frames;
  for (const std::string_view raw : split_at(traceback, '\n')) {
    const std::string_view line = trimmed(raw);
    const size_t end = line.rfind(closing);
    if (line.starts_with(opening) && end != std::string_view::npos && end >= opening.size()) {
      frames.push_back({.file = std::string(line.substr(opening.size(), end - opening.size())),
                        .line = leading_number(line.substr(end + closing.size()))});
    } else if (!frames.empty() && frames.back().code.empty()) {
      frames.back().code = line;
    }
  }
  return {frames.rbegin(), frames.rend()};
}

/// The TorchScript exporter writes "model.py(61): forward" a line, innermost first.
std::vector<SourceLine> script_frames(std::string_view doc) {
  std::vector<SourceLine> frames;
  for (const std::string_view line : split_at(doc, '\n')) {
    const size_t open = line.rfind('(', line.rfind("): "));
    if (!line.contains("): ") || open == std::string_view::npos) continue;
    const int number = leading_number(line.substr(open + 1));
    if (number > 0) frames.push_back({.file = std::string(trimmed(line.substr(0, open))), .line = number});
  }
  return frames;
}

bool is_framework(std::string_view file) {
  return file.starts_with("torch/") || file.contains("/torch/") || file.contains("\\torch\\") || file.starts_with('<');
}

/// "decoder.layers.0", from the dynamo exporter's ": Net/decoder: Decoder/decoder.layers.0: Layer/add: aten.add", or
/// from the TorchScript exporter's node name, "/decoder/layers.0/Add".
std::string module_of(const Origin& origin) {
  const auto scopes = split_at(entry(origin.notes.metadata, "namespace"), '/');
  if (scopes.size() >= 2) {
    const std::string_view scope = scopes[scopes.size() - 2];
    return std::string(scope.substr(0, scope.find(':')));
  }
  const size_t last = origin.name.rfind('/');
  if (!origin.name.starts_with('/') || last == 0) return {};
  std::string module = origin.name.substr(1, last - 1);
  std::ranges::replace(module, '/', '.');
  return module;
}

}  // namespace

SourceLine source_of(const Origin& origin) {
  auto frames = traceback_frames(entry(origin.notes.metadata, "pkg.torch.onnx.stack_trace"));
  if (frames.empty()) frames = traceback_frames(origin.notes.doc);
  if (frames.empty()) frames = script_frames(origin.notes.doc);
  const auto users = std::ranges::find_if_not(frames, is_framework, &SourceLine::file);
  SourceLine source = users != frames.end() ? *users : SourceLine();
  source.module = module_of(origin);
  return source;
}

}  // namespace onnxfit
