#include "admin/small_server.h"

#include "http/parser.h"
#include "http/writer.h"
#include "net/stream.h"
#include "proxy/problem.h"

namespace penstock::admin {
namespace {

constexpr std::size_t most_visits = 512;
constexpr net::Seconds longest_visit = 30;

}  // namespace

// One request and its answer.
class SmallServer::Visit final : net::Stream::Handler {
 public:
  Visit(SmallServer& server, int descriptor)
      : server_(server),
        stream_(server.loop_, descriptor, *this),
        timer_(server.loop_, [this] { reply_ ? send() : leave(); }) {
    parser_.start(http::Parser::Kind::request, head_);
    timer_.set_after(longest_visit);
  }

  std::list<Visit>::iterator place;

 private:
  void on_readable(net::Stream& /*stream*/) override {
    std::string_view input = stream_.read();
    if (!answered_ && !input.empty()) take(input);
    stream_.unread(answered_ ? std::string_view() : input);
    if (stream_.end() != net::Stream::End::none && !reply_ && !stream_.congested()) return leave();
    if (stream_.may_have_input()) stream_.poke();
  }

  void take(std::string_view& input) {
    if (!parser_.read_head(input) && !parser_.fault()) return;
    answered_ = true;
    reply_ = parser_.fault() ? Reply{parser_.fault().status, std::string(parser_.fault().why) + '\n'}
                             : server_.handler_(head_, net::is_local_peer(stream_.descriptor()));
    if (reply_->delay > 0) return timer_.set_after(reply_->delay);
    send();
  }

  void send() {
    http::Buffer out;
    http::write_status_line(out, reply_->status, http::reason_phrase(reply_->status));
    http::write_field(out, "Content-Type", reply_->type);
    http::write_field(out, "Content-Length", reply_->body.size());
    proxy::write_date(out);
    out.add(reply_->fields, "Cache-Control: no-store\r\nX-Content-Type-Options: nosniff\r\nConnection: close\r\n\r\n");
    stream_.write(out.view(), head_.method() == "HEAD" ? std::string_view() : reply_->body);
    reply_.reset();
    timer_.set_after(longest_visit);
    if (!stream_.congested()) on_drained(stream_);
  }

  void on_drained(net::Stream& /*stream*/) override {
    stream_.end_writing();
    stream_.poke();
  }

  void leave() { server_.visits_.erase(place); }

  SmallServer& server_;
  net::Stream stream_;
  net::Timer timer_;
  http::Head head_;
  http::Parser parser_;
  std::optional<Reply> reply_;
  bool answered_ = false;
};

SmallServer::SmallServer(net::Loop& loop, const config::Address& address, Handler handler)
    : loop_(loop), handler_(std::move(handler)), bound_(address), listener_(loop, bound_, [this](int descriptor) {
        // The oldest gives way, so that idle connections cannot keep a health check out.
        if (visits_.size() == most_visits) visits_.pop_back();
        Visit& visit = visits_.emplace_front(*this, descriptor);
        visit.place = visits_.begin();
      }) {}

SmallServer::~SmallServer() = default;

}  // namespace penstock::admin
