#include "net/watch.h"

#include <unistd.h>

#include <boost/asio/io_context.hpp>
// These do not compile unless they follow a public header.
#include <boost/asio/detail/reactor.hpp>
#include <boost/asio/detail/reactor_op.hpp>
#include <boost/asio/post.hpp>
#include <boost/smart_ptr/intrusive_ptr.hpp>
#include <boost/smart_ptr/intrusive_ref_counter.hpp>
#include <utility>

// Asio's public operations cost a system call to start: a read tries `recv` first, and a wait calls `epoll_ctl`.
// That is six calls a request where four will do. So this file, alone, queues operations on Asio's reactor itself.
namespace penstock::net {

namespace asio = boost::asio;
using Reactor = asio::detail::reactor;

struct Watch::State : boost::intrusive_ref_counter<State, boost::thread_unsafe_counter> {
  // Completes at the reactor's next event for the descriptor.
  class Edge : public asio::detail::reactor_op {
   public:
    explicit Edge(int kind) : reactor_op({}, &perform, &complete), kind_(kind) {}

    void start(State& state) {
      if (owner_) return;
      owner_ = &state;
      starting_ = true;
      state.reactor.start_op(kind_, state.descriptor, state.registration, this, true, true);
      starting_ = false;
    }

   private:
    static status perform(reactor_op* base) { return static_cast<Edge*>(base)->starting_ ? not_done : done; }

    static void complete(void* scheduler, asio::detail::operation* base, const boost::system::error_code& /*error*/,
                         std::size_t /*bytes*/) {
      auto& edge = *static_cast<Edge*>(base);
      const boost::intrusive_ptr<State> state = std::move(edge.owner_);
      if (scheduler == nullptr || state->handler == nullptr) return;
      state->loop.refresh_clock();
      if (edge.kind_ == Reactor::write_op) return state->handler->on_room();
      // An edge that finds no operation queued is lost, so the next is queued before anything else happens.
      if (!edge.ec_) edge.start(*state);
      state->handler->on_input();
    }

    int kind_;
    bool starting_ = false;
    boost::intrusive_ptr<State> owner_;
  };

  State(Loop& its_loop, int its_descriptor, Handler& its_handler)
      : loop(its_loop),
        reactor(asio::use_service<Reactor>(its_loop.context())),
        descriptor(its_descriptor),
        handler(&its_handler) {}

  Loop& loop;
  Reactor& reactor;
  int descriptor;
  Handler* handler;
  Reactor::per_descriptor_data registration{};
  Edge input{Reactor::read_op};
  Edge room{Reactor::write_op};
  bool poked = false;
};

Watch::Watch(Loop& loop, int descriptor, Handler& handler)
    : descriptor_(descriptor), state_(new State(loop, descriptor, handler)) {
  intrusive_ptr_add_ref(state_);
  state_->reactor.init_task();
  state_->reactor.register_descriptor(descriptor, state_->registration);
  state_->input.start(*state_);
}

Watch::~Watch() {
  state_->handler = nullptr;
  state_->reactor.deregister_descriptor(descriptor_, state_->registration, true);
  ::close(descriptor_);
  state_->reactor.cleanup_descriptor_data(state_->registration);
  intrusive_ptr_release(state_);
}

void Watch::await_room() { state_->room.start(*state_); }

void Watch::poke() {
  if (std::exchange(state_->poked, true)) return;
  asio::post(state_->loop.context(), [state = boost::intrusive_ptr<State>(state_)] {
    state->poked = false;
    state->loop.refresh_clock();
    if (state->handler != nullptr) state->handler->on_input();
  });
}

}  // namespace penstock::net
