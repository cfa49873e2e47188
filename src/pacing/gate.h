#pragma once

#include <boost/smart_ptr/intrusive_ptr.hpp>
#include <boost/smart_ptr/intrusive_ref_counter.hpp>
#include <cmath>
#include <memory>
#include <string>
#include <vector>

#include "pacing/resting.h"
#include "pacing/types.h"

namespace penstock::pacing {

// Everything in this folder runs under one lock, so counts need not be atomic.
template <typename T>
using Counted = boost::intrusive_ref_counter<T, boost::thread_unsafe_counter>;

// A call, as a gate sees it.
struct Ask {
  Cost cost;
  double reserve = 0;       // the share of an allowance that it must leave to others
  bool impatient = false;   // it would rather risk a refusal than wait out mere caution
  double tokens_ahead = 0;  // for forecasts: the likely cost of each call in front of it

  // What an allowance of this size must hold for the call to go.
  double need(double amount, double size) const {
    return reserve == 0 ? amount : std::max(amount, std::min(size, amount + std::floor(size * reserve + epsilon)));
  }

  // How many calls `supply` serves, the last being this one.
  double calls_within(double supply, double need, Unit unit) const {
    if (supply + epsilon < need) return 0;
    const double each = unit == Unit::requests ? 1 : unit == Unit::output_tokens ? 0 : tokens_ahead;
    return each > 0 ? 1 + std::floor((supply - need) / each + epsilon) : unlimited;
  }
};

// A gate's answer: open, closed until an instant, or closed until it changes (`never`).
struct Wait {
  Seconds until = -never;
  Reason reason = Reason::none;
  bool by_size = false;  // a smaller call might pass

  bool blocks(Seconds now) const { return until > now + epsilon; }
  void extend(const Wait& other) {
    if (other.until > until) *this = other;
  }
};

// One line of a status page.
struct Gauge {
  std::string label;
  std::string partition;
  bool stated = false;
  double size = 0;
  std::optional<double> remaining;
  std::optional<Seconds> full_in;
};

// What the scheduler knows about the world, for gates that need it.
struct Surroundings {
  Seconds wall_offset = 0;  // wall clock minus monotonic clock
  Seconds round_trip = 0;
  double replicas = 1;
  double calls = 0;          // permitted so far, on any key
  double earlier_calls = 0;  // those of them that no call sent now can overtake

  // Calls sent this close together may arrive in either order.
  static constexpr Seconds overtaking = 0.015;

  void count_call(Seconds now) {
    if (now - marked_at_ >= overtaking) {
      earlier_calls = now - last_call_at_ >= overtaking ? calls : marked_calls_;
      marked_calls_ = calls;
      marked_at_ = now;
    }
    last_call_at_ = now;
    ++calls;
  }

 private:
  double marked_calls_ = 0;
  Seconds marked_at_ = -never;
  Seconds last_call_at_ = -never;
};

class Allowance;
class Gate;
class Standing;
using GateRef = boost::intrusive_ptr<Gate>;

// A permit's stake in one gate. Each gate uses the fields as it likes.
struct Hold {
  GateRef gate;
  double amount = 0;
  std::uint64_t serial = 0;
  std::uint64_t mark = 0;
  Seconds stamp = 0;
};

// Something that a call must pass. For each permit the order is: take, written, answered, finished.
// A call that is never sent skips to finished; one that is sent always reports written and answered.
class Gate : public Counted<Gate> {
 public:
  struct Sleeper {
    std::weak_ptr<Resting> resting;
    KeyRange keys;
  };

  Gate() = default;
  Gate(const Gate&) = delete;
  Gate& operator=(const Gate&) = delete;
  virtual ~Gate() = default;

  virtual Wait wait(Seconds now, const Ask& ask) = 0;
  // An upper bound on the calls that can pass from now until `by`.
  virtual double capacity(Seconds /*now*/, Seconds /*by*/, const Ask& /*ask*/) { return unlimited; }

  virtual void take(Seconds now, const Ask& ask, Hold& hold) = 0;
  virtual void written(Seconds /*now*/, Hold& /*hold*/) {}
  virtual void answered(Seconds /*now*/, Hold& /*hold*/, const Feedback& /*feedback*/) {}
  virtual void finished(Seconds now, Hold& hold, bool sent, const std::optional<Usage>& usage) = 0;

  // Forgetting the gate now would break no promise.
  virtual bool idle(Seconds now) = 0;
  // Adds what other replicas should hear of.
  virtual void teach(std::vector<Lesson>& /*out*/) {}
  virtual Allowance* as_allowance() { return nullptr; }
  virtual Standing* as_standing() { return nullptr; }
  virtual void describe(Seconds /*now*/, std::vector<Gauge>& /*out*/) {}

  std::uint64_t id = 0;
  std::uint64_t owner = 0;  // the key, account or upstream that it belongs to
  std::string partition;
  std::vector<Sleeper> sleepers;  // those to wake when it changes
  // The lane of a large call that is saving up here: until then, only a higher priority may pass it.
  std::uint64_t claimant = 0;
  Priority claim_priority = Priority::normal;
  Seconds claimed_until = -never;
};

}  // namespace penstock::pacing
