#include "target/matcher.hpp"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <map>
#include <ranges>

namespace onnxfit {
namespace {

using ItemTest = std::function<bool(const Item&)>;

ItemTest item_test(const Entry& entry);

template <class Test>
Test all_of(std::vector<Test> tests) {
  return [tests = std::move(tests)](const auto& subject) {
    return std::ranges::all_of(tests, [&](const Test& test) { return test(subject); });
  };
}

Item item_of(const Entry& entry) {
  if (entry.kind == Entry::Kind::text) return {.word = entry.text()};
  if (entry.kind == Entry::Kind::flag) return {.number = entry.flag() ? 1 : 0};
  return {.number = entry.number()};
}

Items items_of(const Entry& entry) {
  Items items;
  for (const Entry& element : entry.elements()) items.push_back(item_of(element));
  return items;
}

// Attributes are single precision: `alpha = 0.2` has to match 0.2f.
bool same(const Item& seen, const Item& wanted) {
  return seen == wanted || (seen.number && wanted.number && *seen.number == static_cast<float>(*wanted.number));
}

template <class Compare>
ItemTest compared(const Entry& entry) {
  return [limit = entry.number()](const Item& item) { return item.number && Compare()(*item.number, limit); };
}

const std::map<std::string, ItemTest (*)(const Entry&)> item_keys = {
    {"min", compared<std::greater_equal<>>},
    {"max", compared<std::less_equal<>>},
    {"above", compared<std::greater<>>},
    {"below", compared<std::less<>>},
    {"multiple_of",
     [](const Entry& entry) -> ItemTest {
       return [step = entry.number()](const Item& item) { return item.number && std::fmod(*item.number, step) == 0; };
     }},
    {"whole",
     [](const Entry& entry) -> ItemTest {
       return [wanted = entry.flag()](const Item& item) {
         return item.number && (*item.number == std::floor(*item.number)) == wanted;
       };
     }},
    {"contains",
     [](const Entry& entry) -> ItemTest {
       return [part = entry.text()](const Item& item) { return item.word && item.word->contains(part); };
     }},
    {"not",
     [](const Entry& entry) -> ItemTest {
       return [test = item_test(entry)](const Item& item) { return item.is_known() && !test(item); };
     }},
};

Item product_of(const auto& items) {
  double product = 1;
  for (const Item& item : items) {
    if (!item.number) return {};
    product *= *item.number;
  }
  return {.number = product};
}

bool all_known(const auto& items) { return std::ranges::all_of(items, &Item::is_known); }

template <class List>
using ListTest = std::function<bool(const List&)>;
template <class List>
ListTest<List> list_test(const Entry& entry);

template <class List>
const std::map<std::string, ListTest<List> (*)(const Entry&)> list_keys = {
    {"every",
     [](const Entry& entry) -> ListTest<List> {
       return [test = item_test(entry)](const List& items) { return std::ranges::all_of(items, test); };
     }},
    {"length",
     [](const Entry& entry) -> ListTest<List> {
       return [test = item_test(entry)](const List& items) { return test({.number = items.size()}); };
     }},
    {"product",
     [](const Entry& entry) -> ListTest<List> {
       return [test = item_test(entry)](const List& items) { return test(product_of(items)); };
     }},
    {"equals",
     [](const Entry& entry) -> ListTest<List> {
       return [wanted = items_of(entry)](const List& items) { return std::ranges::equal(items, wanted, same); };
     }},
    {"uniform",
     [](const Entry& entry) -> ListTest<List> {
       return [wanted = entry.flag()](const List& items) {
         return all_known(items) && (std::ranges::adjacent_find(items, std::not_equal_to()) == items.end()) == wanted;
       };
     }},
    {"rising",
     [](const Entry& entry) -> ListTest<List> {
       return [wanted = entry.flag()](const List& items) {
         return all_known(items) && std::ranges::is_sorted(items, {}, &Item::number) == wanted;
       };
     }},
    {"symmetric",
     [](const Entry& entry) -> ListTest<List> {
       return [wanted = entry.flag()](const List& items) {
         const auto middle = items.begin() + std::ssize(items) / 2;
         return all_known(items) && std::ranges::equal(items.begin(), middle, middle, items.end()) == wanted;
       };
     }},
};

[[noreturn]] void fail_unknown_test(const Entry& field, bool of_list) {
  std::vector<std::string> known;
  for (const auto& row : item_keys) known.push_back(row.first);
  if (of_list) {
    known.emplace_back("at0");
    for (const auto& row : list_keys<Items>) known.push_back(row.first);
  }
  field.fail_unknown("test", field.key, known);
}

ItemTest item_test(const Entry& entry) {
  if (entry.kind != Entry::Kind::table) {
    return [choices = items_of(entry)](const Item& item) {
      return std::ranges::any_of(choices, [&](const Item& choice) { return same(item, choice); });
    };
  }
  std::vector<ItemTest> tests;
  for (const Entry& field : entry.fields()) {
    if (!item_keys.contains(field.key)) fail_unknown_test(field, false);
    tests.push_back(item_keys.at(field.key)(field));
  }
  return all_of(std::move(tests));
}

/// "at-1" is -1.
std::optional<int> position_in(std::string_view key) {
  if (!key.starts_with("at")) return std::nullopt;
  int position = 0;
  const auto [end, error] = std::from_chars(key.data() + 2, key.data() + key.size(), position);
  return error == std::errc() && end == key.data() + key.size() ? std::optional(position) : std::nullopt;
}

bool is_about_whole_list(const Entry& field) {
  if (field.key == "not") {
    return field.kind == Entry::Kind::table && std::ranges::any_of(field.fields(), is_about_whole_list);
  }
  return list_keys<Items>.contains(field.key) || position_in(field.key);
}

template <class List>
ListTest<List> whole_list_test(const Entry& field) {
  if (field.key == "not") return std::not_fn(list_test<List>(field));
  const auto position = position_in(field.key);
  if (!position) return list_keys<List>.at(field.key)(field);
  return [position = *position, test = item_test(field)](const List& items) {
    const int64_t index = position < 0 ? position + std::ssize(items) : position;
    return index >= 0 && index < std::ssize(items) && test(items[index]);
  };
}

template <class List>
ListTest<List> some_item(ItemTest test) {
  return [test = std::move(test)](const List& items) { return std::ranges::any_of(items, test); };
}

template <class List>
ListTest<List> list_test(const Entry& entry) {
  if (entry.kind != Entry::Kind::table) return some_item<List>(item_test(entry));
  std::vector<ListTest<List>> of_list;
  std::vector<ItemTest> of_one_item;
  for (const Entry& field : entry.fields()) {
    if (is_about_whole_list(field)) {
      of_list.push_back(whole_list_test<List>(field));
    } else if (item_keys.contains(field.key)) {
      of_one_item.push_back(item_keys.at(field.key)(field));
    } else {
      fail_unknown_test(field, true);
    }
  }
  if (!of_one_item.empty()) of_list.push_back(some_item<List>(all_of(std::move(of_one_item))));
  return all_of(std::move(of_list));
}

/// Each is read when a test asks for it, and most tests end at the first few of a million weights.
auto elements_of(const Tensor& tensor) {
  return std::views::iota(0Z, tensor.count()) |
         std::views::transform([&tensor](int64_t index) { return Item{.number = tensor.double_at(index)}; });
}

constexpr uint64_t bit_of(Type type) { return uint64_t{1} << number_of(type); }
constexpr uint64_t bit_of(Container container) { return uint64_t{1} << (type_count + static_cast<int>(container)); }

uint64_t bits_where(bool (*test)(Type)) {
  uint64_t bits = 0;
  for (int number = 1; number < type_count; ++number) {
    if (test(type_numbered(number))) bits |= bit_of(type_numbered(number));
  }
  return bits;
}

const std::map<std::string, uint64_t>& type_words() {
  static const auto words = [] {
    std::map<std::string, uint64_t> all = {
        {"float32", bit_of(Type::f32)},
        {"float64", bit_of(Type::f64)},
        {"float", bits_where(is_float)},
        {"integer", bits_where(is_integer)},
        {"signed", bits_where(is_integer) & bits_where(is_signed)},
        {"unsigned", bits_where(is_integer) & ~bits_where(is_signed)},
        {"sequence", bit_of(Container::sequence)},
        {"optional", bit_of(Container::optional)},
    };
    for (int n = 1; n < type_count; ++n) all.emplace(name_of(type_numbered(n)), bit_of(type_numbered(n)));
    return all;
  }();
  return words;
}

}  // namespace

Matcher parse_matcher(const Entry& entry) { return list_test<Items>(entry); }

std::function<bool(const Tensor&)> parse_elements_matcher(const Entry& entry) {
  return [test = list_test<decltype(elements_of(Tensor()))>(entry)](const Tensor& tensor) {
    return test(elements_of(tensor));
  };
}

TypeSet TypeSet::parse(const Entry& entry) {
  if (entry.kind == Entry::Kind::table) {
    entry.allow_only({"not"});
    return TypeSet(entry.find("not") ? ~parse(*entry.find("not")).bits_ : ~uint64_t{0});
  }
  uint64_t bits = 0;
  for (const Entry& element : entry.elements()) {
    const auto found = type_words().find(element.text());
    if (found == type_words().end()) {
      std::vector<std::string> known;
      for (const auto& row : type_words()) known.push_back(row.first);
      element.fail_unknown("type", element.text(), known);
    }
    bits |= found->second;
  }
  return TypeSet(bits);
}

TypeSet TypeSet::of_tensors() { return TypeSet(bit_of(Container::tensor) - 1); }

bool TypeSet::has(const Fact& fact) const {
  if (fact.container != Container::tensor) return (bits_ & bit_of(fact.container)) != 0;
  return fact.type != Type::unknown && (bits_ & bit_of(fact.type)) != 0;
}

}  // namespace onnxfit
