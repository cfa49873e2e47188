#pragma once

#include "pacing/allowance.h"
#include "pacing/gate.h"
#include "pacing/ring.h"

namespace penstock::pacing {

struct Send {
  enum class State : std::uint8_t { unwritten, unanswered, accepted, voided };

  Seconds at = 0;
  Cost cost;
  State state = State::unwritten;
  double pool_calls = 0;  // sent on any key, so long before this one that they arrived first
};
using SendLog = Ring<Send>;

// Follows one allowance that a provider reports in its headers.
//
// A reading is old news when it arrives. So the meter anchors on the latest call sent that has an answer,
// and replays the calls sent since.
class Meter {
 public:
  // `rivals`: how many accounts might turn out to share this allowance.
  // `replicas`: how many processes might.
  Meter(const Reading& first, double rivals, double replicas);

  void observe(Seconds now, const Reading& reading, const SendLog& log, std::uint64_t serial, bool refused);
  // The answer to a call that the log has forgotten can still show how long the window is.
  void observe_late(const Reading& reading);
  void replay(const SendLog& log);
  void take(Seconds now, const Cost& cost);
  void written_late(Seconds taken, Seconds now, const Cost& cost);
  void charge_output(Seconds now, double tokens);

  Wait wait(Seconds now, const Ask& ask, double pool_calls);
  double capacity(Seconds now, Seconds by, const Ask& ask);
  Gauge describe(Seconds now);

  std::uint64_t name() const { return name_; }
  std::uint64_t anchor() const { return anchor_.serial; }
  // The reading accounts for the refusal of a call of this cost.
  static bool explains(const Reading& reading, const Cost& cost);

  static constexpr Seconds overtaking = Surroundings::overtaking;

 private:
  static constexpr std::size_t history_entries = 512;
  static constexpr Seconds margin = 0.03;

  enum class Refill : std::uint8_t {
    unknown,     // the worst of both: nothing until the reset, and then only what a bucket would have
    continuous,  // a bucket
    sliding,     // a window; each call is taken to come back a period after it was sent
    whole,       // a window that was seen to come back all at once
  };

  // Whether waiting for a reset that is given in whole seconds wastes time.
  enum class Rounding : std::uint8_t { absent, untested, costly, harmless };

  struct Level {
    double left = 0;
    Seconds at = 0;
    Seconds reopens = never;
    double spilled = 0;      // sent so late that it may count after the reset
    double unexplained = 0;  // used, but not by any call that is known here
    Seconds unexplained_until = never;
    std::uint64_t expired = 0;  // how far into `history_` it has been credited
    bool sent_since = false;
  };

  struct Sighting {
    std::uint64_t serial = 0;
    Seconds at = -never;
    double remaining = 0;
    Seconds resets = never;
    double pool_calls = 0;
  };

  void classify(const Sighting& seen, const Reading& reading);
  void classify_window(const Sighting& seen, const Reading& reading, bool refused);
  void test_rounding(const Sighting& seen, bool refused);
  bool may_reopen_early() const;
  // How long a call counts in a sliding window.
  Seconds span() const;
  Seconds counted_from(const Sighting& seen) const;
  Seconds counted_to(const Sighting& seen) const;
  Seconds entry_span() const { return 2 * period_ / history_entries; }
  bool is_alone(const Sighting& seen) const;
  void weigh_rivals(const Sighting& seen, const SendLog& log);
  void fit_rate(const Sighting& seen, const Reading& reading);
  void count_miss(Seconds now, const Sighting& seen, bool surprised);
  void bound_rate(const Sighting& seen);
  void remember(Seconds at, double amount);
  void forget(Seconds at, double amount);
  double sent_between(Seconds from, Seconds to) const;
  Level level_at(const Sighting& seen) const;
  void advance(Level& level, Seconds to) const;
  void spend(Level& level, Seconds at, double amount) const;
  Seconds reaches(const Level& level, double need) const;
  double amount_of(const Cost& cost) const { return std::min(cost.in(unit_), limit_); }
  bool is_window() const { return refill_ == Refill::sliding || refill_ == Refill::whole; }
  bool is_shared() const { return is_window() && anchor_.at < shared_until_; }
  // The pool's own calls on a shared window are counted one by one.
  // Every replica rushes a window as it opens, before any answer can warn it.
  double unseen_draw() const {
    return std::max(is_shared() ? std::max(1.0, draw_ / rivals_ / 1.25) : draw_,
                    is_window() && replicas_ > 1 ? replicas_ : 0);
  }
  bool too_large(const Cost& cost) const;

  std::uint64_t name_;
  Unit unit_;
  Refill refill_ = Refill::unknown;
  double limit_ = 0;
  bool limit_stated_ = false;
  Seconds period_ = 0;
  Seconds grain_ = 0;
  double rate_ = 0;
  bool counts_from_answer_ = false;
  Rounding rounding_ = Rounding::absent;
  int failed_tests_ = 0;
  Seconds retest_at_ = never;

  Sighting anchor_;
  Sighting reference_;  // an earlier sighting, to see whether the reset moves
  Sighting bounded_at_;
  double shown_rate_ = 0;
  Level level_;
  Ring<Spend> history_;
  Seconds newest_opened_ = -never;

  // What the provider deducts for each unit that is sent: above 1 when others draw on the allowance too.
  double draw_ = 1;
  double rivals_;
  double replicas_;
  Seconds shared_until_ = -never;
  double last_pool_calls_ = 0;
  double pool_calls_at_reset_ = 0;
  Seconds reset_counted_ = -never;
  int misses_ = 0;
  Seconds missed_at_ = -never;
  Seconds shy_until_ = -never;
  bool has_held_back_ = false;
  Sighting weighed_;
  double deducted_ = 0;
  double sent_ = 0;
  double cushion_ = 0;  // calls held back since refusals showed the level to be uncertain
};

}  // namespace penstock::pacing
