#pragma once

#include "admin/small_server.h"
#include "admin/views.h"

namespace penstock::admin {

// Answers the admin port.
class Admin {
 public:
  // `reload` returns what went wrong, or nothing.
  Admin(const proxy::Server& server, std::function<Vitals()> vitals, std::function<std::string()> reload)
      : server_(server), vitals_(std::move(vitals)), reload_(std::move(reload)) {}

  Reply answer(const http::Head& request, bool is_from_this_machine) const;

 private:
  std::optional<Reply> guard(const http::Head& request, bool is_from_this_machine) const;
  Reply change(std::string_view path) const;

  const proxy::Server& server_;
  std::function<Vitals()> vitals_;
  std::function<std::string()> reload_;
};

}  // namespace penstock::admin
