#include "cli/fetch.h"

#include <fmt/format.h>

namespace penstock::cli {

class Fetcher::Visit final : net::Stream::Handler {
 public:
  Visit(Fetcher& fetcher, std::string request, Callback on_answer)
      : fetcher_(fetcher),
        on_answer_(std::move(on_answer)),
        timer_(fetcher.pool_.loop,
               [this] {
                 finish({0, "it took too long to answer"});
               }),
        dial_(fetcher.pool_, fetcher.timeout_, [this, request = std::move(request)](net::Dial::Outcome outcome) {
          if (!outcome.stream) return finish({0, outcome.why});
          stream_ = std::move(outcome.stream);
          stream_->set_handler(*this);
          stream_->write(request);
          timer_.set_after(fetcher_.timeout_);
        }) {
    parser_.start(http::Parser::Kind::response, head_);
  }

 private:
  void on_readable(net::Stream& stream) override {
    for (std::string_view input = stream.read(); !input.empty(); input = stream.read()) {
      has_head_ = has_head_ || parser_.read_head(input);
      for (std::string_view piece; has_head_ && !(piece = parser_.read_body(input)).empty();) body_ += piece;
      if (parser_.fault()) return finish({0, "what answers there is not Penstock"});
      if (has_head_ && parser_.done()) return finish({head_.status, std::move(body_)});
      stream.unread(input);
    }
    if (stream.end() != net::Stream::End::none) finish({0, "it closed the connection"});
  }

  void finish(Answer answer) {
    const Callback on_answer = std::move(on_answer_);
    fetcher_.visits_.erase(this);
    on_answer(std::move(answer));
  }

  Fetcher& fetcher_;
  Callback on_answer_;
  net::Timer timer_;
  net::Dial dial_;
  std::unique_ptr<net::Stream> stream_;
  http::Head head_;
  http::Parser parser_;
  bool has_head_ = false;
  std::string body_;
};

Fetcher::Fetcher(net::Loop& loop, const config::Address& address, net::Seconds timeout)
    : origin_{address.socket_path.empty() ? address.host : address.socket_path, address.port},
      pool_(loop, origin_),
      timeout_(timeout) {}

Fetcher::~Fetcher() = default;

void Fetcher::fetch(std::string_view method, std::string_view path, std::string_view token, Callback on_answer) {
  std::string request =
      fmt::format("{} {} HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer {}\r\nConnection: close\r\n\r\n", method,
                  path, token);
  auto visit = std::make_unique<Visit>(*this, std::move(request), std::move(on_answer));
  Visit* const key = visit.get();
  visits_.emplace(key, std::move(visit));
}

}  // namespace penstock::cli
