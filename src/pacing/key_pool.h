#pragma once

#include <string_view>
#include <unordered_map>
#include <unordered_set>
#include <vector>

#include "pacing/allowance.h"
#include "pacing/learner.h"
#include "pacing/lease.h"
#include "pacing/policy.h"
#include "pacing/service_window.h"
#include "pacing/standing.h"

namespace penstock::pacing {

// A stated limit, bound to whoever it counts for.
struct Rule {
  std::shared_ptr<const Limit> limit;
  std::uint64_t id = 0;
  std::uint64_t family = 0;
  std::uint64_t owner = 0;
  std::uint64_t match_bit = 0;           // 0: counts every call
  boost::intrusive_ptr<Allowance> gate;  // for a limit `by` something: a blank that stands for unused partitions
};

// Never changes once made, so a permit's holder may read it without the lock.
struct Key : Counted<Key> {
  KeySpec spec;
  std::uint64_t id = 0;
  std::uint64_t account = 0;
  std::uint32_t index = 0;
  std::uint32_t group = 0;
  std::vector<Rule> rules;
  boost::intrusive_ptr<Standing> standing;
};

// Neighbouring keys with one account and one list of limits.
struct Group {
  std::uint64_t account = 0;
  KeyRange keys;
  std::vector<Rule> rules;
  bool told = false;
  boost::intrusive_ptr<Standing> standing;
  boost::intrusive_ptr<Learner> learner;  // for calls with no partition
};

// The things about a call that decide which gates it meets.
struct Subject {
  struct Name {
    std::string text;
    std::uint64_t hash = 0;  // 0: none
  };

  static std::uint64_t hash_or_none(std::string_view name) { return name.empty() ? 0 : hash_of(name); }
  static Name name(std::string_view text) { return {std::string(text), hash_or_none(text)}; }
  static Subject of(std::string_view model, std::string_view resource) { return {name(model), name(resource), 0}; }

  Name model;
  Name resource;
  std::uint64_t matches = 0;

  const Name& by(By by) const { return by == By::model ? model : resource; }
};

// A gate on a call's way.
struct Stop {
  Gate* gate = nullptr;
  KeyRange keys;        // those that it blocks, when it blocks
  bool common = false;  // every call meets it
};

// The keys of an upstream and every gate that counts for them. Gates are found by ids that follow the account,
// the limit and the partition, so they outlive a change of policy.
class KeyPool {
 public:
  enum class Lookup : std::uint8_t { peek, make };

  KeyPool();
  // Returns the gates whose usage has moved to another.
  std::vector<boost::intrusive_ptr<Allowance>> configure(Seconds now, Policy policy);

  void service_stops(Seconds now, const Subject& subject, Lookup lookup, std::vector<Stop>& out);
  void group_stops(Seconds now, Group& group, const Subject& subject, Lookup lookup, std::vector<Stop>& out);
  void key_stops(Seconds now, Key& key, const Subject& subject, Lookup lookup, std::vector<Stop>& out);
  std::uint64_t matches(std::string_view method, std::string_view path);

  Standing& standing_for(Key& key, Blame blame, const Subject& subject);
  Standing& service_standing_for(const Subject& subject, Seconds until);
  Standing& standing_by_id(std::uint64_t id, bool on_trial = false);
  // The gate of the rule with this id or, failing that, of the new rule of its family with the nearest period.
  Allowance* allowance_for(std::uint64_t rule, std::uint64_t family, Seconds per, const std::string& partition);
  // A rule with a past of its own inherits none.
  void mark_known(std::uint64_t rule, std::uint64_t family);

  // From the state file or another replica. It does not say whose standing it is, so all who might own it look.
  Standing& adopt_standing(std::uint64_t id, Seconds until);
  void adopt_lesson(Seconds now, Lesson lesson);
  // Forgets what can be forgotten, and says whether there is room for more gates.
  bool make_room(Seconds now);
  // These were in use when room ran out, so they are still served.
  bool knows(std::string_view model, std::string_view resource) const;

  const Policy& policy() const { return policy_; }
  std::uint32_t size() const { return static_cast<std::uint32_t>(keys.size()); }
  // Stands for the upstream as a whole in a Resting.
  KeyRange service() const { return {size(), size() + 1}; }
  KeyRange range_of(std::uint64_t key_or_account) const;
  const std::unordered_map<std::uint64_t, Rule>& rules() const { return rules_; }
  bool enforces(std::uint64_t rule) const { return rules_.contains(rule); }

  Surroundings surroundings;
  LeaseTerms lease_terms;
  std::vector<Lesson> lessons;  // for other replicas
  std::vector<boost::intrusive_ptr<Key>> keys;
  std::vector<Group> groups;
  std::vector<Rule> service_rules;
  boost::intrusive_ptr<Standing> service_standing;
  boost::intrusive_ptr<ServiceWindow> service_window;
  std::unordered_map<std::uint64_t, GateRef> gates;

  static constexpr std::size_t most_matches = 64;
  static constexpr std::size_t most_partition_gates = 50000;

 private:
  using Limits = std::vector<std::shared_ptr<const Limit>>;

  void add_key(KeySpec spec, const Limits& usual, bool new_group);
  void bind(const Limits& limits, Scope scope, std::uint64_t owner, std::vector<Rule>& out);
  std::vector<boost::intrusive_ptr<Allowance>> carry_usage(Seconds now);
  void rule_stops(std::vector<Rule>& rules, KeyRange keys, const Subject& subject, Lookup lookup,
                  std::vector<Stop>& out);
  Allowance* partition_gate(const Rule& rule, const Subject::Name& name, Lookup lookup);
  Learner* learner_for(Group& group, const Subject& subject, Lookup lookup);
  const Subject::Name& learned_partition(const Subject& subject) const;
  Learner::Setup setup_for(const Group& group) const;
  template <typename T>
  T* find(std::uint64_t id);

  Policy policy_;
  std::vector<Match> matches_;
  std::string scratch_;
  std::unordered_map<std::uint64_t, Rule> rules_;
  std::unordered_map<std::uint64_t, std::vector<std::uint64_t>> new_rules_of_family_;
  std::unordered_map<std::uint64_t, KeyRange> ranges_;
  std::unordered_map<std::uint64_t, Lesson> heard_;  // for learners that do not exist yet
  double accounts_ = 1;
  Seconds service_partitions_cool_until_ = -never;
  std::size_t fixed_gates_ = 0;
  std::size_t tidy_at_ = 0;
  std::unordered_set<std::uint64_t> kept_partitions_;
  Seconds full_until_ = -never;
};

}  // namespace penstock::pacing
