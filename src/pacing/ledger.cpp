#include "pacing/ledger.h"

#include <algorithm>
#include <utility>

namespace penstock::pacing {
namespace {

// The store runs one statement at a time, so each is kept short.
constexpr std::size_t most_leases_at_once = 128;
// In a pool this small, every limit has a share ready even if it has not been used.
constexpr std::size_t small_pool = 64;
constexpr Seconds idle_life = 60;
// Longer than any replica takes to find that the store is back.
constexpr Seconds rejoining_time = 2;

Lease& lease_of(const boost::intrusive_ptr<Allowance>& gate) { return static_cast<Lease&>(*gate->lease); }

}  // namespace

Seconds Ledger::next_sync(bool has_waiters) {
  terms().has_waiters = has_waiters;
  if (awaiting_) return never;
  Seconds due = terms().due;
  std::erase_if(terms().maybe_idle, [&](Lease* lease) {
    due = std::min(due, lease->idle_goes_back_at());
    return !(lease->may_be_idle = lease->idle_goes_back_at() != never);
  });
  const bool has_news = journal_.has_news() || !pool_.lessons.empty();
  return std::max(retry_at_, std::min(due, sent_at_ + (has_news ? 0.01 : heartbeat)));
}

Statement Ledger::collect(Seconds now, std::size_t waiting, bool leaving) {
  terms().due = never;
  for (Lease* lease : std::exchange(terms().maybe_idle, {})) lease->may_be_idle = false;
  // An emptied store has set nothing aside for a replica that it has yet to hear from again.
  const bool all_are_back = terms().replicas >= replicas_before_ || now >= rejoin_at_ + pool_.policy().grace;
  if (terms().apart && now >= rejoin_at_ && all_are_back) {
    terms().apart = false;
    for (const auto& gate : terms().active) lease_of(gate).rejoin();
  }
  sent_ = {sent_.serial + 1, enrolled_, terms().apart, leaving};
  choose_leases(now, waiting);
  for (Record& record : journal_.collect(now, false)) {
    std::erase_if(untold_, [&](const Record& older) { return older.id == record.id; });
    untold_.push_back(std::move(record));
  }
  sent_.standings = untold_;
  for (Record& record : sent_.standings) record.until -= now + pool_.surroundings.wall_offset;
  sent_.lessons = std::exchange(pool_.lessons, {});
  awaiting_ = true;
  sent_at_ = now;
  return sent_;
}

void Ledger::choose_leases(Seconds now, std::size_t waiting) {
  auto& active = terms().active;
  if (pool_.rules().size() <= small_pool) {
    for (const auto& [id, rule] : pool_.rules()) {
      if (rule.limit->by == By::nothing) lease_of(rule.gate).enlist(now);
    }
  }
  const auto is_retiring = [&](const auto& gate) {
    return sent_.leaving || !pool_.enforces(gate->rule) || now > lease_of(gate).used_at() + idle_life;
  };
  std::erase_if(active, [&](const auto& gate) {
    return !(lease_of(gate).listed = !is_retiring(gate) || !lease_of(gate).is_settled());
  });
  const Seconds refresh_gap = std::max(1.0, static_cast<double>(active.size()) / 16);
  asked_.clear();
  std::ranges::copy_if(active, std::back_inserter(asked_), [&](const auto& gate) {
    return lease_of(gate).has_news() || is_retiring(gate) || now >= lease_of(gate).reported_at + refresh_gap;
  });
  if (asked_.size() > most_leases_at_once && !sent_.leaving) {
    std::ranges::stable_sort(asked_, {}, [](const auto& gate) { return lease_of(gate).reported_at; });
    asked_.resize(most_leases_at_once);
    sync_by(now + heartbeat / 16);
  }
  const double each = std::ceil(static_cast<double>(waiting) / static_cast<double>(pool_.groups.size()));
  for (const auto& gate : asked_) {
    const bool serves_all = pool_.range_of(gate->owner).end == 0;
    sent_.leases.push_back(
        lease_of(gate).request(now, sent_.serial, serves_all ? static_cast<double>(waiting) : each, is_retiring(gate)));
  }
}

std::vector<Gate*> Ledger::accept(Seconds now, const StoreReply& reply) {
  const bool was_lapsed = now >= terms().valid_until;
  awaiting_ = false;
  enrolled_ = true;
  untold_.clear();
  terms().replicas = pool_.surroundings.replicas = reply.replicas;
  if (pool_.policy().is_strict) terms().shares_until = sent_at_ + pool_.policy().grace;
  std::vector<Gate*> changed;
  for (std::size_t index = 0; index < asked_.size(); ++index) {
    const double jitter = std::uniform_real_distribution<double>()(random_);
    lease_of(asked_[index]).granted(now, sent_.leases[index], reply.grants[index], jitter);
    changed.insert(changed.end(), {asked_[index].get(), asked_[index]->lease.get()});
  }
  // A store so slow that leases lapse between its answers is as good as away.
  slow_answers_ = now - sent_at_ > LeaseTerms::life / 2 ? slow_answers_ + 1 : 0;
  if (slow_answers_ >= (terms().apart ? 1 : 3)) return fail(now);
  if (terms().apart) {
    rejoin_at_ = std::min(rejoin_at_, now + rejoining_time);
    return changed;
  }
  terms().valid_until = sent_at_ + LeaseTerms::life;
  replicas_before_ = reply.replicas;

  if (was_lapsed) std::ranges::copy(all_leases(), std::back_inserter(changed));
  return changed;
}

std::vector<Gate*> Ledger::fail(Seconds now) {
  awaiting_ = enrolled_ = false;
  retry_at_ = std::max(now, sent_at_ + heartbeat);
  rejoin_at_ = never;
  terms().valid_until = -never;
  terms().apart = true;
  for (const auto& gate : terms().active) lease_of(gate).fall_back(now, sent_at_ + 2 * LeaseTerms::life);
  return all_leases();
}

std::vector<Gate*> Ledger::all_leases() {
  std::vector<Gate*> all;
  for (const auto& gate : terms().active) all.push_back(gate->lease.get());
  return all;
}

void Ledger::retell(Seconds now) {
  for (const auto& [id, gate] : pool_.gates) {
    Allowance* allowance = gate->as_allowance();
    if (allowance != nullptr && !allowance->idle(now) && !lease_of(allowance).listed) {
      lease_of(allowance).enlist(now);
      lease_of(allowance).fall_back(now, now);
    }
    if (gate->as_standing() != nullptr && !gate->idle(now)) journal_.note(*gate->as_standing());
  }
}

}  // namespace penstock::pacing
