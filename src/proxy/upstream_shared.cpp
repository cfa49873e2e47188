// An upstream's side of its link to the shared store.
#include <utility>

#include "proxy/turn.h"

namespace penstock::proxy {
namespace {

using Level = telemetry::Log::Level;

// The replica that made a thing tells the store at once, but its client may be quicker still.
constexpr Seconds head_start = 0.01;
constexpr std::size_t most_asked_about = 65536;

}  // namespace

pacing::Statement Upstream::statement(bool leaving, std::vector<state::Pin>& pins) {
  const Turn turn(*this);
  sync_at_ = pacing::never;
  stated_at_ = turn.now;
  pins.insert(pins.end(), pins_.unsaved.begin(), pins_.unsaved.end());
  pins_.unsaved = {};
  return scheduler_.statement(turn.now, leaving);
}

void Upstream::heard(const state::StoreNews& news) {
  const Turn turn(*this);
  for (const state::Pin& pin : news.pins) pins_.recall(pin);
  has_pins_ = !pins_.empty();
  if (!news.has_more) news_as_of_ = stated_at_;
  pacing::Ledger& ledger = scheduler_.ledger();
  if (news.is_new_store) {
    pins_.mark_all_unsaved();
    ledger.retell(turn.now);
  }
  if (news.has_more || news_as_of_ < news_wanted_as_of_) {
    ledger.sync_by(news.has_more ? turn.now : std::min(news_wanted_as_of_, turn.now + head_start));
  }
  scheduler_.heard(turn.now, &news);
  if (!ledger.is_apart() && !std::exchange(store_failure_, {}).empty()) {
    log_.write(Level::info, "the shared store is in use again", {{"upstream", name_}});
  }
}

void Upstream::missed(const std::string& why) {
  const Turn turn(*this);
  scheduler_.heard(turn.now, nullptr);
  if (!std::exchange(store_failure_, why).empty()) return;
  log_.write(Level::error, "the shared store is away, so this replica keeps to its share",
             {{"upstream", name_}, {"why", why}});
}

std::string Upstream::store_failure() {
  const Turn turn(*this);
  return store_failure_.empty() && scheduler_.ledger().is_apart() ? "it answers too slowly" : store_failure_;
}

bool Upstream::ask_about(Seconds now, std::span<const std::uint64_t> names) {
  const Turn turn(*this, now);
  if (asked_about_.size() > most_asked_about) asked_about_.clear();
  bool is_new = false;
  for (const std::uint64_t name : names) is_new = asked_about_.insert(name).second || is_new;
  if (!is_new || scheduler_.ledger().is_apart()) return false;
  news_wanted_as_of_ = turn.now + head_start;
  scheduler_.ledger().sync_by(news_wanted_as_of_);
  return true;
}

bool Upstream::has_answers(Seconds asked_at) {
  const Turn turn(*this);
  return news_as_of_ >= asked_at + head_start || scheduler_.ledger().is_apart();
}

}  // namespace penstock::proxy
