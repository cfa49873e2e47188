#pragma once

#include "providers/dialect.h"

namespace penstock::providers {

struct Judgement : pacing::Feedback {
  // True: the provider did no work, so any method may be sent again. False: none may. Else it goes by the method.
  std::optional<bool> repeatable;
};

// Whether an answer with this status to this path can only be judged from its body.
bool needs_body(const Dialect& dialect, int status, std::string_view path);

// `body` is decoded. It is JSON, one server-sent event, or anything else, which then says nothing.
void judge(const Dialect& dialect, const http::Head& head, std::string_view path, std::string_view body, double wall,
           Judgement& out);

}  // namespace penstock::providers
