#pragma once

#include "proxy/request.h"

// Keeps a client's later calls on the proxy, and on the account that they concern.
namespace penstock::proxy {

// The URL that leads to the same place through the proxy. Nothing if it is not the upstream's.
std::optional<std::string> rewrite_url(std::string_view url, const Request& request, const Target& target);
std::string rewrite_links(std::string_view links, const Request& request, const Target& target);
// Rewrites the URL fields that the dialect names, and leaves every other byte. Returns whether any changed.
bool rewrite_json_urls(std::string& body, const Request& request, const Target& target);

std::uint64_t pin_name_of_id(std::string_view id);
// 0 if the URL is not the upstream's, or names no one thing.
std::uint64_t pin_name_of_url(std::string_view url, int status, const Request& request, const Target& target);
// Those of its names that look like ids, which are worth asking other replicas about.
void list_likely_ids(const Request& request, std::vector<std::uint64_t>& out);
// All that the request might be naming, the most telling first.
void list_pin_names(const Request& request, std::vector<std::uint64_t>& out);

}  // namespace penstock::proxy
