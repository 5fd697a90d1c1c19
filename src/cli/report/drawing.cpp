#include "cli/report/drawing.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "support/text.hpp"

namespace onnxfit {
namespace {

constexpr int64_t box_width = 148, box_height = 40, column_step = 162, row_step = 64, margin = 6;

std::string shortened(std::string text, size_t most) {
  if (text.size() <= most) return text;
  size_t end = most - 1;
  while (end > 0 && (static_cast<unsigned char>(text[end]) & 0xc0U) == 0x80) --end;  // not inside a character
  return text.substr(0, end) + "…";
}

struct Spot {
  int64_t row = 0, column = 0;
};

/// Each box is one row below its lowest source, and one with no source sits just above its first reader.
std::vector<Spot> lay_out(const Sketch& sketch, std::vector<int64_t>& row_lengths) {
  std::vector<Spot> spots(sketch.boxes.size());
  for (size_t i = 0; i < spots.size(); ++i) {
    for (const int source : sketch.boxes[i].sources) spots[i].row = std::max(spots[i].row, spots[source].row + 1);
  }
  for (size_t i = spots.size(); i-- > 0;) {
    for (const int source : sketch.boxes[i].sources) {
      if (sketch.boxes[source].sources.empty()) spots[source].row = spots[i].row - 1;
    }
  }
  for (Spot& spot : spots) {
    row_lengths.resize(std::max<size_t>(row_lengths.size(), spot.row + 1));
    spot.column = row_lengths[spot.row]++;
  }
  return spots;
}

}  // namespace

nlohmann::json drawing_of(const Sketch& sketch, std::string_view caption) {
  std::vector<int64_t> row_lengths;
  const std::vector<Spot> spots = lay_out(sketch, row_lengths);
  const int64_t widest = std::ranges::max(row_lengths), bend = 110;
  const auto centre_of = [&](const Spot& spot) {
    return margin + box_width / 2 + spot.column * column_step + (widest - row_lengths[spot.row]) * column_step / 2;
  };
  std::vector<std::string> arrows;
  std::vector<nlohmann::json> boxes;
  for (size_t i = 0; i < spots.size(); ++i) {
    const Sketch::Box& box = sketch.boxes[i];
    const int64_t x = centre_of(spots[i]), y = margin + spots[i].row * row_step;
    for (const int source : box.sources) {
      const int64_t from_x = centre_of(spots[source]), from_y = margin + spots[source].row * row_step + box_height;
      const int64_t aside = spots[i].row - spots[source].row > 1 ? bend : 0;  // around the rows between
      arrows.push_back(fmt::format("M{} {}C{} {} {} {} {} {}m-4 -5l4 5l4 -5", from_x, from_y, from_x + aside,
                                   from_y + 14, x + aside, y - 14, x, y));
    }
    boxes.push_back({{"is_subject", box.is_subject},
                     {"x", x},
                     {"y", y},
                     {"left", -box_width / 2},
                     {"width", box_width},
                     {"height", box_height},
                     {"label", box.label},
                     {"detail", box.detail},
                     {"short_label", shortened(box.label, 20)},
                     {"short_detail", shortened(box.detail, 24)}});
  }
  return {{"caption", std::string(caption)},
          {"width", widest * column_step + margin + 24},
          {"height", std::ssize(row_lengths) * row_step - 12},
          {"arrows", arrows},
          {"boxes", boxes},
          {"left_out", sketch.left_out > 0 ? counted(sketch.left_out, "node") : ""}};
}

}  // namespace onnxfit
