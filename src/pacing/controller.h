#pragma once

#include <memory>

#include "pacing/policy.h"

namespace penstock::pacing {

// Decides how many calls may be in flight. Its owner reports one push-back for each burst of them.
class Controller {
 public:
  static std::unique_ptr<Controller> make(const ControllerSettings& settings, double window);

  Controller(const Controller&) = delete;
  Controller& operator=(const Controller&) = delete;
  virtual ~Controller() = default;

  double window() const;
  // Moves the window on evidence that the controller does not see.
  virtual void move_to(double window);

  // `in_use`: the window was full, so a wider one would have been used.
  virtual void on_success(bool in_use) = 0;
  // `held`: how many calls the provider was working on when it pushed back.
  virtual void on_pushback(double held) = 0;
  // The last move was upward, so a push-back now is no surprise.
  virtual bool probing() const = 0;

 protected:
  Controller(const ControllerSettings& settings, double window);

  ControllerSettings settings_;
  double window_;
};

}  // namespace penstock::pacing
