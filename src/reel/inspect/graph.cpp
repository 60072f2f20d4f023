#include <reel/inspect/graph.h>
#include <reel/ops/tape.h>

#include <unordered_map>

namespace reel {
namespace {

// Inside a label, Graphviz gives a meaning to backslashes and to HTML's entities.
std::string escaped(std::string_view text) {
  std::string result;
  for (const char letter : text) {
    if (letter == '"' || letter == '\\' || letter == '&' || static_cast<unsigned char>(letter) < ' ') {
      result += letter == '\\' ? "\\\\" : letter == '\0' ? "" : fmt::format("&#{};", int{letter});
    } else {
      result += letter;
    }
  }
  return result;
}

}  // namespace

std::string to_graphviz(const Tensor& root, const std::vector<std::pair<std::string, Tensor>>& names) {
  constexpr const char* kName = "to_graphviz";
  Node* const last = current_node(kName, root);
  if (last == nullptr) fail<Error>(kName, "the tensor is not tracked, so there is no tape behind it");
  std::unordered_map<const Node*, std::string> labels;
  for (const auto& [name, x] : names) labels[current_node(kName, x)] += escaped(name) + "\\n";

  // Nodes are numbered as they are found, so that the same model gives the same text.
  std::vector<Node*> nodes{last};
  std::unordered_map<const Node*, size_t> numbers{{last, 0}};
  std::string text = "digraph tape {\n  node [shape=box];\n";
  for (size_t number = 0; number < nodes.size(); ++number) {
    Node& node = *nodes[number];
    const auto& [shape, dtype, device] = node.output();
    // The outputs of an op with several results are on nodes of their own.
    const std::string output = is_inexact(dtype) ? fmt::format("\\n{} {}", name_of(dtype), to_string(shape)) : "";
    text += fmt::format("  n{} [label=\"{}{}{}\"{}];\n", number, labels[&node], escaped(node.name()), output,
                        node.inputs().empty() ? ", style=filled, fillcolor=lightblue" : "");
    for (const Ref<Node>& input : node.inputs()) {
      if (!input) continue;
      const auto [entry, is_new] = numbers.try_emplace(input.get(), nodes.size());
      if (is_new) nodes.push_back(input.get());
      text += fmt::format("  n{} -> n{};\n", entry->second, number);
    }
  }
  return text + "}\n";
}

}  // namespace reel
