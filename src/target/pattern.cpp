// libonnx has a parser for this text, but it takes longer to load than most models take to check.
#include "target/pattern.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cctype>
#include <set>

#include "support/text.hpp"

namespace onnxfit::conditions {
namespace {

class Parser {
 public:
  explicit Parser(const Entry& entry) : entry_(entry), rest_(trimmed(entry.text())) {}

  Pattern parse() && {
    if (rest_.empty()) entry_.fail("the pattern has no nodes");
    while (!rest_.empty()) {
      Pattern::Step& step = pattern_.steps.emplace_back();
      step.outputs = tensors();
      expect('=');
      step.test = operator_test();
      expect('(');
      if (!rest_.starts_with(')')) step.inputs = tensors();
      expect(')');
    }
    return std::move(pattern_);
  }

 private:
  std::string_view take(size_t count) {
    const std::string_view taken = rest_.substr(0, count);
    rest_ = trimmed(rest_.substr(taken.size()));
    return taken;
  }

  bool skip(char sign) { return rest_.starts_with(sign) && !take(1).empty(); }

  void expect(char sign) {
    if (!skip(sign)) fail_for_lack_of(fmt::format("'{}'", sign));
  }

  [[noreturn]] void fail_for_lack_of(const std::string& wanted) const {
    const std::string place = rest_.empty() ? "at its end" : fmt::format("before '{}'", printable(rest_.substr(0, 20)));
    entry_.fail(fmt::format("the pattern needs {} {}", wanted, place), "write each node as y = Op<name = 1>(a, b)");
  }

  std::string name() {
    const auto is_letter = [](unsigned char letter) {
      return std::isalnum(letter) != 0 || letter == '_' || letter == '.';
    };
    const size_t length = std::ranges::find_if_not(rest_, is_letter) - rest_.begin();
    if (length == 0) fail_for_lack_of("a name");
    return std::string(take(length));
  }

  int tensor() {
    const std::string given = name();
    if (given == "_") return Pattern::anything;
    if (!std::ranges::contains(pattern_.names, given)) pattern_.names.push_back(given);
    return static_cast<int>(std::ranges::find(pattern_.names, given) - pattern_.names.begin());
  }

  std::vector<int> tensors() {
    std::vector<int> positions = {tensor()};
    while (skip(',')) positions.push_back(tensor());
    return positions;
  }

  /// Attributes read as TOML does, so `Transpose<perm = [1,0]>` is { op = "Transpose", attr.perm.equals = [1,0] }.
  NodeCondition operator_test() {
    const std::string op = name();
    std::string attributes;
    if (skip('<')) {
      attributes = take(rest_.find('>'));
      expect('>');
    }
    std::ranges::replace(attributes, '\n', ' ');
    Entry test =
        entry_.parse_in_place(fmt::format("{} = {{ op = '{}', attr = {{ {} }} }}", entry_.key, op, attributes));
    for (Entry& attribute : std::ranges::find(test.children, "attr", &Entry::key)->children) {
      if (attribute.kind != Entry::Kind::array) continue;
      Entry list = attribute;
      list.key = "equals";
      attribute.kind = Entry::Kind::table;
      attribute.children = {list};
    }
    return parse_node_condition(test);
  }

  const Entry& entry_;
  std::string_view rest_;
  Pattern pattern_;
};

bool is_connected(const Pattern& pattern) {
  std::set<int> tensors;
  std::set<const Pattern::Step*> reached;
  const auto is_reached = [&](int tensor) { return tensor != Pattern::anything && tensors.contains(tensor); };
  for (size_t round = 0; round < pattern.steps.size(); ++round) {
    for (const Pattern::Step& step : pattern.steps) {
      const bool touches =
          std::ranges::any_of(step.inputs, is_reached) || std::ranges::any_of(step.outputs, is_reached);
      if (!touches && !reached.empty()) continue;
      reached.insert(&step);
      tensors.insert_range(step.inputs);
      tensors.insert_range(step.outputs);
    }
  }
  return reached.size() == pattern.steps.size();
}

}  // namespace

Pattern Pattern::parse(const Entry& entry) {
  Pattern pattern = Parser(entry).parse();
  if (!is_connected(pattern)) entry.fail("the nodes of the pattern are not all connected", "check its tensors' names");
  return pattern;
}

}  // namespace onnxfit::conditions
