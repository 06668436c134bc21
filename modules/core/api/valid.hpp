// The concepts over check(). They are built so that a compiler which explains a failed one shows the broken rule, the
// value and the limit.
#pragma once

#include "check.hpp"

#ifdef __NVCC__
// nvcc says nothing about why a concept is false, and an error or a warning would break `!Valid<config>`. Its front
// end does print whatever constant evaluation hands to this function, which programs must declare themselves.
namespace std {
constexpr void __report_constexpr_value(const char* /*text*/) {}
} // namespace std
#endif

namespace gemm {
namespace detail {

template <Index> struct RuleValue {};
template <Index> struct RuleLimit {};

// Clang prints this type in full, where it would print a bare enumerator as a number.
template <Rule rule, class Value, class Limit> struct BrokenRule {
  static constexpr bool is_none = rule == Rule::none;
};

template <class Verdict> concept NoBrokenRule = Verdict::is_none;

constexpr Check check_aloud(const Config& config, RuleGroup group) {
  const Check verdict = check_rules(config, group);
#ifdef __NVCC__
  if (!verdict.ok()) std::__report_constexpr_value(text("this gemm::Config is not valid: ", verdict.message()).c_str());
#endif
  return verdict;
}

template <Config config, RuleGroup group> struct VerdictOn {
  static constexpr Check verdict = check_aloud(config, group);
  using Type = BrokenRule<verdict.rule, RuleValue<verdict.value>, RuleLimit<verdict.limit>>;
};

template <Config config, RuleGroup group> using Verdict = VerdictOn<config, group>::Type;

} // namespace detail

template <Config config> concept ValidTile = detail::NoBrokenRule<detail::Verdict<config, detail::RuleGroup::tile>>;
template <Config config>
concept ValidAlignment = detail::NoBrokenRule<detail::Verdict<config, detail::RuleGroup::alignment>>;
template <Config config> concept ValidStages = detail::NoBrokenRule<detail::Verdict<config, detail::RuleGroup::stages>>;
template <Config config>
concept ValidCluster = detail::NoBrokenRule<detail::Verdict<config, detail::RuleGroup::cluster>>;
template <Config config>
concept ValidSchedule = detail::NoBrokenRule<detail::Verdict<config, detail::RuleGroup::schedule>>;

// The first term reports the same rule as check() does. The others let Valid subsume each of them in overloads.
template <Config config>
concept Valid = detail::NoBrokenRule<detail::Verdict<config, detail::RuleGroup::all>> && ValidTile<config> &&
                ValidAlignment<config> && ValidStages<config> && ValidCluster<config> && ValidSchedule<config>;

} // namespace gemm
