#pragma once

#include <deque>

#include "pacing/call.h"

namespace penstock::pacing {

// One gate's state, in a form that outlives the process. Its instants are on the wall clock.
struct Record {
  std::uint64_t id = 0;
  Seconds expires = 0;  // 0: delete it

  // An allowance.
  std::uint64_t rule = 0;
  std::uint64_t family = 0;
  std::string partition;
  std::vector<Spend> spends;
  double reserved = 0;  // may have been spent since

  // A standing, when `rule` is 0.
  Reason reason = Reason::none;
  Seconds until = 0;
  int strikes = 0;

  Seconds per = 0;  // of an allowance
};

// Keeps the state file ahead of what is spent. Each write reserves a little more than has been used;
// a call that outruns the reservation waits for the next write.
class Journal {
 public:
  explicit Journal(KeyPool& pool) : pool_(pool) {}

  // Says whether the call may go now. If not, `saved` hands it back.
  bool cover(Seconds now, Call& call);
  void withdraw(Call& call);
  void note_charges(Seconds now, const Call& call);
  void note(Standing& standing);
  void note_moves(const std::vector<boost::intrusive_ptr<Allowance>>& moved);

  bool has_news() const { return !allowances_.empty() || !standings_.empty() || !deleted_.empty(); }
  // Each `collect` is followed by one `saved` before the next. The last gives back what was reserved.
  std::vector<Record> collect(Seconds now, bool last);
  std::vector<Call*> saved(bool succeeded);

  void restore(Seconds now, std::vector<Record> records, bool crashed);
  // Applies the records that were waiting for their key or limit to appear.
  void adopt(Seconds now);

 private:
  struct Promise {
    boost::intrusive_ptr<Allowance> gate;
    double drawn;
  };

  bool note(Seconds now, Gate& gate);
  void list(Allowance& gate);
  Record record_of(Seconds now, Allowance& gate, double reserved) const;

  KeyPool& pool_;
  std::vector<boost::intrusive_ptr<Allowance>> allowances_;
  std::vector<boost::intrusive_ptr<Standing>> standings_;
  std::vector<std::uint64_t> deleted_;
  std::vector<Promise> promised_;
  std::deque<Call*> held_;
  std::uint64_t collected_ = 0;
  std::vector<Record> orphans_;
};

}  // namespace penstock::pacing
