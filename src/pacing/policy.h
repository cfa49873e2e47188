#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "pacing/types.h"

namespace penstock::pacing {

enum class Scope : std::uint8_t { account, key, upstream };
enum class By : std::uint8_t { nothing, model, resource };

// Which calls a limit counts. Empty lists count all.
struct Match {
  std::vector<std::string> methods;
  std::vector<std::string> paths;  // shell patterns

  bool empty() const { return methods.empty() && paths.empty(); }
  bool operator==(const Match&) const = default;
};

// A limit that the user stated.
struct Limit {
  enum class Kind : std::uint8_t { bucket, window, calendar, concurrency };

  Kind kind = Kind::window;
  Unit unit = Unit::requests;
  double amount = 0;
  Seconds per = 0;
  double burst = 0;
  Scope scope = Scope::account;
  By by = By::nothing;
  Match match;
  std::string label;                                // for people: "600 requests per 1m"
  std::function<Seconds(Seconds wall)> period_end;  // calendar only; wall-clock seconds in and out
};

struct KeySpec {
  std::string name;
  std::string fingerprint;  // a hash of the value
  std::string identity;     // what its usage follows: its name if it was given one, else its fingerprint
  std::string account;      // empty: an account of its own
  std::optional<std::vector<Limit>> limits;
  std::shared_ptr<const void> credential;  // opaque here; handed back with each permit
};

struct ControllerSettings {
  enum class Kind : std::uint8_t { aimd, pid, fixed };

  Kind kind = Kind::aimd;
  double min = 1;
  double max = 4096;
  double initial = 4;
  double step = 1;
  double cut = 0.8;
  double target = 0.01;
  double kp = 0.5;
  double ki = 2;
  double kd = 0;
};

// All that one upstream's scheduler is told.
struct Policy {
  std::vector<KeySpec> keys;
  std::vector<Limit> limits;
  ControllerSettings concurrency;
  By learn_by = By::nothing;
  bool expects_readings = false;  // the provider describes its limits in every answer
  bool own_keys = true;           // false: clients bring their credentials, so none may be sidelined
  bool durable = false;           // usage must be on disk before it is spent
  bool shared = false;            // limits are leased from a store that replicas share
  Seconds grace = 10;             // how long that store waits for a silent replica
  bool is_strict = false;         // such a replica then stops
  std::size_t max_queue = 50000;
  double reserve = 0.2;
};

}  // namespace penstock::pacing
