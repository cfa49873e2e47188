#pragma once

#include <list>
#include <map>

#include "pacing/key_pool.h"

namespace penstock::pacing {

struct Lane;

// One try at getting a request to the provider. Its owner keeps it in place, and the views in it valid,
// from `Scheduler::submit` until it is refused or finished. It may then be submitted again.
struct Call {
  enum class State : std::uint8_t { idle, waiting, saving, granted, refused };

  struct Request {
    std::string_view method;
    std::string_view path;
    std::string_view model;
    std::string_view resource;
    Cost cost;
    Priority priority = Priority::normal;
    std::uint64_t client = 0;
    double weight = 1;
    std::uint64_t pin = 0;    // the id of the key or account that must serve it
    std::uint64_t avoid = 0;  // the id of a key that must not
    bool again = false;       // it has waited its turn before
    Seconds patience = 0;
  };

  Request request;

  // The outcome.
  State state = State::idle;
  boost::intrusive_ptr<Key> key;
  Reason refusal = Reason::none;
  Seconds retry_after = 0;  // `never` if waiting cannot help

  // The scheduler's own.
  Lane* lane = nullptr;
  std::list<Call*>::iterator place;
  std::multimap<Seconds, Call*>::iterator deadline;
  std::vector<Hold> holds;
  bool was_written = false;
  bool was_answered = false;
  std::uint64_t awaited_save = 0;
};

}  // namespace penstock::pacing
