#pragma once

#include <memory>
#include <vector>

#include "pacing/gate.h"
#include "pacing/policy.h"

namespace penstock::pacing {

// An amount that counts as used at an instant.
struct Spend {
  Seconds at = 0;
  double amount = 0;
};

// The gate behind a stated limit.
//
// A provider counts a call when it arrives, which is somewhat after it is written. So a permit is "in transit",
// weighing on every instant, until it is written; from then it counts as arriving one margin later.
class Allowance : public Gate {
 public:
  static boost::intrusive_ptr<Allowance> make(std::shared_ptr<const Limit> limit, const Surroundings& surroundings);

  Wait wait(Seconds now, const Ask& ask) final;
  double capacity(Seconds now, Seconds by, const Ask& ask) final;
  void take(Seconds now, const Ask& ask, Hold& hold) override;
  void written(Seconds now, Hold& hold) override;
  void finished(Seconds now, Hold& hold, bool sent, const std::optional<Usage>& usage) override;
  bool idle(Seconds now) final { return available(now) + epsilon >= size(); }
  Allowance* as_allowance() final { return this; }
  void describe(Seconds now, std::vector<Gauge>& out) final;

  const Limit& limit() const { return *limit_; }
  // Takes new figures and keeps what has been used.
  virtual void retune(Seconds now, std::shared_ptr<const Limit> limit);

  // What has been written, oldest first, in a form that `charge` takes back.
  std::vector<Spend> spends(Seconds now);
  virtual void charge(Seconds now, Spend spend, Hold* hold) = 0;
  // Adds the spends of an earlier run or an earlier limit. A quota's total must not bury a bucket.
  void inherit(Seconds now, const std::vector<Spend>& spends);
  // Takes these in place of all that has been written.
  void assume(Seconds now, const std::vector<Spend>& spends);
  virtual Seconds margin() const = 0;
  double size() const { return limit_->kind == Limit::Kind::bucket ? limit_->burst : limit_->amount; }
  double in_transit() const { return in_transit_; }
  double available(Seconds now) { return size() - used(now) - in_transit_; }
  // When all that is used now has been forgotten.
  Seconds clear_at(Seconds now) { return free_at(now, 0); }
  // The likely wait when permits that are still out fill it.
  Seconds turnaround(Seconds now, const Ask& ask);
  // Of a calendar quota: when its period ends on the wall clock, and the part of its count that is surely this
  // period's.
  virtual Seconds period_end(Seconds /*now*/) { return 0; }
  virtual double surely_used(Seconds /*now*/) { return 0; }
  // How long a spend can go on counting.
  virtual Seconds memory(Seconds /*now*/) { return limit_->per; }

  std::uint64_t rule = 0;    // the limit that it enforces
  std::uint64_t family = 0;  // the same for limits that differ only in amount or period
  double drawn = 0;          // ever; refunds do not lower it
  double drawn_on_disk = 0;  // how far `drawn` may go before the state file must hear of it
  bool unsaved = false;
  double last_refund = 0;  // what the last call to finish got back
  GateRef lease;           // if replicas share it

 protected:
  explicit Allowance(std::shared_ptr<const Limit> limit) : limit_(std::move(limit)) {}

  virtual double used(Seconds now) = 0;
  // Keeps only `first`.
  virtual void restart(Seconds now, Spend first) = 0;
  // When `used` will have fallen to `level`.
  virtual Seconds free_at(Seconds now, double level) = 0;
  // An upper bound on what comes back from now until `by`.
  virtual double refill(Seconds now, Seconds by) = 0;
  virtual void refund(Seconds now, const Hold& hold, double amount) = 0;
  virtual void list(Seconds now, std::vector<Spend>& out) = 0;

  // On a busy machine, calls were seen to be counted up to 34 ms after they were written.
  static constexpr Seconds usual_margin = 0.05;

 private:
  std::shared_ptr<const Limit> limit_;
  double in_transit_ = 0;
  double unsettled_ = 0;  // estimates that may yet be refunded
};

}  // namespace penstock::pacing
