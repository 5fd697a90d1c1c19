#include "driver/diagnose/symptom.hpp"

#include <algorithm>
#include <cctype>
#include <unordered_map>

#include "ops/schema.hpp"
#include "support/text.hpp"

namespace onnxfit {
namespace {

using Verdict = Confirmation::Verdict;

constexpr std::string_view separators = " \t\r\n\"'`,;()[]{}<>=";
/// Past the first words, a message tends to describe the surroundings of the fault.
constexpr size_t telling_words = 24, longest_fragment = 100;

bool is_plain_word(std::string_view token) {
  return std::ranges::all_of(token, [](unsigned char letter) { return std::isalpha(letter) != 0; });
}

/// "12" and "Constant_682" change from model to model. "FP16" does not.
bool is_number_or_numbered(std::string_view token) {
  const size_t digit = token.find_first_of("0123456789");
  return digit == 0 || (digit != std::string_view::npos && token[digit - 1] == '_');
}

bool is_quoted(std::string_view token, std::string_view text) {
  const size_t at = token.data() - text.data();
  return at > 0 && std::string_view("\"'`").contains(text[at - 1]);
}

/// "signal 6 (Aborted)". The last words that follow it vary from run to run.
std::string ending_of(const Confirmation& crash) { return crash.message.substr(0, crash.message.find(',')); }

}  // namespace

std::vector<std::string_view> tokens_of(std::string_view text) {
  std::vector<std::string_view> tokens;
  for (size_t at = 0; (at = text.find_first_not_of(separators, at)) != std::string_view::npos;) {
    std::string_view token = text.substr(at, text.find_first_of(separators, at) - at);
    at += token.size();
    token = token.substr(0, token.find_last_not_of(".:!") + 1);
    if (!token.empty()) tokens.push_back(token);
  }
  return tokens;
}

std::vector<const Node*> nodes_named_in(std::string_view text, const Graph& graph) {
  std::unordered_map<std::string_view, const Node*> by_name;
  for (const Node* node : graph.all_nodes()) {
    by_name.emplace(node->origin ? node->origin->name : node->name, node);
    for (const Value* output : node->outputs()) by_name.emplace(output->name, node);
  }
  std::vector<const Node*> named;
  for (std::string_view token : tokens_of(text)) {
    // A tensor called "output" or "7" is not meant wherever that word stands.
    const bool is_number = token.find_first_not_of("0123456789") == std::string_view::npos;
    const bool quoted = is_quoted(token, text);
    if (is_number && !quoted && token.size() < 3) continue;
    // Compilers name what they derive from a node by adding to its name: "name/Convert", "name@copy", "name.0".
    while (!by_name.contains(token) && token.find_last_of("/@.") - 1 < token.size()) {
      token = token.substr(0, token.find_last_of("/@."));
    }
    const auto found = is_plain_word(token) && !quoted ? by_name.end() : by_name.find(token);
    if (found != by_name.end() && !std::ranges::contains(named, found->second)) named.push_back(found->second);
  }
  return named;
}

Symptom::Symptom(const Confirmation& failure, const Graph& graph)
    : verdict_(failure.verdict), ending_(ending_of(failure)) {
  for (const Value* input : graph.inputs()) names_.insert(input->name);
  for (const Value& stored : graph.constants()) names_.insert(stored.name);
  for (const Node* node : graph.all_nodes()) {
    names_.insert(node->name);
    for (const Value* output : node->outputs()) names_.insert(output->name);
  }
  std::ranges::copy(wording_of(failure.message), std::inserter(words_, words_.end()));
}

bool Symptom::is_name(std::string_view token) const {
  return token.contains('/') || (names_.contains(token) && newest_schema(token) == nullptr);
}

std::vector<std::string> Symptom::wording_of(std::string_view message) const {
  std::vector<std::string> words;
  std::string_view previous;
  for (const std::string_view token : tokens_of(message)) {
    const bool has_digit = token.find_first_of("0123456789") != std::string_view::npos;
    // Numbers are sizes and serial numbers, which change as the model shrinks. An error code does not.
    if (lowercase(previous) == "code" ||
        (!has_digit && !is_name(token) && std::isalpha(static_cast<unsigned char>(token[0])) != 0)) {
      words.emplace_back(token);
    }
    previous = token;
  }
  return words;
}

bool Symptom::shown_by(const Confirmation& answer) const {
  if (answer.verdict != verdict_) return false;
  if (verdict_ == Verdict::crashed) return ending_of(answer) == ending_;
  if (verdict_ != Verdict::refused && verdict_ != Verdict::fallback) return true;
  std::vector<std::string> words = wording_of(answer.message);
  words.resize(std::min(words.size(), telling_words));
  return std::ranges::all_of(words, [&](const std::string& word) { return words_.contains(word); });
}

std::string Symptom::fragment_of(std::string_view message) const {
  std::string_view longest;
  size_t begin = 0;
  const auto words_in = [](std::string_view stretch) {
    return std::ranges::count_if(tokens_of(stretch), is_plain_word);
  };
  // On a tie the later wins, as the reason tends to follow the name.
  const auto end_stretch = [&](size_t end) {
    const std::string_view stretch = message.substr(begin, end - begin);
    if (words_in(stretch) >= words_in(longest)) longest = stretch;
  };
  for (const std::string_view token : tokens_of(message)) {
    const bool is_a_name = is_name(token) && (!is_plain_word(token) || is_quoted(token, message));
    if (!is_a_name && !is_number_or_numbered(token)) continue;
    end_stretch(token.data() - message.data());
    begin = token.data() + token.size() - message.data();
  }
  end_stretch(message.size());
  longest.remove_prefix(std::min(longest.find_first_not_of("\"'`,;:.)]> "), longest.size()));
  if (longest.size() > longest_fragment) longest = longest.substr(0, longest.rfind(' ', longest_fragment));
  return std::string(trimmed(longest));
}

}  // namespace onnxfit
