// Matchers for Catch2 2 and 3. A program that includes this links Catch2 itself.
//
//   CHECK_THAT(gradcheck([&](const Tensor& x) { return index_sample(x, ids); }, x), Passes());
//   CHECK_THAT(actual, IsClose(expected));
#pragma once
#include <reel/check/gradcheck.h>

#if defined(TWOBLUECUBES_SINGLE_INCLUDE_CATCH_HPP_INCLUDED) || !__has_include(<catch2/catch_test_macros.hpp>)
#include <catch2/catch.hpp>
#else
#include <catch2/catch_test_macros.hpp>
#include <catch2/matchers/catch_matchers.hpp>
#endif

template <>
struct Catch::StringMaker<reel::Tensor> {
  static std::string convert(const reel::Tensor& x) { return x.defined() ? reel::to_string(x) : "(empty handle)"; }
};

namespace reel {

#ifdef TWOBLUECUBES_SINGLE_INCLUDE_CATCH_HPP_INCLUDED
template <class T>
using Catch2Matcher = Catch::MatcherBase<T>;
#else
template <class T>
using Catch2Matcher = Catch::Matchers::MatcherBase<T>;
#endif

/// Matches the result of a `gradcheck` or `check_close` that passed.
class Passes : public Catch2Matcher<CheckResult> {
 public:
  bool match(const CheckResult& result) const override { return result.passed(); }
  std::string describe() const override { return "\nis a check that passes"; }
};

/// Matches a tensor for which `check_close` passes.
class IsClose : public Catch2Matcher<Tensor> {
 public:
  explicit IsClose(Tensor expected, Tolerance tolerance = {}) : expected_(std::move(expected)), tolerance_(tolerance) {}

  bool match(const Tensor& actual) const override {
    result_ = check_close(actual, expected_, tolerance_);
    return result_.passed();
  }
  std::string describe() const override {
    return "\nis close to\n" + Catch::StringMaker<Tensor>::convert(expected_) + "\n" + result_.failure;
  }

 private:
  Tensor expected_;
  Tolerance tolerance_;
  mutable CheckResult result_;  // Catch2 asks for the description after the match.
};

}  // namespace reel
