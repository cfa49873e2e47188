#pragma once

#include <gmock/gmock.h>

#include <map>
#include <string>

#include "config/load.h"
#include "http/head.h"

namespace penstock::fixtures {

using Variables = std::map<std::string, std::string>;

config::Loaded load(const std::string& text, const Variables& variables = {},
                    const std::filesystem::path& path = "penstock.yaml");
// `settings`: the inside of the upstream's map, without its `url`.
config::Upstream upstream(const std::string& settings);
// `fields`: whole lines.
http::Head answer_head(int status, const std::string& fields);

// A new folder, removed at the end of the test.
class Folder {
 public:
  Folder();
  Folder(const Folder&) = delete;
  Folder& operator=(const Folder&) = delete;
  ~Folder();
  std::filesystem::path operator/(const std::string& name) const { return path_ / name; }
  std::filesystem::path write(const std::string& name, const std::string& text) const;

 private:
  std::filesystem::path path_;
};

std::string data_file(const std::string& name);

}  // namespace penstock::fixtures
