// Lets fmt print tensors, shapes, dtypes and devices. A program that includes this links fmt itself.
#pragma once
#include <fmt/ostream.h>
#include <fmt/ranges.h>
#include <reel/core/tensor.h>

template <>
struct fmt::is_range<reel::Shape, char> : std::false_type {};

template <>
struct fmt::formatter<reel::Tensor> : fmt::ostream_formatter {};
template <>
struct fmt::formatter<reel::Shape> : fmt::ostream_formatter {};
template <>
struct fmt::formatter<reel::DType> : fmt::ostream_formatter {};
template <>
struct fmt::formatter<reel::Device> : fmt::ostream_formatter {};
