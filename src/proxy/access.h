#pragma once

#include "proxy/routes.h"

namespace penstock::proxy {

inline constexpr http::FieldSet credential_fields =
    http::set_of(http::Field::authorization, http::Field::proxy_authorization, http::Field::api_key);

// A page of another site, open in the user's browser, sent this.
bool is_from_foreign_page(const http::Head& head);
// Whether Host names this machine. A hostile page can point a public name of its own here, and no other kind.
bool is_own_host(std::string_view authority, const config::Settings& settings, bool listener_is_local);

// In constant time.
bool same_secret(std::string_view given, std::string_view expected);
// The client whose token is in a field's value: bare, after a scheme, or in either half of Basic credentials.
const config::Client* client_in_field(const Routes& routes, std::string_view value);
const config::Client* client_in_parameter(const Routes& routes, std::string_view parameter);
// Looks wherever an SDK may put an API key.
const config::Client* identify_client(const Routes& routes, const Route* route, const http::Head& head,
                                      std::string_view query);

}  // namespace penstock::proxy
