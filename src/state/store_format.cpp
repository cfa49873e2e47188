#include "state/store_format.h"

#include <fmt/format.h>

#include <boost/json.hpp>

#include "state/reason_names.h"

namespace penstock::state {
namespace {

namespace json = boost::json;

constexpr std::array<std::string_view, 4> kind_names{"bucket", "window", "calendar", "concurrency"};

// Lua's numbers cannot hold 64 bits.
std::string hex(std::uint64_t id) { return fmt::format("{:x}", id); }
std::uint64_t from_hex(const json::value& text) { return std::stoull(text.as_string().c_str(), nullptr, 16); }
double number(const json::value& object, std::string_view name) { return object.at(name).to_number<double>(); }

// Lua writes an empty list as an empty object.
std::span<const json::value> list(const json::value& object, std::string_view name) {
  const json::array* items = object.at(name).if_array();
  return items == nullptr ? std::span<const json::value>() : std::span(items->data(), items->size());
}

json::object write_lease(const pacing::LeaseRequest& lease) {
  json::array uses;
  for (const auto& use : lease.uses) uses.insert(uses.end(), {use.spend.at, use.spend.amount, use.serial});
  json::object object{{"id", hex(lease.id)},         {"kind", pacing::name_of(lease.kind, kind_names)},
                      {"size", lease.size},          {"memory", lease.memory},
                      {"uses", std::move(uses)},     {"held", lease.held},
                      {"need", lease.need},          {"want", lease.want},
                      {"share", lease.share},        {"least_used", lease.least_used},
                      {"pace", lease.pace},          {"period_end", lease.period_end},
                      {"confirmed", lease.confirmed}};
  if (!lease.restores) return object;
  json::array& known = object["known"].emplace_array();
  for (const pacing::Spend& spend : lease.known) known.insert(known.end(), {spend.at, spend.amount});
  return object;
}

pacing::LeaseGrant read_grant(const json::value& object) {
  pacing::LeaseGrant grant{
      number(object, "amount"),      number(object, "share"),          {},
      number(object, "others_held"), number(object, "others_waiting"), number(object, "others_pace")};
  const auto spends = list(object, "spends");
  for (std::size_t index = 0; index + 1 < spends.size(); index += 2) {
    grant.spends.push_back({spends[index].to_number<double>(), spends[index + 1].to_number<double>()});
  }
  return grant;
}

json::object notice(const std::string& name, pacing::Seconds lasts, json::value text) {
  return {{"name", name}, {"lasts", lasts}, {"text", std::move(text)}};
}

json::array write_notices(const pacing::Statement& statement) {
  json::array notices;
  for (const pacing::Record& record : statement.standings) {
    notices.push_back(
        notice(hex(record.id), record.until, {{"reason", stored_name(record.reason)}, {"strikes", record.strikes}}));
  }
  for (const pacing::Lesson& lesson : statement.lessons) {
    notices.push_back(notice(hex(lesson.learner), lesson.lasts, {{"rate", lesson.rate}, {"slots", lesson.slots}}));
  }
  return notices;
}

void read_notice(const json::value& notice, StoreNews& news) {
  const json::value& text = notice.at("text");
  const std::uint64_t id = from_hex(notice.at("name"));
  if (text.as_object().contains("reason")) {
    news.standings.push_back({.id = id,
                              .reason = stored_reason(text.at("reason").as_string()),
                              .until = number(notice, "lasts"),
                              .strikes = text.at("strikes").to_number<int>()});
  } else {
    news.lessons.push_back({id, number(notice, "lasts"), number(text, "rate"), number(text, "slots")});
  }
}

}  // namespace

StoreFormat::StoreFormat(const std::string& upstream, std::string replica, pacing::Seconds grace, bool is_strict)
    : replica_(std::move(replica)), grace_(grace), is_strict_(is_strict) {
  // The braces put all of an upstream's keys in one slot of a cluster.
  for (const char* name : {"gates", "entries", "entry-names", "gate-expiries", "seen", "settled", "notice-order",
                           "notices", "pin-order", "pins"}) {
    keys_.push_back(fmt::format("penstock:1:{{{}}}:{}", upstream, name));
  }
}

std::string_view StoreFormat::script() { return embedded_scripts().front().text; }

std::string StoreFormat::write(const pacing::Statement& statement, std::span<const Pin> pins) {
  json::array leases;
  for (const pacing::LeaseRequest& lease : statement.leases) leases.push_back(write_lease(lease));
  leases_asked_ = leases.size();
  json::array pin_notices;
  for (const Pin& pin : pins) pin_notices.push_back(notice(hex(pin.name), 0, hex(pin.owner).c_str()));
  return json::serialize(
      json::object{{"replica", replica_},
                   {"serial", statement.serial},
                   {"enrolled", statement.enrolled},
                   {"apart", statement.apart},
                   {"leaving", statement.leaving},
                   {"life", pacing::LeaseTerms::life},
                   {"grace", grace_},
                   {"strict", is_strict_},
                   {"leases", std::move(leases)},
                   {"boards", json::array{json::object{{"cursor", cursors_[0]}, {"notices", write_notices(statement)}},
                                          json::object{{"cursor", cursors_[1]}, {"notices", pin_notices}}}}});
}

StoreNews StoreFormat::read(std::string_view text) {
  const json::value reply = json::parse(text);
  StoreNews news;
  news.replicas = std::max(1.0, number(reply, "replicas"));
  for (const json::value& grant : list(reply, "grants")) news.grants.push_back(read_grant(grant));
  if (news.grants.size() != leases_asked_) throw std::invalid_argument("it answers another statement");
  const json::value& boards = reply.at("boards");
  for (const json::value& each : list(boards.at(0), "notices")) read_notice(each, news);
  for (const json::value& each : list(boards.at(1), "notices")) {
    news.pins.push_back({from_hex(each.at("name")), from_hex(each.at("text"))});
  }
  const std::string epoch(reply.at("epoch").as_string());
  news.is_new_store = !epoch_.empty() && epoch != epoch_;
  epoch_ = epoch;
  for (std::size_t board = 0; board < cursors_.size(); ++board) {
    cursors_[board] = news.is_new_store ? "0" : boards.at(board).at("cursor").as_string().c_str();
    news.has_more = news.has_more || boards.at(board).at("more").as_bool();
  }
  return news;
}

}  // namespace penstock::state
