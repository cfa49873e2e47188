#pragma once

#include "net/loop.h"

namespace penstock::net {

// Owns a descriptor, and tells of each time that it becomes readable. It may be destroyed from within its handler.
class Watch {
 public:
  class Handler {
   public:
    virtual void on_input() = 0;
    virtual void on_room() {}

   protected:
    ~Handler() = default;
  };

  Watch(Loop& loop, int descriptor, Handler& handler);
  Watch(const Watch&) = delete;
  Watch& operator=(const Watch&) = delete;
  ~Watch();

  int descriptor() const { return descriptor_; }
  // Asks for one `on_room`. Only for after a write or connect that would have blocked.
  void await_room();
  // Asks for one `on_input`, once the present event is over.
  void poke();

 private:
  struct State;

  int descriptor_;
  State* state_;
};

}  // namespace penstock::net
