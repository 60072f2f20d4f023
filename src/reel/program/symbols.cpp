#include <reel/core/fail.h>
#include <reel/program/symbols.h>

#include <algorithm>
#include <cmath>
#include <numeric>

namespace reel {
namespace {

using sizes::is_symbol, sizes::Operation;

constexpr const char* kName = "Program";

// The operation on numbers or symbols alike.
int64_t apply(Operation operation, int64_t a, int64_t b) {
  switch (operation) {
    case Operation::add: return sizes::add(kName, a, b);
    case Operation::multiply: return sizes::multiply(kName, a, b);
    case Operation::min: return sizes::min(a, b);
    case Operation::max: return sizes::max(a, b);
    default: return b != 0 ? sizes::floor_divide(a, b) : 0;  // The op that divides says what is wrong with a zero.
  }
}

// 0 times infinity is 0 here, since the infinity only stands for a large size.
double times(double a, double b) { return a == 0 || b == 0 ? 0 : a * b; }

}  // namespace

Symbols::Polynomial Symbols::polynomial_of(int64_t size) const {
  if (is_symbol(size)) return *polynomials_.at(size);
  return size != 0 ? Polynomial{{{}, size}} : Polynomial{};
}

int64_t Symbols::size_of(const Polynomial& polynomial) {
  Polynomial terms = polynomial;
  std::erase_if(terms, [](const auto& term) { return term.second == 0; });
  if (terms.empty() || terms.rbegin()->first.empty()) return terms.empty() ? 0 : terms.begin()->second;
  if (const auto found = symbols_.find(terms); found != symbols_.end()) return found->second;
  const int64_t symbol = new_symbol();
  polynomials_[symbol] = &symbols_.emplace(std::move(terms), symbol).first->first;
  return symbol;
}

int64_t Symbols::make_free(std::string name, std::optional<int64_t> bound) {
  const std::lock_guard lock(mutex_);
  atoms_.push_back({.name = std::move(name), .bound = bound});
  return size_of({{{atoms_.size() - 1}, 1}});
}

int64_t Symbols::make_atom(Operation operation, int64_t a, int64_t b) {
  const auto [entry, is_new] = atom_numbers_.try_emplace({operation, a, b}, atoms_.size());
  if (is_new) atoms_.push_back({"", operation, a, b});
  return size_of({{{entry->second}, 1}});
}

int64_t Symbols::combine(Operation operation, int64_t a, int64_t b) {
  const std::lock_guard lock(mutex_);
  if (operation == Operation::floor_divide) return quotient(a, b);
  if (operation == Operation::min || operation == Operation::max) return extreme(operation, a, b);
  Polynomial result = operation == Operation::add ? polynomial_of(a) : Polynomial{};
  const Polynomial factor = polynomial_of(operation == Operation::add ? 1 : a);
  for (const auto& [left, left_coefficient] : factor) {
    for (const auto& [right, right_coefficient] : polynomial_of(b)) {
      Monomial both;
      std::ranges::merge(left, right, std::back_inserter(both));
      result[both] = sizes::add(kName, result[both], sizes::multiply(kName, left_coefficient, right_coefficient));
    }
  }
  return size_of(result);
}

// Long division by the divisor's leading term. Only what is left over needs an atom.
int64_t Symbols::quotient(int64_t a, int64_t b) {
  const auto by_degree = [](const auto& x, const auto& y) {
    return std::pair(x.first.size(), x.first) < std::pair(y.first.size(), y.first);
  };
  const Polynomial divisor = polynomial_of(b);
  const auto [leading, scale] = *std::ranges::max_element(divisor, by_degree);
  int64_t whole = 0;
  int64_t rest = a;
  for (bool has_divided = true; has_divided;) {
    has_divided = false;
    for (const auto& [monomial, coefficient] : polynomial_of(rest)) {
      const int64_t part =
          monomial.empty() && scale > 0 ? sizes::floor_divide(coefficient, scale) : coefficient / scale;
      if (part == 0 || (!monomial.empty() && coefficient % scale != 0) || !std::ranges::includes(monomial, leading))
        continue;
      Monomial factors;
      std::ranges::set_difference(monomial, leading, std::back_inserter(factors));
      const int64_t term = size_of({{factors, part}});
      whole = sizes::add(kName, whole, term);
      rest = sizes::subtract(kName, rest, sizes::multiply(kName, term, b));
      has_divided = true;
      break;
    }
  }
  if (rest == 0 || !sizes::any_symbol(rest, b)) return whole;
  // Terms that cancel only for a divisor other than 0 would change the value there, so a symbol divides all or nothing.
  return is_symbol(b) ? make_atom(Operation::floor_divide, a, b)
                      : sizes::add(kName, whole, make_atom(Operation::floor_divide, rest, b));
}

int64_t Symbols::extreme(Operation operation, int64_t a, int64_t b) {
  const bool is_min = operation == Operation::min;
  // Whether x <= y always holds. A minimum is at most either of its sides, and a maximum at least.
  const auto is_at_most = [&](int64_t x, int64_t y) {
    const auto sides = [&](int64_t size, Operation kind) {
      const Polynomial terms = polynomial_of(size);
      const bool is_atom = terms.size() == 1 && terms.begin()->second == 1 && terms.begin()->first.size() == 1;
      const Atom* const atom = is_atom ? &atoms_[terms.begin()->first[0]] : nullptr;
      if (atom != nullptr && atom->operation == kind) return std::vector{size, atom->left, atom->right};
      return atom != nullptr && atom->bound && kind == Operation::min ? std::vector{size, *atom->bound}
                                                                      : std::vector{size};
    };
    for (const int64_t above : sides(x, Operation::min)) {
      for (const int64_t below : sides(y, Operation::max)) {
        // Numbers are not subtracted from, since the ends of a slice may be the largest that there are.
        const bool are_symbols = is_symbol(above) && is_symbol(below);
        if (are_symbols ? interval_of(sizes::subtract(kName, above, below)).high <= 0
                        : interval_of(above).high <= interval_of(below).low) {
          return true;
        }
      }
    }
    return false;
  };
  if (is_at_most(a, b)) return is_min ? a : b;
  if (is_at_most(b, a)) return is_min ? b : a;
  return make_atom(operation, std::min(a, b), std::max(a, b));
}

Symbols::Interval Symbols::interval_of(const Atom& atom) const {
  // No tensor has more elements than this.
  constexpr double kLargest = 0x1p58;
  if (!atom.operation) return {0, atom.bound ? std::min(interval_of(*atom.bound).high, kLargest) : kLargest};
  const Interval a = interval_of(atom.left);
  const Interval b = interval_of(atom.right);
  if (atom.operation == Operation::min) return {std::min(a.low, b.low), std::min(a.high, b.high)};
  if (atom.operation == Operation::max) return {std::max(a.low, b.low), std::max(a.high, b.high)};
  const double least = std::max(b.low, 1.0);
  return {std::floor(std::min(a.low / least, 0.0)), std::floor(std::max(a.high / least, 0.0))};
}

Symbols::Interval Symbols::interval_of(int64_t size) const {
  Interval total{0, 0};
  for (const auto& [monomial, coefficient] : polynomial_of(size)) {
    Interval term{static_cast<double>(coefficient), static_cast<double>(coefficient)};
    for (const size_t atom : monomial) {
      const auto [low, high] = interval_of(atoms_[atom]);
      const auto [least, most] = std::ranges::minmax(
          {times(term.low, low), times(term.low, high), times(term.high, low), times(term.high, high)});
      term = {least, most};
    }
    total = {total.low + term.low, total.high + term.high};
  }
  return total;
}

int64_t Symbols::resolved(int64_t symbol) {
  const std::lock_guard lock(mutex_);
  if (!is_symbol(symbol)) return symbol;
  int64_t total = 0;
  for (const auto& [monomial, coefficient] : polynomial_of(symbol)) {
    int64_t term = coefficient;
    for (const size_t number : monomial) {
      const Atom atom = atoms_[number];
      const int64_t value = atom.definition  ? resolved(*atom.definition)
                            : atom.operation ? apply(*atom.operation, resolved(atom.left), resolved(atom.right))
                                             : size_of({{{number}, 1}});
      term = sizes::multiply(kName, term, value);
    }
    total = sizes::add(kName, total, term);
  }
  return total;
}

bool Symbols::may_be_at_most(int64_t a, int64_t b) {
  const std::lock_guard lock(mutex_);
  a = resolved(a);
  b = resolved(b);
  if (!is_symbol(a) || !is_symbol(b)) return interval_of(a).low <= interval_of(b).high;
  return interval_of(sizes::subtract(kName, a, b)).low <= 0;
}

bool Symbols::may_be_zero(int64_t size) const {
  if (const auto [low, high] = interval_of(size); low > 0 || high < 0) return false;
  const Polynomial terms = polynomial_of(size);
  int64_t step = 0;
  for (const auto& [monomial, coefficient] : terms) step = monomial.empty() ? step : std::gcd(step, coefficient);
  return !terms.contains({}) || (step != 0 && terms.at({}) % step == 0);
}

bool Symbols::unify(int64_t a, int64_t b) {
  const std::lock_guard lock(mutex_);
  const int64_t difference = sizes::subtract(kName, resolved(a), resolved(b));
  if (difference == 0) return true;
  if (!may_be_zero(difference)) return false;

  constraints_.push_back({current_op_, a, b, std::nullopt});
  constraints_.back().solved = solve(polynomial_of(difference));
  // A definition may settle an earlier constraint that could not be solved, and against it.
  const bool holds = std::ranges::all_of(constraints_, [&](const Constraint& earlier) {
    return earlier.solved || may_be_zero(sizes::subtract(kName, resolved(earlier.left), resolved(earlier.right)));
  });
  if (!holds) drop_constraints_from(constraints_.size() - 1);
  return holds;
}

// Defines the latest free atom that `difference = 0` gives as a sum of the others, without a fraction.
std::optional<size_t> Symbols::solve(const Polynomial& difference) {
  for (auto term = difference.rbegin(); term != difference.rend(); ++term) {
    const auto& [monomial, scale] = *term;
    if (monomial.size() != 1 || atoms_[monomial[0]].operation) continue;
    Polynomial rest = difference;
    rest.erase(monomial);
    bool is_whole = true;
    for (auto& [other, coefficient] : rest) {
      is_whole = is_whole && coefficient % scale == 0;
      coefficient /= -scale;
    }
    const int64_t definition = size_of(rest);
    std::vector<size_t> used;
    collect_atoms(definition, used);
    if (!is_whole || std::ranges::count(used, monomial[0]) > 0 || interval_of(definition).low < 0) continue;
    atoms_[monomial[0]].definition = definition;
    return monomial[0];
  }
  return std::nullopt;
}

void Symbols::drop_constraints_from(size_t count) noexcept {
  const std::lock_guard lock(mutex_);
  for (; constraints_.size() > count; constraints_.pop_back()) {
    if (const std::optional<size_t> atom = constraints_.back().solved) atoms_[*atom].definition.reset();
  }
}

std::optional<size_t> Symbols::free_atom(int64_t size) const {
  if (!is_symbol(size)) return std::nullopt;
  const Polynomial& terms = *polynomials_.at(size);
  const auto& [monomial, coefficient] = *terms.begin();
  const bool is_free = terms.size() == 1 && coefficient == 1 && monomial.size() == 1 && !atoms_[monomial[0]].operation;
  return is_free ? std::optional(monomial[0]) : std::nullopt;
}

void Symbols::collect_atoms(int64_t size, std::vector<size_t>& atoms) const {
  if (!is_symbol(size)) return;
  for (const auto& [monomial, coefficient] : *polynomials_.at(size)) {
    for (const size_t number : monomial) {
      const Atom& atom = atoms_[number];
      if (!atom.operation && std::ranges::count(atoms, number) == 0) atoms.push_back(number);
      collect_atoms(atom.left, atoms);
      collect_atoms(atom.right, atoms);
    }
  }
}

std::optional<int64_t> Symbols::evaluate(int64_t size, const Values& values) const {
  if (!is_symbol(size)) return size;
  int64_t total = 0;
  for (const auto& [monomial, coefficient] : *polynomials_.at(size)) {
    int64_t term = coefficient;
    for (const size_t number : monomial) {
      const Atom& atom = atoms_[number];
      const std::optional<int64_t> left = atom.operation ? evaluate(atom.left, values) : values.at(number);
      const std::optional<int64_t> right = evaluate(atom.right, values);
      if (!left || !right) return std::nullopt;
      term = sizes::multiply(kName, term, atom.operation ? apply(*atom.operation, *left, *right) : *left);
    }
    total = sizes::add(kName, total, term);
  }
  return total;
}

std::string Symbols::text_of(const Atom& atom) const {
  if (!atom.operation) return atom.name;
  const std::string left = text_of(atom.left);
  const std::string right = text_of(atom.right);
  if (atom.operation != Operation::floor_divide) {
    return fmt::format("{}({}, {})", atom.operation == Operation::min ? "min" : "max", left, right);
  }
  const auto grouped = [](const std::string& text) { return text.contains(' ') ? "(" + text + ")" : text; };
  return grouped(left) + " // " + grouped(right);
}

std::string Symbols::text_of(int64_t size) const {
  const std::lock_guard lock(mutex_);
  if (!is_symbol(size)) return std::to_string(size);
  const Polynomial& polynomial = *polynomials_.at(size);
  // What is added comes before what is taken away, and the number last.
  std::vector<std::pair<Monomial, int64_t>> terms(polynomial.begin(), polynomial.end());
  std::ranges::stable_sort(terms, {}, [](const auto& term) { return std::pair(term.first.empty(), term.second < 0); });
  std::string text;
  for (const auto& [monomial, coefficient] : terms) {
    std::string product = std::abs(coefficient) != 1 || monomial.empty() ? std::to_string(std::abs(coefficient)) : "";
    for (const size_t number : monomial) {
      const Atom& atom = atoms_[number];
      const bool is_grouped = atom.operation == Operation::floor_divide && (coefficient != 1 || monomial.size() > 1);
      product += (product.empty() ? "" : " * ") + (is_grouped ? "(" + text_of(atom) + ")" : text_of(atom));
    }
    text += (text.empty() ? (coefficient < 0 ? "-" : "") : (coefficient < 0 ? " - " : " + ")) + product;
  }
  return text;
}

}  // namespace reel
