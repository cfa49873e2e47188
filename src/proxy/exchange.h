#pragma once

#include "providers/judge.h"
#include "providers/request_reader.h"
#include "proxy/attempt.h"
#include "proxy/relay.h"

namespace penstock::proxy {

class Connection;
class Worker;

// One call, from the first byte of its request to the last of its answer. Its worker reuses it for later calls.
//
// Every path out goes through `conclude`, which returns the permit and hands this object back. Nothing may touch it
// or its connection after that.
class Exchange {
 public:
  explicit Exchange(Worker& worker);
  Exchange(const Exchange&) = delete;
  Exchange& operator=(const Exchange&) = delete;
  ~Exchange();

  // From the client's side (exchange_request.cpp).
  void start(Connection& connection);
  // Takes what belongs to this call from the front of `input`.
  void on_input(std::string_view& input);
  bool wants_input() const;
  void on_client_drained();
  void on_client_gone();
  void on_time();
  // The process is stopping.
  void abandon();

  // From the upstream's side (exchange_response.cpp).
  void on_sending();
  void on_sent(Seconds round_trip);
  void on_interim(const http::Head& head);
  bool on_head(const http::Head& head, bool bodiless);
  bool on_piece(std::string_view piece);
  // All that has arrived so far has been taken.
  void on_pause();
  void on_end();
  void on_failure(Attempt::Failure failure);
  void on_tunnel_drained();
  bool client_congested() const;

 private:
  enum class Phase : std::uint8_t {
    head,       // reading the request's head
    body,       // reading its body, not yet in line
    inquiring,  // whether another replica has made what it names
    queued,
    pausing,   // backing off before a retry
    sending,   // the provider has not answered
    holding,   // its answer is being read before it is judged
    relaying,  // the client has response bytes
  };

  bool take_head(std::string_view& input);
  bool answer_options();
  void prepare_body();
  void take_body(std::string_view& input);
  bool ready_to_queue() const;
  void describe();
  void find_owner();

  // Waiting and retrying (exchange_retry.cpp).
  void queue();
  void on_decided();
  void refuse();
  void note_wait();
  void release_permit(const std::optional<pacing::Usage>& usage = {});
  std::optional<Seconds> pause_before_retry(const providers::Judgement& judgement);
  std::optional<Seconds> pause_after_failure(bool is_safe, bool at_once);
  void keep_to_account();
  void retry_after(Seconds pause);

  // Returns whether the answer goes to the client; if not, a retry is under way.
  bool judge(bool is_whole);
  bool begin_relaying();
  void remember_ids();
  void settle();
  Stamp stamp();
  void answer(const Problem& problem);
  void cut(std::string_view ended_by);
  void conclude(int status, std::string_view ended_by);
  void flush();
  void trim();

  const config::Upstream& settings() const { return *request_.route->settings; }
  Upstream& upstream() const { return *request_.route->upstream; }
  const Target& target() const { return *static_cast<const Target*>(ticket_->key->spec.credential.get()); }

  Worker& worker_;
  net::Loop& loop_;
  Connection* connection_ = nullptr;
  std::shared_ptr<const Routes> routes_;
  Request request_;
  http::Parser parser_;
  Spool spool_;
  std::unique_ptr<providers::RequestReader> reader_;
  std::unique_ptr<http::FormFilter> form_filter_;
  std::shared_ptr<Ticket> ticket_;
  Attempt attempt_;
  Relay relay_;

  // All that starts afresh with each call.
  struct Progress {
    Phase phase = Phase::head;
    bool body_complete = false;
    bool reads_body = false;  // until it is in line
    bool has_ticket = false;
    bool has_permit = false;
    bool is_sent = false;
    bool closing = false;
    bool trimmed = false;
    bool last_is_final = false;  // if no retry can be made, the client should have `last_answer`
    int attempts = 0;
    int refusals = 0;
    int failures = 0;
    int status = 0;
    int last_status = 0;
    std::size_t last_head_size = 0;
    Seconds began = 0;
    Seconds waited = 0;
    Seconds since = 0;
  } call_;
  std::string last_answer_;
  std::string last_words_;
  std::string key_name_;
};

}  // namespace penstock::proxy
