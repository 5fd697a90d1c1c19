// The headers that nearly every file needs, parsed once.
#pragma once

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <cmath>
#include <cstdint>
#include <cstring>
#include <deque>
#include <expected>
#include <filesystem>
#include <fstream>
#include <functional>
#include <list>
#include <map>
#include <memory>
#include <numeric>
#include <optional>
#include <random>
#include <ranges>
#include <set>
#include <span>
#include <sstream>
#include <string>
#include <unordered_map>
#include <unordered_set>
#include <variant>
#include <vector>

// Naming these here instantiates them once, and not in each file.
namespace onnxfit::precompiled {

inline void instantiate(std::vector<int64_t>& numbers, std::vector<double>& reals, std::vector<std::string>& texts) {
  std::ranges::sort(numbers);
  numbers.insert(numbers.begin(), numbers.back());
  numbers.append_range(std::vector<int64_t>(numbers.begin(), numbers.end()));
  numbers.erase(std::ranges::find(numbers, 0));
  reals.push_back(0);
  texts.push_back(fmt::format("{} {} {} {}", fmt::join(numbers, ""), fmt::join(texts, ""), reals[0], texts[0]));
}

}  // namespace onnxfit::precompiled
