#include "pacing/key_pool.h"

#include <fnmatch.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <utility>

namespace penstock::pacing {
namespace {

constexpr std::uint64_t service_owner = hash_of("upstream");
constexpr std::uint64_t standing_tag = hash_of("standing");
constexpr std::uint64_t window_tag = hash_of("window");
constexpr std::uint64_t learner_tag = hash_of("learner");

std::uint64_t account_of(const KeySpec& key) {
  return key.account.empty() ? mix(hash_of("own"), hash_of(key.identity))
                             : mix(hash_of("account"), hash_of(key.account));
}

std::uint64_t family_of(const Limit& limit, std::uint64_t owner) {
  const bool slots = limit.kind == Limit::Kind::concurrency;
  std::uint64_t id = mix(mix(owner, slots ? 9 : static_cast<int>(limit.unit)), static_cast<int>(limit.by));
  for (const auto& method : limit.match.methods) id = mix(id, hash_of(method));
  for (const auto& path : limit.match.paths) id = mix(id, hash_of(path));
  return id;
}

std::vector<std::shared_ptr<const Limit>> share(const std::vector<Limit>& limits) {
  std::vector<std::shared_ptr<const Limit>> shared;
  shared.reserve(limits.size());
  for (const Limit& limit : limits) shared.push_back(std::make_shared<const Limit>(limit));
  return shared;
}

// A calendar quota says nothing of how fast it may be spent.
bool guards_pace(const std::vector<Rule>& rules) {
  return std::ranges::any_of(
      rules, [](const Rule& rule) { return rule.limit->kind != Limit::Kind::calendar && rule.match_bit == 0; });
}

}  // namespace

KeyPool::KeyPool() : service_window(new ServiceWindow) {
  service_standing = &standing_by_id(mix(service_owner, standing_tag));
}

template <typename T>
T* KeyPool::find(std::uint64_t id) {
  const auto found = gates.find(id);
  return found == gates.end() ? nullptr : static_cast<T*>(found->second.get());
}

std::vector<boost::intrusive_ptr<Allowance>> KeyPool::configure(Seconds now, Policy policy) {
  std::vector<KeySpec> specs = std::exchange(policy.keys, {});
  policy_ = std::move(policy);
  keys.clear();
  groups.clear();
  service_rules.clear();
  rules_.clear();
  new_rules_of_family_.clear();
  ranges_.clear();
  matches_.clear();
  service_window->configure(policy_.concurrency, policy_.learn_by == By::nothing);

  // An account's keys sit side by side, so that one range stands for all of them.
  std::unordered_map<std::uint64_t, std::size_t> first_seen;
  std::vector<std::pair<std::size_t, std::size_t>> order;
  for (std::size_t index = 0; index < specs.size(); ++index) {
    order.emplace_back(first_seen.try_emplace(account_of(specs[index]), index).first->second, index);
  }
  std::ranges::sort(order);
  accounts_ = std::max<double>(1, static_cast<double>(first_seen.size()));

  const Limits usual = share(policy_.limits);
  bind(usual, Scope::upstream, service_owner, service_rules);
  for (const auto& [first, index] : order) {
    const bool new_group = first == index || specs[index].limits || keys.back()->spec.limits;
    add_key(std::move(specs[index]), usual, new_group);
  }

  auto moved = carry_usage(now);
  fixed_gates_ = 4 * keys.size() + rules_.size();
  return moved;
}

void KeyPool::add_key(KeySpec spec, const Limits& usual, bool new_group) {
  const boost::intrusive_ptr<Key> key(new Key);
  key->id = mix(hash_of("key"), hash_of(spec.identity));
  key->account = account_of(spec);
  key->index = size();
  key->standing = &standing_by_id(mix(hash_of(spec.fingerprint), standing_tag), policy_.own_keys);
  const Limits own = spec.limits ? share(*spec.limits) : Limits{};
  bind(usual, Scope::key, key->id, key->rules);
  bind(own, Scope::key, key->id, key->rules);
  if (new_group) {
    Group& group = groups.emplace_back();
    group.account = key->account;
    group.keys.begin = key->index;
    group.standing = &standing_by_id(mix(group.account, standing_tag));
    bind(spec.limits ? own : usual, Scope::account, group.account, group.rules);
    group.told = guards_pace(service_rules) || guards_pace(group.rules) || guards_pace(key->rules);
  }
  groups.back().keys.end = key->index + 1;
  key->group = static_cast<std::uint32_t>(groups.size() - 1);
  key->spec = std::move(spec);
  ranges_[key->id] = {key->index, key->index + 1};
  ranges_.try_emplace(key->account, KeyRange{key->index, 0}).first->second.end = key->index + 1;
  keys.push_back(key);
}

void KeyPool::bind(const Limits& limits, Scope scope, std::uint64_t owner, std::vector<Rule>& out) {
  for (const auto& limit : limits) {
    if (limit->scope != scope) continue;
    Rule rule{limit, 0, family_of(*limit, owner), owner, 0, {}};
    // The amount is left out of the id, so that a limit keeps its gate when it is raised or lowered.
    rule.id = mix(mix(rule.family, static_cast<int>(limit->kind)), std::bit_cast<std::uint64_t>(limit->per));
    auto twin = rules_.find(rule.id);
    for (; twin != rules_.end() && twin->second.limit->label != limit->label; twin = rules_.find(rule.id)) ++rule.id;
    if (twin != rules_.end()) {
      if (std::ranges::count(out, rule.id, &Rule::id) == 0) out.push_back(twin->second);
      continue;
    }

    if (!limit->match.empty()) {
      if (std::ranges::count(matches_, limit->match) == 0) matches_.push_back(limit->match);
      rule.match_bit = 1ULL << (std::ranges::find(matches_, limit->match) - matches_.begin());
    }
    rule.gate = find<Allowance>(rule.id);
    if (!rule.gate) {
      rule.gate = partition_gate(rule, {}, Lookup::make);
      new_rules_of_family_[rule.family].push_back(rule.id);
    }
    rules_.emplace(rule.id, rule);
    out.push_back(std::move(rule));
  }
}

// Gives each gate its new figures. A limit whose period or kind has changed hands its usage to its successor.
std::vector<boost::intrusive_ptr<Allowance>> KeyPool::carry_usage(Seconds now) {
  std::vector<boost::intrusive_ptr<Allowance>> moved;
  for (const auto& [id, gate] : gates) {
    gate->sleepers.clear();
    gate->claimed_until = -never;
    if (Allowance* allowance = gate->as_allowance()) {
      if (const auto rule = rules_.find(allowance->rule); rule != rules_.end()) {
        allowance->retune(now, rule->second.limit);
      } else if (new_rules_of_family_.contains(allowance->family)) {
        moved.emplace_back(allowance);
      }
    } else if (auto* window = dynamic_cast<ServiceWindow*>(gate.get())) {
      window->configure(policy_.concurrency);
    } else if (auto* learner = dynamic_cast<Learner*>(gate.get());
               learner != nullptr && ranges_.contains(gate->owner)) {
      learner->configure(setup_for(groups[keys[ranges_[gate->owner].begin]->group]));
    }
  }
  for (const auto& old : moved) {
    Allowance* heir = allowance_for(old->rule, old->family, old->limit().per, old->partition);
    heir->inherit(now, old->spends(now));
    if (old->in_transit() > 0) heir->charge(now, {now + 1, old->in_transit()}, nullptr);
    gates.erase(old->id);
  }
  return moved;
}

void KeyPool::mark_known(std::uint64_t rule, std::uint64_t family) {
  const auto heirs = new_rules_of_family_.find(family);
  if (heirs != new_rules_of_family_.end() && std::erase(heirs->second, rule) > 0 && heirs->second.empty())
    new_rules_of_family_.erase(heirs);
}

Allowance* KeyPool::allowance_for(std::uint64_t rule, std::uint64_t family, Seconds per, const std::string& partition) {
  if (!rules_.contains(rule)) {
    const auto heirs = new_rules_of_family_.find(family);
    if (heirs == new_rules_of_family_.end()) return nullptr;
    const auto distance = [&](std::uint64_t heir) {
      return std::abs(std::log1p(rules_.at(heir).limit->per) - std::log1p(per));
    };
    rule = *std::ranges::min_element(heirs->second, {}, distance);
  }
  return partition_gate(rules_.at(rule), Subject::name(partition), Lookup::make);
}

Allowance* KeyPool::partition_gate(const Rule& rule, const Subject::Name& name, Lookup lookup) {
  const std::uint64_t id = name.hash == 0 ? rule.id : mix(rule.id, name.hash);
  if (auto* known = find<Allowance>(id); known != nullptr || lookup == Lookup::peek) return known;
  const auto gate = Allowance::make(rule.limit, surroundings);
  gate->id = id;
  gate->owner = rule.owner;
  gate->partition = name.text;
  gate->rule = rule.id;
  gate->family = rule.family;
  if (policy_.shared) gate->lease = new Lease(*gate, lease_terms);
  gates.emplace(id, gate);
  return gate.get();
}

Standing& KeyPool::standing_by_id(std::uint64_t id, bool on_trial) {
  GateRef& gate = gates[id];
  if (!gate) {
    gate = new Standing(surroundings, on_trial);
    gate->id = id;
  }
  return static_cast<Standing&>(*gate);
}

Standing& KeyPool::adopt_standing(std::uint64_t id, Seconds until) {
  if (auto* known = find<Standing>(id); known != nullptr && known->use_count() > 1) return *known;
  Standing& standing = standing_by_id(id);
  service_partitions_cool_until_ = std::max(service_partitions_cool_until_, until);
  for (const auto& [learner_id, gate] : gates) {
    if (mix(learner_id, standing_tag) == id) static_cast<Learner&>(*gate).standing = &standing;
  }
  return standing;
}

void KeyPool::adopt_lesson(Seconds now, Lesson lesson) {
  auto* learner = find<Learner>(lesson.learner);
  if (lesson.lasts <= 0) return;
  if (learner == nullptr && heard_.size() < most_partition_gates) heard_[lesson.learner] = lesson;
  if (learner != nullptr) learner->adopt(lesson, now > learner->last_used + 1);
}

Learner::Setup KeyPool::setup_for(const Group& group) const {
  return {policy_.concurrency, accounts_, policy_.expects_readings, group.told};
}

const Subject::Name& KeyPool::learned_partition(const Subject& subject) const {
  static const Subject::Name none;
  return policy_.learn_by == By::nothing ? none : subject.by(policy_.learn_by);
}

Learner* KeyPool::learner_for(Group& group, const Subject& subject, Lookup lookup) {
  const Subject::Name& name = learned_partition(subject);
  if (name.hash == 0 && group.learner) return group.learner.get();
  const std::uint64_t id = mix(mix(group.account, learner_tag), name.hash);
  auto* learner = find<Learner>(id);
  if (learner == nullptr) {
    auto* standing = find<Standing>(mix(id, standing_tag));
    if (lookup == Lookup::peek && standing == nullptr) return nullptr;
    learner = new Learner(surroundings, setup_for(group));
    learner->id = id;
    learner->owner = group.account;
    learner->partition = name.text;
    learner->standing = standing;
    gates.emplace(id, learner);
    if (const auto lesson = heard_.extract(id)) learner->adopt(lesson.mapped(), true);
  }
  if (name.hash == 0) group.learner = learner;
  return learner;
}

Standing& KeyPool::standing_for(Key& key, Blame blame, const Subject& subject) {
  const KeyRange account = range_of(key.account);
  if (blame == Blame::key || account.end == 0) return *key.standing;
  Group& group = groups[keys[account.begin]->group];
  if (blame == Blame::account) return *group.standing;
  Learner& learner = *learner_for(group, subject, Lookup::make);
  if (!learner.standing) learner.standing = &standing_by_id(mix(learner.id, standing_tag));
  return *learner.standing;
}

Standing& KeyPool::service_standing_for(const Subject& subject, Seconds until) {
  const std::uint64_t partition = learned_partition(subject).hash;
  if (partition == 0) return *service_standing;
  service_partitions_cool_until_ = std::max(service_partitions_cool_until_, until);
  return standing_by_id(mix(service_standing->id, partition));
}

void KeyPool::rule_stops(std::vector<Rule>& rules, KeyRange keys, const Subject& subject, Lookup lookup,
                         std::vector<Stop>& out) {
  for (const Rule& rule : rules) {
    if ((rule.match_bit & subject.matches) != rule.match_bit) continue;
    if (rule.limit->by == By::nothing) {
      out.push_back({rule.gate.get(), keys, rule.match_bit == 0});
      if (rule.gate->lease && lookup == Lookup::make)
        out.push_back({rule.gate->lease.get(), keys, rule.match_bit == 0});
      continue;
    }
    // Calls that name no model or resource share a partition, which leaves the rule's own gate blank.
    static const Subject::Name unnamed{"(none)", hash_of("(none)")};
    const Subject::Name& name = subject.by(rule.limit->by);
    Allowance* gate = partition_gate(rule, name.hash == 0 ? unnamed : name, lookup);
    out.push_back({gate != nullptr ? gate : rule.gate.get(), keys, false});
    if (lookup == Lookup::make && gate->lease) out.push_back({gate->lease.get(), keys, false});
  }
}

void KeyPool::service_stops(Seconds now, const Subject& subject, Lookup lookup, std::vector<Stop>& out) {
  if (!service_standing->plain(now)) out.push_back({service_standing.get(), service(), true});
  if (now < service_partitions_cool_until_) {
    auto* standing = find<Standing>(mix(service_standing->id, learned_partition(subject).hash));
    if (standing != nullptr) out.push_back({standing, service(), false});
  }
  rule_stops(service_rules, service(), subject, lookup, out);
  out.push_back({service_window.get(), service(), true});
  if (policy_.learn_by == By::nothing || lookup == Lookup::peek) return;
  // One model that is failing must not slow the others.
  GateRef& window = gates[mix(window_tag, learned_partition(subject).hash)];
  if (!window) {
    auto* made = new ServiceWindow;
    window = made;
    made->configure(policy_.concurrency);
  }
  out.push_back({window.get(), service(), false});
}

void KeyPool::group_stops(Seconds now, Group& group, const Subject& subject, Lookup lookup, std::vector<Stop>& out) {
  if (!group.standing->plain(now)) out.push_back({group.standing.get(), group.keys, true});
  rule_stops(group.rules, group.keys, subject, lookup, out);
  if (Learner* learner = learner_for(group, subject, lookup)) {
    const bool common = policy_.learn_by == By::nothing;
    if (learner->standing && !learner->standing->plain(now))
      out.push_back({learner->standing.get(), group.keys, common});
    out.push_back({learner, group.keys, common});
  }
}

void KeyPool::key_stops(Seconds now, Key& key, const Subject& subject, Lookup lookup, std::vector<Stop>& out) {
  const KeyRange alone{key.index, key.index + 1};
  if (!key.standing->plain(now)) out.push_back({key.standing.get(), alone, true});
  rule_stops(key.rules, alone, subject, lookup, out);
}

std::uint64_t KeyPool::matches(std::string_view method, std::string_view path) {
  std::uint64_t bits = 0;
  if (!matches_.empty()) scratch_ = path;
  const auto fits = [&](const std::string& pattern) { return fnmatch(pattern.c_str(), scratch_.c_str(), 0) == 0; };
  for (std::size_t index = 0; index < matches_.size(); ++index) {
    const Match& match = matches_[index];
    if ((match.methods.empty() || std::ranges::count(match.methods, method) > 0) &&
        (match.paths.empty() || std::ranges::any_of(match.paths, fits))) {
      bits |= 1ULL << index;
    }
  }
  return bits;
}

KeyRange KeyPool::range_of(std::uint64_t key_or_account) const {
  const auto found = ranges_.find(key_or_account);
  return found == ranges_.end() ? KeyRange{} : found->second;
}

bool KeyPool::make_room(Seconds now) {
  const std::size_t most = fixed_gates_ + most_partition_gates;
  if (gates.size() < std::min(tidy_at_, most)) return true;
  if (now < full_until_) return false;

  // What was learned can be learned again, so the half that has been unused longest may go. What was counted may not.
  std::vector<Seconds> uses;
  for (const auto& [id, gate] : gates) {
    if (const auto* learner = dynamic_cast<Learner*>(gate.get())) uses.push_back(learner->last_used);
  }
  Seconds cutoff = -never;
  if (uses.size() > keys.size() + most_partition_gates / 8) {
    const auto middle = uses.begin() + static_cast<std::ptrdiff_t>(uses.size() / 2);
    std::ranges::nth_element(uses, middle);
    cutoff = *middle;
  }
  std::erase_if(gates, [&](const auto& entry) {
    Gate& gate = *entry.second;
    const auto* learner = dynamic_cast<Learner*>(&gate);
    return gate.use_count() == 1 && (learner != nullptr ? learner->last_used <= cutoff : gate.idle(now));
  });
  tidy_at_ = gates.size() + std::max<std::size_t>(gates.size() / 4, 1024);
  // Unless a good share was freed, looking again at once would cost every call a pass over them all.
  kept_partitions_.clear();
  if (gates.size() + most_partition_gates / 16 > most) {
    full_until_ = now + 1;
    for (const auto& [id, gate] : gates) kept_partitions_.insert(Subject::hash_or_none(gate->partition));
  }
  return gates.size() < most;
}

bool KeyPool::knows(std::string_view model, std::string_view resource) const {
  return kept_partitions_.contains(Subject::hash_or_none(model)) &&
         kept_partitions_.contains(Subject::hash_or_none(resource));
}

}  // namespace penstock::pacing
