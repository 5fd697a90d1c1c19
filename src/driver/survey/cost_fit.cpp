// A rate is the product of four factors: that of its load, of its operator, of its row, and one of its own. All but the
// first are drawn towards 1, so an operator that is seldom seen costs what the usual one does. The error is that of the
// logarithms, and counts mostly between forms of one graph, since those are what a table has to tell apart.
#include "driver/survey/cost_fit.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <ranges>
#include <valarray>

#include "ops/family.hpp"

namespace onnxfit {
namespace {

using Vector = std::valarray<double>;

constexpr size_t loads = load_names.size();
constexpr int steps = 300;
constexpr double pull_to_one = 0.4, weight_of_totals = 0.3;
constexpr Loads first_guess = {250, 25, 1, 0.1, 0.1, 0.5, 1.0 / 16};
/// A figure counts one thing, such as bytes. Nothing else is free for that, so these are added to every rate.
constexpr Loads least = {50, 0, 0.05, 0, 0, 0.025, 0.005};

/// amount * exp(the sum of these parameters)
struct Term {
  double amount;
  std::vector<size_t> factors;
};

/// The slope of an error that grows as its square up to `knee`, and then evenly.
double slope_of(double error, double knee) { return error / std::hypot(error, knee); }

class Regression {
 public:
  Regression(const CostModel& base, std::span<const Forms> graphs) : base_(base), graphs_(graphs) {
    for (const Forms& forms : graphs) {
      for (const MeasuredForm& form : forms) terms_[form.graph] = terms_of(*form.graph);
    }
    logs_.resize(unpulled + names_.size());
    const double scale = std::log(usual_ratio([](const MeasuredForm& form) { return form.figure; }));
    for (size_t i = 0; i < unpulled; ++i)
      logs_[i] = std::log(i < loads ? first_guess[i] : first_guess[(i - loads) * 2]) + scale;
  }

  /// By Adam, with a step that shrinks to nothing.
  CostModel run() {
    Vector mean(logs_.size()), square(logs_.size());
    for (int step = 1; step <= steps; ++step) {
      const Vector slope = gradient();
      mean = 0.9 * mean + 0.1 * slope;
      square = 0.99 * square + 0.01 * slope * slope;
      const double length = 0.1 * (1 - static_cast<double>(step) / steps) / (1 - std::pow(0.9, step));
      logs_ -= length * mean / (std::sqrt(square / (1 - std::pow(0.99, step))) + 1e-6);
    }
    return table();
  }

 private:
  size_t parameter(const std::string& name) { return names_.try_emplace(name, unpulled + names_.size()).first->second; }

  std::vector<size_t> factors_of(const std::string& row, size_t load) {
    const std::string op = row.substr(row.find('+') + 1);
    return {load, parameter(op + " anywhere"), parameter(row), parameter(row + " " + std::string(load_names[load]))};
  }

  /// The last two stand for the model's inputs and outputs, which every form pays for.
  std::vector<Term> terms_of(const Graph& graph) {
    std::map<std::string, Loads> sums;
    for (const Node& node : graph.nodes()) {
      Loads& sum = sums[CostModel::row_of(node)];
      std::ranges::transform(sum, base_.loads_of(node), sum.begin(), std::plus());
    }
    std::vector<Term> terms;
    for (const auto& [row, sum] : sums) {
      for (size_t load = 0; load < loads; ++load) {
        if (sum[load] > 0) terms.push_back({sum[load], factors_of(row, load)}), seen_[row][load] = 1;
      }
    }
    std::vector<const Value*> ports(std::from_range, graph.inputs());
    ports.append_range(graph.outputs());
    terms.push_back({static_cast<double>(ports.size()), {loads}});
    terms.push_back({0, {loads + 1}});
    for (const Value* port : ports) terms.back().amount += ops::typical_count(port);
    return terms;
  }

  double value_of(const Term& term) const {
    double sum = 0;
    for (const size_t factor : term.factors) sum += logs_[factor];
    return term.amount * std::exp(sum);
  }

  double total_of(std::span<const Term> terms) const {
    double total = 0;
    for (const Term& term : terms) total += value_of(term);
    return total;
  }

  Vector gradient() const {
    Vector slopes = pull_to_one * logs_;
    slopes[std::slice(0, unpulled, 1)] = 0;
    for (const Forms& forms : graphs_) {
      Vector totals(forms.size()), errors(forms.size());
      for (size_t i = 0; i < forms.size(); ++i) {
        totals[i] = total_of(terms_.at(forms[i].graph));
        errors[i] = std::log(totals[i] / forms[i].figure);
      }
      const auto count = static_cast<double>(forms.size());
      const Vector apart =
          Vector(errors - errors.sum() / count).apply([](double error) { return slope_of(error, 0.1); });
      for (size_t i = 0; i < forms.size(); ++i) {
        const double slope = (apart[i] - apart.sum() / count + weight_of_totals * slope_of(errors[i], 0.3)) / totals[i];
        for (const Term& term : terms_.at(forms[i].graph)) {
          const double share = slope * value_of(term);
          for (const size_t factor : term.factors) slopes[factor] += share;
        }
      }
    }
    return slopes;
  }

  /// The median, over the graphs, of `measure` over what a target without a table would estimate.
  double usual_ratio(const auto& measure) const {
    std::vector<double> ratios;
    for (const Forms& forms : graphs_)
      ratios.push_back(measure(forms.front()) / (CostModel().of(*forms.front().graph) + 1));
    std::ranges::sort(ratios);
    return ratios.empty() ? 1 : ratios[ratios.size() / 2];
  }

  CostModel table() {
    const double unit = usual_ratio([&](const MeasuredForm& form) {
      const std::vector<Term>& terms = terms_.at(form.graph);
      return total_of(std::span(terms).first(terms.size() - 2));
    });
    CostModel costs = base_;
    costs.rows.clear();
    for (size_t load = 0; load < loads; ++load) {
      const bool is_seen =
          std::ranges::any_of(seen_ | std::views::values, [&](const Loads& seen) { return seen[load] > 0; });
      costs.usual[load] = least[load] + (is_seen ? value_of({1, {load}}) / unit : 0);
    }
    for (const auto& [row, seen] : seen_) {
      Loads& rates = costs.rows[row] = costs.usual;
      for (size_t load = 0; load < loads; ++load) {
        if (seen[load] > 0) rates[load] = least[load] + value_of({1, factors_of(row, load)}) / unit;
      }
    }
    return costs;
  }

  /// The parameters before this one are those of the loads and of the ports, and nothing draws them to 1.
  static constexpr size_t unpulled = loads + 2;

  const CostModel& base_;
  std::span<const Forms> graphs_;
  std::map<std::string, size_t> names_;
  std::map<const Graph*, std::vector<Term>> terms_;
  std::map<std::string, Loads> seen_;
  Vector logs_;
};

}  // namespace

CostModel fitted_costs(const CostModel& base, std::span<const Forms> graphs) { return Regression(base, graphs).run(); }

}  // namespace onnxfit
