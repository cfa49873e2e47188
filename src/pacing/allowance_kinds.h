#pragma once

#include "pacing/allowance.h"
#include "pacing/ring.h"

namespace penstock::pacing {

// Refills continuously and holds `burst`.
class Bucket final : public Allowance {
 public:
  explicit Bucket(std::shared_ptr<const Limit> limit);
  void retune(Seconds now, std::shared_ptr<const Limit> limit) override;
  void charge(Seconds now, Spend spend, Hold* hold) override;
  Seconds memory(Seconds /*now*/) override { return size() / rate_; }

 private:
  // How near the bucket came to being full, just before a charge.
  struct Trough {
    std::uint64_t charge;
    double debt;
  };

  double used(Seconds now) override;
  void restart(Seconds now, Spend first) override;
  Seconds free_at(Seconds now, double level) override;
  double refill(Seconds now, Seconds by) override { return rate_ * (by - now); }
  void refund(Seconds now, const Hold& hold, double amount) override;
  void list(Seconds now, std::vector<Spend>& out) override;
  Seconds margin() const override { return margin_; }
  void derive();

  double rate_ = 0;
  Seconds margin_ = 0;
  double debt_ = 0;  // at `debt_at_`; kept as an amount, since instants lose precision at high rates
  Seconds debt_at_ = 0;
  Ring<Trough> troughs_;  // rising: the least debt since each charge
  std::uint64_t charges_ = 0;
  double refunded_ = 0;
};

// Never more than `amount` in any span of `per`.
class SlidingWindow final : public Allowance {
 public:
  explicit SlidingWindow(std::shared_ptr<const Limit> limit) : Allowance(std::move(limit)) {}
  void charge(Seconds now, Spend spend, Hold* hold) override;

 private:
  double used(Seconds now) override;
  void restart(Seconds now, Spend first) override;
  Seconds free_at(Seconds now, double level) override;
  double refill(Seconds now, Seconds by) override;
  void refund(Seconds now, const Hold& hold, double amount) override;
  void list(Seconds now, std::vector<Spend>& out) override;
  Seconds margin() const override;

  Ring<Spend> spends_;
  Seconds newest_opened_ = -never;
  double used_ = 0;
};

// Resets whole when a calendar day or month ends.
class CalendarQuota final : public Allowance {
 public:
  CalendarQuota(std::shared_ptr<const Limit> limit, const Surroundings& surroundings)
      : Allowance(std::move(limit)), surroundings_(surroundings) {}
  void retune(Seconds now, std::shared_ptr<const Limit> limit) override;
  void take(Seconds now, const Ask& ask, Hold& hold) override;
  void answered(Seconds now, Hold& hold, const Feedback& feedback) override;
  void finished(Seconds now, Hold& hold, bool sent, const std::optional<Usage>& usage) override;
  void charge(Seconds now, Spend spend, Hold* hold) override;
  Seconds memory(Seconds now) override { return period_end(now) - surroundings_.wall_offset - now; }
  Seconds period_end(Seconds now) override;
  double surely_used(Seconds now) override { return used(now) - doubted_; }

 private:
  struct Period {
    Seconds end = -never;  // wall clock
    double used = 0;
  };

  double used(Seconds now) override;
  void restart(Seconds now, Spend first) override;
  Seconds free_at(Seconds now, double level) override;
  double refill(Seconds now, Seconds by) override;
  void refund(Seconds now, const Hold& hold, double amount) override;
  void list(Seconds now, std::vector<Spend>& out) override;
  Seconds margin() const override { return usual_margin; }

  const Surroundings& surroundings_;
  Period current_;
  Period previous_;     // kept in case the clock steps back into it
  double spilled_ = 0;  // written so late that it may arrive in the next period
  double doubted_ = 0;  // reported by a provider whose period may not have turned yet
  std::uint64_t takes_ = 0;
  std::uint64_t open_ = 0;
};

// At most `amount` calls at once.
class Slots final : public Allowance {
 public:
  explicit Slots(std::shared_ptr<const Limit> limit) : Allowance(std::move(limit)) {}
  void take(Seconds /*now*/, const Ask& /*ask*/, Hold& /*hold*/) override { ++held_; }
  void written(Seconds /*now*/, Hold& /*hold*/) override {}
  void finished(Seconds /*now*/, Hold& /*hold*/, bool /*sent*/, const std::optional<Usage>& /*usage*/) override {
    --held_;
  }
  void charge(Seconds /*now*/, Spend /*spend*/, Hold* /*hold*/) override {}

 private:
  double used(Seconds /*now*/) override { return held_; }
  void restart(Seconds /*now*/, Spend /*first*/) override {}
  Seconds free_at(Seconds /*now*/, double /*level*/) override { return never; }
  double refill(Seconds /*now*/, Seconds /*by*/) override { return unlimited; }
  void refund(Seconds /*now*/, const Hold& /*hold*/, double /*amount*/) override {}
  void list(Seconds /*now*/, std::vector<Spend>& /*out*/) override {}
  Seconds margin() const override { return 0; }

  double held_ = 0;
};

}  // namespace penstock::pacing
