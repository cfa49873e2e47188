#pragma once

#include "config/settings.h"
#include "config/source.h"

namespace penstock::config {

// Settings hold only if there are no errors.
struct Loaded : Source {
  std::shared_ptr<const Settings> settings;
};

Loaded load_file(const std::filesystem::path& path, const Environment& environment = process_environment);
Loaded load_text(const std::string& text, const std::filesystem::path& path,
                 const Environment& environment = process_environment);

struct AdminAccess {
  Address address;
  std::string token;
};

// Reads only the `admin` part of a file, so the keys' variables need not be set. Either argument may be empty;
// `address` and PENSTOCK_ADMIN_TOKEN override the file. Throws std::invalid_argument.
AdminAccess admin_access(const std::string& file, const std::string& address,
                         const Environment& environment = process_environment);

// A configuration for these presets that takes its keys from the environment: NAME_API_KEYS, or the provider's usual
// variable. Throws std::runtime_error, with the fix, for an unknown name or, if `keys_must_be_set`, a missing key.
std::string starter_config(const std::vector<std::string>& providers, bool keys_must_be_set,
                           const Environment& environment = process_environment);

}  // namespace penstock::config
