#include "state/redis_connection.h"

#include <hiredis/hiredis.h>

#include <utility>

namespace penstock::state {
namespace {

constexpr std::size_t most_reply_bytes = 64 << 20;

RedisConnection::Reply copy_of(const redisReply& from) {
  RedisConnection::Reply reply{from.type == REDIS_REPLY_ERROR};
  if (from.type == REDIS_REPLY_INTEGER) reply.text = std::to_string(from.integer);
  if (from.str != nullptr) reply.text.assign(from.str, from.len);
  for (std::size_t index = 0; index < from.elements; ++index) reply.items.push_back(copy_of(*from.element[index]));
  return reply;
}

}  // namespace

RedisConnection::RedisConnection(net::Pool& pool, net::Seconds timeout, OnLoss on_loss)
    : on_loss_(std::move(on_loss)),
      reader_(redisReaderCreate(), redisReaderFree),
      dial_(pool, timeout, [this](net::Dial::Outcome outcome) {
        if (!outcome.stream) return lose(outcome.why);
        stream_ = std::move(outcome.stream);
        stream_->set_handler(*this);
        stream_->write(std::exchange(unsent_, {}));
      }) {}

RedisConnection::~RedisConnection() = default;

void RedisConnection::send(const std::vector<std::string_view>& words, OnReply on_reply) {
  std::vector<const char*> starts;
  std::vector<std::size_t> sizes;
  for (const std::string_view word : words) {
    starts.push_back(word.data());
    sizes.push_back(word.size());
  }
  char* command = nullptr;
  const auto size = redisFormatCommandArgv(&command, static_cast<int>(words.size()), starts.data(), sizes.data());
  unsent_.append(command, static_cast<std::size_t>(size));
  redisFreeCommand(command);
  awaited_.push_back(std::move(on_reply));
  if (stream_) stream_->write(std::exchange(unsent_, {}));
}

// One reply an event, since its callback may be the end of this object.
void RedisConnection::on_readable(net::Stream& stream) {
  const std::string_view input = stream.read();
  unparsed_bytes_ += input.size();
  void* parsed = nullptr;
  const bool is_sound = redisReaderFeed(reader_.get(), input.data(), input.size()) == REDIS_OK &&
                        redisReaderGetReply(reader_.get(), &parsed) == REDIS_OK && unparsed_bytes_ < most_reply_bytes;
  const std::unique_ptr<void, void (*)(void*)> owner(parsed, freeReplyObject);
  if (!is_sound || (parsed != nullptr && awaited_.empty())) return lose("what answers there is not Redis");
  if (parsed == nullptr && stream.end() != net::Stream::End::none) return lose("it closed the connection");
  if (stream.may_have_input() || stream.end() != net::Stream::End::none || (parsed != nullptr && awaited_.size() > 1)) {
    stream.poke();
  }
  if (parsed == nullptr) return;
  unparsed_bytes_ = 0;
  const OnReply on_reply = std::move(awaited_.front());
  awaited_.pop_front();
  on_reply(copy_of(*static_cast<redisReply*>(parsed)));
}

}  // namespace penstock::state
