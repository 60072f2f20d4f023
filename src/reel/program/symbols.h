// The algebra of symbolic sizes. Each is a polynomial with integer coefficients over atoms: the free sizes of inputs
// and of results that depend on values, and quotients, minima and maxima that do not simplify.
#pragma once
#include <reel/ops/trace.h>

#include <map>
#include <mutex>
#include <unordered_map>

namespace reel {

class Symbols : public Trace {
 public:
  /// Two sizes that an op has unified.
  struct Constraint {
    const char* op;
    int64_t left, right;
    std::optional<size_t> solved;  ///< The atom that it gave a definition, if it could be solved for one.
  };
  /// The values of the atoms in one run, where they are known.
  using Values = std::vector<std::optional<int64_t>>;

  bool unify(int64_t a, int64_t b) override;
  bool may_be_at_most(int64_t a, int64_t b) override;
  int64_t combine(sizes::Operation operation, int64_t a, int64_t b) override;
  int64_t resolved(int64_t symbol) override;
  std::string name(int64_t symbol) override { return text_of(resolved(symbol)); }

  /// An expression as it was built, whatever has been unified since.
  std::string text_of(int64_t size) const;
  /// The free atom that `size` is, if it is just one.
  std::optional<size_t> free_atom(int64_t size) const;
  /// Adds the free atoms that `size` is made of.
  void collect_atoms(int64_t size, std::vector<size_t>& atoms) const;
  /// Nothing if an atom has no value.
  std::optional<int64_t> evaluate(int64_t size, const Values& values) const;

  size_t atom_count() const { return atoms_.size(); }
  const std::string& atom_name(size_t atom) const { return atoms_[atom].name; }
  const std::vector<Constraint>& constraints() const { return constraints_; }
  /// Naming a size may add to the tables, so threads that share a program hold this while they read them.
  std::recursive_mutex& mutex() const { return mutex_; }

 protected:
  /// A new free size from 0 to `bound`.
  int64_t make_free(std::string name, std::optional<int64_t> bound);
  void drop_constraints_from(size_t count) noexcept;

  const char* current_op_ = "Program";

 private:
  using Monomial = std::vector<size_t>;            // Atoms, in order, with repeats for powers.
  using Polynomial = std::map<Monomial, int64_t>;  // No coefficient is zero.

  struct Atom {
    std::string name;  // Of a free one.
    std::optional<sizes::Operation> operation{};
    int64_t left = 0, right = 0;
    std::optional<int64_t> bound{};
    std::optional<int64_t> definition{};
  };
  struct Interval {
    double low, high;
  };

  Polynomial polynomial_of(int64_t size) const;
  int64_t size_of(const Polynomial& polynomial);
  int64_t make_atom(sizes::Operation operation, int64_t a, int64_t b);
  int64_t quotient(int64_t a, int64_t b);
  int64_t extreme(sizes::Operation operation, int64_t a, int64_t b);
  Interval interval_of(int64_t size) const;
  Interval interval_of(const Atom& atom) const;
  bool may_be_zero(int64_t size) const;
  std::optional<size_t> solve(const Polynomial& difference);
  std::string text_of(const Atom& atom) const;

  mutable std::recursive_mutex mutex_;
  std::vector<Atom> atoms_;
  std::map<std::tuple<sizes::Operation, int64_t, int64_t>, size_t> atom_numbers_;
  std::map<Polynomial, int64_t> symbols_;
  std::unordered_map<int64_t, const Polynomial*> polynomials_;
  std::vector<Constraint> constraints_;
};

}  // namespace reel
