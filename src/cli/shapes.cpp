#include "cli/command.hpp"
#include "cli/report/shapes_views.hpp"

namespace onnxfit {

Command shapes_command() {
  const auto request = std::make_shared<ShapesRequest>();
  Options inputs = input_options(request->options);
  std::erase_if(inputs, [](const Option& option) { return option.names == "--inputs"; });
  return {"shapes",
          "Say which input sizes a model accepts, and which node says so",
          {"onnxfit shapes model.onnx", "onnxfit shapes model.onnx --shape image:4,3,320,320"},
          Options{{"MODEL", "", "An ONNX file", &request->model, true}} + inputs +
              Options{{"--allow-approximate", "", "Count a learned table as one that can be interpolated",
                       &request->options.allow_approximate}},
          [request](const Console& console) {
            const ShapesResult result = accepted_shapes(*request);
            console.show(result);
            return !result.asked || result.asked->verdict == "works" ? exit_yes : exit_no;
          }};
}

}  // namespace onnxfit
