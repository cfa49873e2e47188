#pragma once

#include <array>
#include <span>
#include <string>
#include <vector>

#include "config/embedded.h"
#include "pacing/ledger.h"
#include "state/pins.h"

namespace penstock::state {

struct StoreNews : pacing::StoreReply {
  std::vector<Pin> pins;
  bool has_more = false;
  bool is_new_store = false;  // it is not the one that answered last
};

// One replica's conversation about one upstream, in the words of accounts.lua. It holds only names, counts and ids
// that come from hashes: never a key.
class StoreFormat {
 public:
  StoreFormat(const std::string& upstream, std::string replica, pacing::Seconds grace, bool is_strict);

  static std::string_view script();
  const std::vector<std::string>& keys() const { return keys_; }
  std::string write(const pacing::Statement& statement, std::span<const Pin> pins);
  // Throws std::exception if the text is no reply to the last statement.
  StoreNews read(std::string_view text);

 private:
  std::vector<std::string> keys_;
  std::string replica_;
  pacing::Seconds grace_;
  bool is_strict_;
  std::array<std::string, 2> cursors_{"0", "0"};  // how far each board has been read
  std::string epoch_;
  std::size_t leases_asked_ = 0;
};

std::span<const config::EmbeddedFile> embedded_scripts();

}  // namespace penstock::state
