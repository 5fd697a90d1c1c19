// The field numbers of onnx.proto, one namespace a message.
#pragma once

namespace onnxfit::proto {

// clang-format off
namespace model {
enum {
  ir_version = 1, producer_name, producer_version, domain, version, doc, graph, opset, metadata = 14, training = 20,
  function = 25, devices,
};
}
namespace opset { enum { domain = 1, version }; }
namespace entry { enum { key = 1, value }; }
namespace graph {
enum { node = 1, name, initializer = 5, doc = 10, input, output, value_info, quantization, sparse_initializer, metadata };
}
namespace function {
enum { name = 1, input = 4, output, node = 7, doc, opset, domain, default_attribute, value_info, overload, metadata };
}
namespace node { enum { input = 1, output, name, op, attribute, doc, domain, overload, metadata, devices }; }
namespace node_devices { enum { sharding = 2 }; }
namespace sharding { enum { tensor = 1 }; }
namespace annotation { enum { tensor = 1, parameter }; }
namespace attribute {
enum { name = 1, f, i, s, t, g, floats, ints, strings, tensors, graphs, doc = 13, kind = 20, reference, sparse_tensor };
}
namespace tensor {
enum {
  dims = 1, type, segment, float_data, int32_data, string_data, int64_data, name, raw_data, double_data, uint64_data,
  doc, external_data, location, metadata = 16,
};
}
namespace sparse { enum { values = 1, indices, dims }; }
namespace value_info { enum { name = 1, type, doc, metadata }; }
namespace type { enum { tensor = 1, sequence = 4, map, denotation, opaque, sparse_tensor, optional }; }
namespace container_type { enum { member = 1 }; }
namespace tensor_type { enum { element = 1, shape }; }
namespace shape { enum { dim = 1 }; }
namespace dim { enum { value = 1, param, denotation }; }

/// The values of attribute::kind.
enum class AttributeKind { undefined, f, i, s, t, g, floats, ints, strings, tensors, graphs, sparse_tensor };
/// The value of tensor::location for external data.
inline constexpr int stored_outside = 1;
// clang-format on

}  // namespace onnxfit::proto
