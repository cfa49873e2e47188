#include "state/state_file.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <sqlite3.h>
#include <unistd.h>

#include <array>
#include <bit>
#include <sstream>

#include "state/reason_names.h"

namespace penstock::state {
namespace {

constexpr std::int64_t application_id = 0x50656e73;  // "Pens"
constexpr std::int64_t schema_version = 1;
constexpr const char* schema = R"(
  CREATE TABLE process (running INTEGER NOT NULL);
  INSERT INTO process VALUES (0);
  CREATE TABLE gates (
    upstream TEXT NOT NULL, id INTEGER NOT NULL, expires REAL NOT NULL,
    rule INTEGER NOT NULL, family INTEGER NOT NULL, part TEXT NOT NULL, spends TEXT NOT NULL, reserved REAL NOT NULL,
    reason TEXT NOT NULL, until REAL NOT NULL, strikes INTEGER NOT NULL, per REAL NOT NULL,
    PRIMARY KEY (upstream, id)) WITHOUT ROWID;
  CREATE TABLE pins (serial INTEGER PRIMARY KEY, upstream TEXT NOT NULL, name INTEGER NOT NULL, owner INTEGER NOT NULL);
)";
constexpr const char* damaged =
    "is damaged or is not Penstock's; restore it from a backup, or delete it to start every count from zero";

}  // namespace

class StateFile::Statement {
 public:
  Statement(StateFile& file, const char* sql) : file_(file) {
    file.check(sqlite3_prepare_v2(file.database_.get(), sql, -1, &statement_, nullptr));
  }
  Statement(const Statement&) = delete;
  Statement& operator=(const Statement&) = delete;
  ~Statement() { sqlite3_finalize(statement_); }

  template <typename... Values>
  void run(const Values&... values) {
    int index = 0;
    sqlite3_reset(statement_);
    (bind(++index, values), ...);
    next();
  }

  bool next() {
    const int code = sqlite3_step(statement_);
    file_.check(code);
    return code == SQLITE_ROW;
  }

  std::uint64_t id(int column) { return std::bit_cast<std::uint64_t>(sqlite3_column_int64(statement_, column)); }
  double real(int column) { return sqlite3_column_double(statement_, column); }
  std::string text(int column) {
    const auto* bytes = static_cast<const char*>(sqlite3_column_blob(statement_, column));
    return bytes == nullptr ? std::string()
                            : std::string(bytes, static_cast<std::size_t>(sqlite3_column_bytes(statement_, column)));
  }

 private:
  void bind(int index, std::uint64_t value) {
    sqlite3_bind_int64(statement_, index, std::bit_cast<sqlite3_int64>(value));
  }
  void bind(int index, double value) { sqlite3_bind_double(statement_, index, value); }
  void bind(int index, std::string_view value) {
    sqlite3_bind_text(statement_, index, value.empty() ? "" : value.data(), static_cast<int>(value.size()),
                      SQLITE_STATIC);
  }

  StateFile& file_;
  sqlite3_stmt* statement_ = nullptr;
};

void StateFile::Closer::operator()(sqlite3* database) const { sqlite3_close(database); }

StateFile::StateFile(const std::filesystem::path& path) : path_(path) {
  open();
  // An exclusive lock, held until the process ends, keeps a second one out.
  run("PRAGMA locking_mode = EXCLUSIVE; PRAGMA synchronous = FULL; PRAGMA cache_size = -256; BEGIN EXCLUSIVE; COMMIT");
  const std::int64_t version = number("PRAGMA user_version");
  const bool is_new = number("SELECT count(*) FROM sqlite_master") == 0 && version == 0;
  if (version > schema_version) {
    fail(fmt::format(
        "was written by a newer Penstock (format {}; this one reads {}); upgrade, or set `state` to another file",
        version, schema_version));
  }
  if (!is_new && (number("PRAGMA application_id") != application_id ||
                  number("SELECT count(*) FROM pragma_quick_check WHERE quick_check != 'ok'") != 0)) {
    fail(damaged);
  }
  run("PRAGMA journal_mode = WAL; BEGIN");
  if (is_new)
    run(fmt::format("{} PRAGMA application_id = {}; PRAGMA user_version = {}", schema, application_id, schema_version)
            .c_str());
  crashed_ = number("SELECT running FROM process") != 0;
  run("UPDATE process SET running = 1; COMMIT");
}

void StateFile::open() {
  std::error_code error;
  if (std::filesystem::create_directories(path_.parent_path(), error)) {
    std::filesystem::permissions(path_.parent_path(), std::filesystem::perms::owner_all, error);
  }
  // Made here so that it is private; SQLite gives its log the same mode.
  const int descriptor = ::open(path_.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, S_IRUSR | S_IWUSR);
  if (descriptor < 0) {
    fail(fmt::format("cannot be opened: {}; set `state` to a file in a writable folder, or to `none`",
                     error ? error.message() : std::system_category().message(errno)));
  }
  ::close(descriptor);
  sqlite3* database = nullptr;
  const int code = sqlite3_open_v2(path_.c_str(), &database, SQLITE_OPEN_READWRITE, nullptr);
  database_.reset(database);
  check(code);
  constexpr int wait_for_last_process_ms = 500;
  sqlite3_busy_timeout(database, wait_for_last_process_ms);
}

std::map<std::string, Batch> StateFile::load(double wall) {
  std::map<std::string, Batch> all;
  Statement(*this, "DELETE FROM gates WHERE expires < ?").run(wall);
  for (Statement row(*this,
                     "SELECT upstream, id, expires, rule, family, part, spends, reserved, reason, until, strikes, per "
                     "FROM gates");
       row.next();) {
    pacing::Record record{row.id(1),   row.real(2),
                          row.id(3),   row.id(4),
                          row.text(5), {},
                          row.real(7), stored_reason(row.text(8)),
                          row.real(9), static_cast<int>(row.id(10)),
                          row.real(11)};
    std::istringstream spends(row.text(6));
    for (pacing::Spend spend; spends >> spend.at >> spend.amount;) record.spends.push_back(spend);
    if (!spends.eof()) fail(damaged);
    all[row.text(0)].records.push_back(std::move(record));
  }
  for (Statement row(*this, "SELECT upstream, name, owner FROM pins ORDER BY serial"); row.next();) {
    all[row.text(0)].pins.push_back({row.id(1), row.id(2)});
  }
  return all;
}

void StateFile::write(const std::vector<Batch>& batches, bool closing) {
  try {
    run("BEGIN");
    for (const Batch& batch : batches) write_batch(batch);
    run(closing ? "UPDATE process SET running = 0; COMMIT" : "COMMIT");
  } catch (const std::runtime_error&) {
    sqlite3_exec(database_.get(), "ROLLBACK; PRAGMA wal_checkpoint(TRUNCATE)", nullptr, nullptr, nullptr);
    throw;
  }
}

void StateFile::write_batch(const Batch& batch) {
  Statement put(*this, "REPLACE INTO gates VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)");
  for (const pacing::Record& record : batch.records) {
    if (record.expires == 0) {
      Statement(*this, "DELETE FROM gates WHERE upstream = ? AND id = ?").run(batch.upstream, record.id);
      continue;
    }
    std::string spends;
    for (const pacing::Spend& spend : record.spends) spends += fmt::format("{} {} ", spend.at, spend.amount);
    put.run(batch.upstream, record.id, record.expires, record.rule, record.family, record.partition, spends,
            record.reserved, stored_name(record.reason), record.until, static_cast<std::uint64_t>(record.strikes),
            record.per);
  }
  if (batch.pins.empty()) return;
  Statement add(*this, "INSERT INTO pins (upstream, name, owner) VALUES (?, ?, ?)");
  for (const Pin& pin : batch.pins) add.run(batch.upstream, pin.name, pin.owner);
  if ((pins_since_trim_ += batch.pins.size()) < Pins::kept / 10) return;
  pins_since_trim_ = 0;
  Statement(*this,
            "DELETE FROM pins WHERE upstream = ?1 AND serial < (SELECT serial FROM pins WHERE upstream = ?1 ORDER BY "
            "serial DESC LIMIT 1 OFFSET ?2)")
      .run(batch.upstream, std::uint64_t{2 * Pins::kept});
}

void StateFile::run(const char* sql) { check(sqlite3_exec(database_.get(), sql, nullptr, nullptr, nullptr)); }

std::int64_t StateFile::number(const char* sql) {
  Statement statement(*this, sql);
  if (!statement.next()) fail(damaged);
  return static_cast<std::int64_t>(statement.id(0));
}

void StateFile::check(int code) const {
  switch (code) {
    case SQLITE_OK:
    case SQLITE_ROW:
    case SQLITE_DONE: return;
    case SQLITE_BUSY: fail("is in use by another process; stop that one, or give this one its own `state`");
    case SQLITE_FULL: fail("cannot be written: the disk is full; free some space");
    case SQLITE_ERROR:
    case SQLITE_CORRUPT:
    case SQLITE_NOTADB: fail(damaged);
    default:
      fail(fmt::format("cannot be used: {}; check the disk, its free space and the file's permissions",
                       sqlite3_errmsg(database_.get())));
  }
}

void StateFile::fail(const std::string& what) const {
  throw std::runtime_error(fmt::format("the state file {} {}", path_.string(), what));
}

}  // namespace penstock::state
