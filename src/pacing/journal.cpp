#include "pacing/journal.h"

#include <algorithm>
#include <utility>

namespace penstock::pacing {
namespace {

// A limit that forgets sooner than this is not worth a write: after a crash it is simply waited out.
constexpr Seconds short_memory = 2;
constexpr Seconds unclaimed_life = 40 * 86400;

bool is_brief(Seconds now, Allowance& gate) {
  return gate.limit().kind != Limit::Kind::calendar && gate.memory(now) <= short_memory;
}

// What a crash may forfeit.
double batch_of(const Allowance& gate) {
  return gate.limit().kind == Limit::Kind::calendar ? std::floor(gate.size() / 100) : std::ceil(gate.size() / 20);
}

}  // namespace

void Journal::list(Allowance& gate) {
  if (!std::exchange(gate.unsaved, true)) allowances_.emplace_back(&gate);
}

// Says whether the file covers all that has been drawn from the gate.
bool Journal::note(Seconds now, Gate& gate) {
  Allowance* allowance = gate.as_allowance();
  if (allowance == nullptr || is_brief(now, *allowance)) return true;
  if (allowance->drawn + batch_of(*allowance) / 2 > allowance->drawn_on_disk) list(*allowance);
  return allowance->drawn <= allowance->drawn_on_disk;
}

bool Journal::cover(Seconds now, Call& call) {
  bool covered = true;
  for (const Hold& hold : call.holds) covered = note(now, *hold.gate) && covered;
  if (covered) return true;
  call.awaited_save = collected_ + 1;
  held_.push_back(&call);
  return false;
}

void Journal::withdraw(Call& call) { std::erase(held_, &call); }

void Journal::note_charges(Seconds now, const Call& call) {
  for (const Hold& hold : call.holds) note(now, *hold.gate);
}

void Journal::note(Standing& standing) {
  const bool is_kept = pool_.policy().durable || pool_.policy().shared;
  if (is_kept && (standings_.empty() || standings_.back() != &standing)) standings_.emplace_back(&standing);
}

void Journal::note_moves(const std::vector<boost::intrusive_ptr<Allowance>>& moved) {
  if (!pool_.policy().durable) return;
  for (const auto& old : moved) {
    deleted_.push_back(old->id);
    list(*pool_.allowance_for(old->rule, old->family, old->limit().per, old->partition));
  }
}

Record Journal::record_of(Seconds now, Allowance& gate, double reserved) const {
  const Seconds offset = pool_.surroundings.wall_offset;
  Record record;
  record.id = gate.id;
  record.rule = gate.rule;
  record.family = gate.family;
  record.per = gate.limit().per;
  record.partition = gate.partition;
  record.spends = gate.spends(now);
  for (Spend& spend : record.spends) spend.at += offset;
  record.reserved = reserved += gate.in_transit();
  // A quota's record outlives its period, in case the clock that ended the period was wrong.
  const bool lasting = reserved > 0 || gate.limit().kind == Limit::Kind::calendar;
  if (reserved > 0 || !record.spends.empty())
    record.expires = now + offset + gate.memory(now) + (lasting ? unclaimed_life : 1);
  return record;
}

std::vector<Record> Journal::collect(Seconds now, bool last) {
  if (last) {
    for (const auto& [id, gate] : pool_.gates) {
      Allowance* allowance = gate->as_allowance();
      if (allowance != nullptr && (!allowance->idle(now) || allowance->drawn_on_disk > 0)) list(*allowance);
    }
  }
  std::vector<Record> records;
  for (const std::uint64_t id : std::exchange(deleted_, {})) records.emplace_back().id = id;
  for (const auto& gate : std::exchange(allowances_, {})) {
    gate->unsaved = false;
    // Only a gate that is being drawn on needs a reservation.
    const double reserved = last || gate->drawn == 0 ? 0 : batch_of(*gate);
    records.push_back(record_of(now, *gate, reserved));
    promised_.push_back({gate, gate->drawn + reserved});
  }
  for (const auto& standing : std::exchange(standings_, {})) {
    Record& record = records.emplace_back();
    record.id = standing->id;
    record.reason = standing->reason(now);
    record.strikes = standing->strikes();
    record.until = std::max(now, standing->until()) + pool_.surroundings.wall_offset;
    if (record.reason != Reason::none) record.expires = record.until + (standing->disabled ? 100 * unclaimed_life : 0);
  }
  ++collected_;
  return records;
}

std::vector<Call*> Journal::saved(bool succeeded) {
  for (const Promise& promise : std::exchange(promised_, {})) {
    if (succeeded) promise.gate->drawn_on_disk = promise.drawn;
  }
  std::vector<Call*> released;
  for (; !held_.empty() && held_.front()->awaited_save <= collected_; held_.pop_front())
    released.push_back(held_.front());
  return released;
}

void Journal::restore(Seconds now, std::vector<Record> records, bool crashed) {
  orphans_ = std::move(records);
  for (const Record& record : orphans_) pool_.mark_known(record.rule, record.family);
  adopt(now);
  if (!crashed) return;
  for (const auto& [id, gate] : pool_.gates) {
    Allowance* allowance = gate->as_allowance();
    if (allowance != nullptr && is_brief(now, *allowance)) {
      pool_.service_standing->cool(now + allowance->memory(now), Reason::stated_rate);
    }
  }
}

void Journal::adopt(Seconds now) {
  const Seconds offset = pool_.surroundings.wall_offset;
  std::erase_if(orphans_, [&](const Record& record) {
    if (record.rule == 0) {
      Standing& standing = pool_.adopt_standing(record.id, record.until - offset);
      standing.disabled = record.reason == Reason::disabled;
      if (!standing.disabled) standing.restore(record.until - offset, record.reason, record.strikes);
      return true;
    }
    Allowance* gate = pool_.allowance_for(record.rule, record.family, record.per, record.partition);
    if (gate == nullptr) return false;
    // A spend dated in the future means that the clock has stepped back since.
    std::vector<Spend> spends = record.spends;
    for (Spend& spend : spends) spend.at = std::min(spend.at - offset, now);
    gate->inherit(now, spends);
    const double forfeit = std::min(record.reserved, gate->available(now));
    if (forfeit > 0) gate->charge(now, {now, forfeit}, nullptr);
    if (gate->id != record.id) deleted_.push_back(record.id);
    if (gate->id != record.id || record.reserved > 0) list(*gate);
    return true;
  });
}

}  // namespace penstock::pacing
