#pragma once

#include <condition_variable>
#include <functional>
#include <mutex>
#include <thread>

#include "state/state_file.h"

namespace penstock::state {

// Writes the state file on a thread of its own. All that has changed during one write goes into the next.
class Saver {
 public:
  class Source {
   public:
    virtual Batch collect(bool last) = 0;
    virtual void saved(bool succeeded) = 0;

   protected:
    ~Source() = default;
  };

  // Told of the first failure and, with an empty message, of the recovery.
  using Reporter = std::function<void(const std::string& failure)>;

  Saver(std::unique_ptr<StateFile> file, Reporter report);
  ~Saver();

  void notify(Source& source);
  // Stops the thread and writes the last word.
  void close(const std::vector<Source*>& sources);
  std::string failure() const;

 private:
  void run();
  void stop();
  void save(const std::vector<Source*>& sources, bool last);

  std::unique_ptr<StateFile> file_;
  Reporter report_;
  std::vector<Batch> unwritten_;
  mutable std::mutex mutex_;
  std::condition_variable news_;
  std::vector<Source*> waiting_;
  std::string failure_;
  bool stopping_ = false;
  std::thread thread_;
};

}  // namespace penstock::state
