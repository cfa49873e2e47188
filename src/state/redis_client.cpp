#include "state/redis_client.h"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <openssl/sha.h>

#include <algorithm>
#include <utility>

#include "http/text.h"
#include "providers/redactor.h"

namespace penstock::state {
namespace {

std::string sha1(std::string_view text) {
  std::array<unsigned char, SHA_DIGEST_LENGTH> digest{};
  SHA1(reinterpret_cast<const unsigned char*>(text.data()), text.size(), digest.data());
  return fmt::format("{:02x}", fmt::join(digest, ""));
}

config::Address address_of(std::string_view host, std::string_view port) {
  return {std::string(host),
          static_cast<std::uint16_t>(std::clamp(http::parse_number(port).value_or(1), 1.0, 65535.0))};
}

std::vector<std::string_view> sign_in(const std::string& user, const std::string& password) {
  if (user.empty()) return {"AUTH", password};
  return {"AUTH", user, password};
}

}  // namespace

RedisClient::RedisClient(net::Loop& loop, config::Store settings, std::string_view script,
                         std::vector<std::string> keys)
    : loop_(loop),
      settings_(std::move(settings)),
      script_(script),
      script_hash_(sha1(script)),
      keys_(std::move(keys)),
      addresses_(settings_.addresses),
      deadline_(loop, [this] { fail(was_lost_ ? "it closed the connection" : "it took too long to answer"); }) {}

void RedisClient::run(std::string argument, net::Seconds timeout, Callback on_done) {
  argument_ = std::move(argument);
  on_done_ = std::move(on_done);
  if (was_lost_) return deadline_.set_after(0);
  deadline_.set_after(timeout_ = timeout);
  if (connection_) return evaluate(true);
  settings_.master.empty() ? open_master(addresses_[next_address_++ % addresses_.size()]) : ask_sentinel();
}

void RedisClient::open(const config::Address& address) {
  current_ = address;
  auto server = servers_.find(address.text());
  if (server == servers_.end()) {
    auto tls = settings_.is_secure
                   ? std::make_unique<net::TlsClient>(address.host, settings_.trusted, settings_.client_tls.certificate,
                                                      settings_.client_tls.key)
                   : nullptr;
    server = servers_.try_emplace(address.text(), loop_, net::Origin{address.host, address.port, std::move(tls)}).first;
  }
  connection_ =
      std::make_unique<RedisConnection>(server->second.pool, timeout_, [this](const auto& why) { fail(why); });
}

void RedisClient::ask_sentinel() {
  open(addresses_[next_address_++ % addresses_.size()]);
  // A Sentinel with no password refuses one, and answers all the same.
  if (!settings_.sentinel_password.empty()) {
    connection_->send(sign_in("", settings_.sentinel_password), [](const Reply&) {});
  } else if (!settings_.password.empty()) {
    connection_->send(sign_in(settings_.user, settings_.password), [](const Reply&) {});
  }
  connection_->send({"SENTINEL", "get-master-addr-by-name", settings_.master}, [this](const Reply& reply) {
    if (reply.items.size() != 2) return fail(reply.is_error ? reply.text : "the Sentinel knows no master of that name");
    open_master(address_of(reply.items[0].text, reply.items[1].text));
  });
}

// A server that is no longer master refuses the script's first write, which starts the search again.
void RedisClient::open_master(const config::Address& address) {
  open(address);
  const auto insist = [this](const Reply& reply) { reply.is_error ? fail(reply.text) : void(); };
  if (!settings_.password.empty()) connection_->send(sign_in(settings_.user, settings_.password), insist);
  if (settings_.database != "0") {
    // The script must not run in the wrong database, so it waits for this answer.
    return connection_->send({"SELECT", settings_.database},
                             [this](const Reply& reply) { reply.is_error ? fail(reply.text) : evaluate(false); });
  }
  if (settings_.master.empty())
    connection_->send({"CLUSTER", "SLOTS"}, [this](const Reply& slots) { learn_nodes(slots); });
  evaluate(false);
}

void RedisClient::learn_nodes(const Reply& slots) {
  if (slots.items.empty()) return;
  addresses_ = settings_.addresses;
  for (const Reply& range : slots.items) {
    for (const Reply& node : range.items) {
      if (node.items.size() < 2 || node.items[0].text.empty()) continue;
      const config::Address address = address_of(node.items[0].text, node.items[1].text);
      if (std::ranges::count(addresses_, address) == 0) addresses_.push_back(address);
    }
  }
}

void RedisClient::evaluate(bool by_hash) {
  const std::string count = std::to_string(keys_.size());
  std::vector<std::string_view> words{by_hash ? "EVALSHA" : "EVAL", by_hash ? script_hash_ : script_, count};
  words.insert(words.end(), keys_.begin(), keys_.end());
  words.push_back(argument_);
  connection_->send(words, [this, by_hash](const Reply& reply) {
    if (!reply.is_error) {
      deadline_.cancel();
      return std::exchange(on_done_, {})(true, reply.text);
    }
    if (by_hash && reply.text.starts_with("NOSCRIPT")) return evaluate(false);
    if (!reply.text.starts_with("MOVED ")) return fail(reply.text);
    const std::string_view node = std::string_view(reply.text).substr(reply.text.rfind(' ') + 1);
    const std::string_view host = node.substr(0, node.rfind(':'));
    open_master(address_of(host.empty() ? current_.host : host, node.substr(node.rfind(':') + 1)));
  });
}

void RedisClient::fail(const std::string& why) {
  std::string text = fmt::format("{}: {}", current_.text(), why.substr(0, 300));
  for (const std::string& password : {settings_.password, settings_.sentinel_password}) {
    if (password.size() > 1) providers::redact(text, {password});
  }
  connection_.reset();
  deadline_.cancel();
  // An idle connection that is lost may have been a master that is gone, and the next run must not hide that.
  was_lost_ = !on_done_;
  if (on_done_) std::exchange(on_done_, {})(false, text);
}

}  // namespace penstock::state
