#include "state/store_link.h"

#include <fmt/format.h>

#include <optional>
#include <random>

namespace penstock::state {
namespace {

constexpr std::size_t most_pins_at_once = 500;

std::string new_name() {
  std::random_device source;
  return fmt::format("{:08x}{:08x}", source(), source());
}

}  // namespace

StoreLink::StoreLink(net::Loop& loop, const config::Store& settings, const std::string& upstream, Source& source)
    : source_(source),
      format_(upstream, new_name(), settings.grace, settings.is_strict),
      client_(loop, settings, StoreFormat::script(), format_.keys()),
      timer_(loop, [this] { sync(); }) {}

void StoreLink::leave(std::function<void()> on_left) {
  on_left_ = std::move(on_left);
  sync();
}

void StoreLink::sync() {
  if (busy_ || has_left_) return;
  busy_ = true;
  has_left_ = on_left_ != nullptr;
  const pacing::Statement statement = source_.statement(has_left_, pins_);
  if (pins_.size() > 2 * Pins::kept) pins_.erase(pins_.begin(), pins_.end() - Pins::kept);
  // The newest first: they are the ones that another replica may be about to need.
  const std::size_t told = std::min(pins_.size(), most_pins_at_once);
  client_.run(format_.write(statement, std::span(pins_).last(told)), pacing::Ledger::timeout,
              [this, told](bool succeeded, const std::string& text) {
                busy_ = false;
                if (has_left_) return on_left_();
                std::optional<StoreNews> news;
                try {
                  if (succeeded) news = format_.read(text);
                } catch (const std::exception&) {
                  // Reported below.
                }
                if (news) {
                  pins_.resize(pins_.size() - told);
                  news->has_more = news->has_more || !pins_.empty();
                  source_.heard(*news);
                } else {
                  source_.missed(succeeded ? "its answer cannot be understood" : text);
                }
                if (on_left_) sync();
              });
}

}  // namespace penstock::state
