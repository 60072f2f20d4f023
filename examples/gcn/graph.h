// A graph whose nodes are to be classified.
#pragma once
#include <reel/core/tensor.h>

#include <map>
#include <string>

/// features [nodes, width], edges [2, count] or [count, 2], labels [nodes], and train_mask, val_mask and test_mask
/// [nodes], each of any real dtype. A node in no mask needs no label.
using GraphArrays = std::map<std::string, reel::Tensor>;

struct Graph {
  /// Some nodes, and their classes.
  struct Part {
    reel::Tensor nodes, labels;
  };

  /// Throws a `std::runtime_error` that starts with `source` and says what is wrong with the arrays.
  Graph(const GraphArrays& arrays, const std::string& source, reel::Device device);

  reel::Tensor features;          ///< float32 [nodes, width]. The magnitudes in a row sum to 1, or to 0.
  reel::Tensor sources, targets;  ///< Each edge once in each direction, however it was listed, and a loop at each node.
  int64_t classes = 0;            ///< The distinct labels, which are renumbered from 0.
  Part training, validation, test;
};

/// A random citation graph: a paper mostly cites its own field, and slightly favours that field's words.
GraphArrays generate_graph();
