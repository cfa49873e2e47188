#pragma once

#include <vector>

#include "pacing/allowance.h"

namespace penstock::pacing {

// What a replica tells the shared store about one limit. Its instants count from the moment of sending.
struct LeaseRequest {
  struct Use {
    Spend spend;               // a negative amount is a refund
    std::uint64_t serial = 0;  // of the first statement that held it, so that the store counts it once
    bool of_share = false;     // the store has set that aside, so it hears of these only when we rejoin
  };

  std::uint64_t id = 0;
  Limit::Kind kind = Limit::Kind::window;
  double size = 0;
  Seconds memory = 0;
  Seconds period_end = 0;  // of a quota; this one is on the wall clock, and names the period
  std::vector<Use> uses;
  double held = 0;  // kept of earlier grants; the rest goes back
  double need = 0;  // a smaller grant is of no use
  double want = 0;
  double share = 0;  // of `size`, for when the store is away
  double pace = 0;
  double least_used = 0;  // as the provider counts
  bool restores = false;
  std::uint64_t confirmed = 0;  // the last statement that the store answered about it
  std::vector<Spend> known;     // all replicas' spends, in case the store has lost them
};

struct LeaseGrant {
  double amount = 0;
  double share = 0;
  std::vector<Spend> spends;  // of all replicas
  double others_held = 0;
  double others_waiting = 0;
  double others_pace = 0;
};

class Lease;

// What all of an upstream's leases have in common.
struct LeaseTerms {
  // A rate's lease lapses this long after the store last heard from us. From then the store sets our share aside.
  static constexpr Seconds life = 0.6;

  Seconds valid_until = -never;
  bool apart = false;  // living on shares, until the store is back and the others have had time to rejoin
  Seconds shares_until = never;
  double replicas = 1;
  bool has_waiters = false;
  Seconds due = never;  // some lease wants the store by then
  std::vector<boost::intrusive_ptr<Allowance>> active;
  std::vector<Lease*> maybe_idle;  // of those
};

// This replica's permission to spend part of a limit that replicas share.
//
// The limit's own gate stays on the call's way, filled with every replica's spends, and says when there will be room.
// This one says whether the room is ours. The store counts a lease as being in transit until it hears what became of
// it.
class Lease final : public Gate {
 public:
  Lease(Allowance& whole, LeaseTerms& terms) : whole_(whole), terms_(terms) {}

  Wait wait(Seconds now, const Ask& ask) override;
  void take(Seconds now, const Ask& ask, Hold& hold) override;
  void written(Seconds now, Hold& hold) override;
  void answered(Seconds now, Hold& hold, const Feedback& feedback) override;
  void finished(Seconds now, Hold& hold, bool sent, const std::optional<Usage>& usage) override;
  bool idle(Seconds /*now*/) override { return !listed; }

  void enlist(Seconds now);
  // `retiring`: gives back everything. `waiting`: about how many calls are in line for it.
  LeaseRequest request(Seconds now, std::uint64_t serial, double waiting, bool retiring);
  // `jitter` is drawn from [0, 1).
  void granted(Seconds now, const LeaseRequest& asked, const LeaseGrant& grant, double jitter);
  // The store has not answered. By `others_stop` no replica is still spending a lease of a rate.
  void fall_back(Seconds now, Seconds others_stop);
  void rejoin() { share_gate_.reset(); }

  bool has_news() const { return restores_ || need_ > 0 || !uses_.empty() || left_ + out_ + on_record_ > 0; }
  Seconds idle_goes_back_at() const;
  bool is_settled() const { return !has_news() && share_ == 0; }
  Seconds used_at() const { return used_at_; }

  bool listed = false;
  bool may_be_idle = false;
  Seconds reported_at = -never;

 private:
  bool is_slots() const { return whole_.limit().kind == Limit::Kind::concurrency; }
  bool is_window() const { return whole_.limit().kind == Limit::Kind::window; }
  // Slots and quotas stay ours while the store is away.
  bool lasts() const { return is_slots() || whole_.limit().kind == Limit::Kind::calendar; }
  Wait wait_for_share(Seconds now, const Ask& ask);
  void record(Seconds now, Spend spend);
  void ask_by(Seconds when) {
    if (!terms_.apart) terms_.due = std::min(terms_.due, std::max(when, ask_after_));
  }
  double largest_batch() const;
  double stock() const;
  void measure_pace(Seconds now);
  void give_back_surplus(Seconds now);
  void pay_dues();
  Seconds gap_between_asks(Seconds now);

  Allowance& whole_;
  LeaseTerms& terms_;
  double left_ = 0;
  double out_ = 0;        // with permits
  double on_record_ = 0;  // what the store thinks that we hold
  double need_ = 0;
  std::vector<LeaseRequest::Use> uses_;
  Seconds use_opened_ = -never;
  double least_used_ = 0;
  bool restores_ = true;
  std::uint64_t confirmed_ = 0;
  std::uint64_t asked_in_ = 0;

  double taken_ = 0;  // since the paces were measured
  Seconds measured_at_ = -never;
  double pace_ = 0;
  double lasting_pace_ = 0;
  Seconds used_at_ = -never;
  Seconds taken_at_ = -never;
  Seconds contested_until_ = -never;
  bool is_contested_ = false;
  Seconds granted_at_ = -never;
  Seconds trimmed_at_ = -never;
  Seconds idle_since_ = -never;
  Seconds ask_after_ = -never;
  double least_left_ = 0;  // since it was trimmed
  double dues_ = 0;        // slots to hand to other replicas as they come free

  LeaseGrant last_;
  double share_ = 0;
  boost::intrusive_ptr<Allowance> share_gate_;
};

}  // namespace penstock::pacing
