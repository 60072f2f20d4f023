// The --capture option.
#pragma once
#include <reel/program/capture.h>

#include "example.h"

inline Option capture_option(bool& wanted) {
  return {"--capture", &wanted, "Record the training step and replay it, which gives the same weights"};
}

/// `step`, captured if `wanted`.
template <class Step>
auto capture_if(bool wanted, const Step& step) {
  return [=, captured = reel::capture(step)](const auto&... arguments) {
    return wanted ? captured(arguments...) : step(arguments...);
  };
}
