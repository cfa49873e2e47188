#pragma once

#include <random>

#include "pacing/journal.h"
#include "pacing/lease.h"

namespace penstock::pacing {

// One message from a replica to the shared store. In it and its reply, instants count from the moment of sending.
struct Statement {
  std::uint64_t serial = 0;
  bool enrolled = false;  // the store should know us; if it does not, it has lost or dropped our leases
  bool apart = false;
  bool leaving = false;
  std::vector<LeaseRequest> leases;
  std::vector<Record> standings;
  std::vector<Lesson> lessons;
};

struct StoreReply {
  double replicas = 1;
  std::vector<LeaseGrant> grants;  // one for each lease asked about
  std::vector<Record> standings;
  std::vector<Lesson> lessons;
};

// Decides what to tell the shared store and when, and whether its word can be relied on.
//
// After any failure a replica lives on its shares until the store has answered steadily for a while. In that time
// every replica restores what it knows, so a store that has lost writes grants nothing on the strength of them.
class Ledger {
 public:
  static constexpr Seconds heartbeat = 0.25;
  static constexpr Seconds timeout = 1;

  Ledger(KeyPool& pool, Journal& journal) : pool_(pool), journal_(journal) {}

  // `never` while a statement is out.
  Seconds next_sync(bool has_waiters);
  void sync_by(Seconds when) { terms().due = std::min(terms().due, when); }
  // Each statement is followed by one `accept` or one `fail`.
  Statement collect(Seconds now, std::size_t waiting, bool leaving);
  // These return the gates that have changed.
  std::vector<Gate*> accept(Seconds now, const StoreReply& reply);
  std::vector<Gate*> fail(Seconds now);
  // The store is a new one, and must be told all that we know.
  void retell(Seconds now);
  bool is_apart() const { return pool_.lease_terms.apart; }

  void seed(std::uint32_t value) { random_.seed(value); }

 private:
  LeaseTerms& terms() { return pool_.lease_terms; }
  void choose_leases(Seconds now, std::size_t waiting);
  std::vector<Gate*> all_leases();

  KeyPool& pool_;
  Journal& journal_;
  Statement sent_;
  std::vector<boost::intrusive_ptr<Allowance>> asked_;
  std::vector<Record> untold_;
  bool awaiting_ = false;
  bool enrolled_ = false;
  int slow_answers_ = 0;
  double replicas_before_ = 0;
  Seconds sent_at_ = -never;
  Seconds retry_at_ = -never;
  Seconds rejoin_at_ = never;
  std::minstd_rand random_;
};

}  // namespace penstock::pacing
