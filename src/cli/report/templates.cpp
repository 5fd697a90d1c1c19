#include "cli/report/templates.hpp"

#include <inja/inja.hpp>

#include "cli/report/embedded.hpp"
#include "cli/report/paths.hpp"
#include "support/text.hpp"

namespace onnxfit {
namespace {

void make_shareable(nlohmann::json& data) {
  if (data.is_structured()) {
    for (nlohmann::json& member : data) make_shareable(member);
  } else if (data.is_string()) {
    const std::string text = printable(without_folders(data.get_ref<const std::string&>()));
    data = text.empty() ? nlohmann::json() : nlohmann::json(text);
  }
}

}  // namespace

std::string render_page(nlohmann::json data) {
  inja::Environment templates;
  templates.set_html_autoescape(true);
  templates.set_search_included_templates_in_files(false);
  for (const EmbeddedFile& file : report_templates()) {
    templates.include_template(std::string(file.name), templates.parse(file.text));
  }
  make_shareable(data);
  return templates.render(R"({% include "page.html" %})", data);
}

}  // namespace onnxfit
