//! Users' guards without their types, since a policy serves calls with any error.

use std::any::Any;
use std::cell::RefCell;
use std::fmt::Display;
use std::pin::Pin;
use std::sync::Arc;
use std::time::Duration;

use tokio::time::Instant;

use super::layers::{Action, Call, below};
use super::share::Share;
use crate::base::Refusal;
use crate::engine::Shape;
use crate::guard::{Claim, Guard, Outcome};
use crate::ops::{Asking, GuardState};

type Permit = Box<dyn Any + Send>;
type Admit = Pin<Box<dyn Future<Output = Result<Permit, Refusal>> + Send>>;

pub(crate) trait AnyGuard: Send + Sync {
    fn admit_any(&self, claim: &Claim) -> Admit;

    fn finish_any(&self, permit: Permit, was_used: bool, outcome: Outcome<'_, &dyn Display>);

    fn renew_any(&self, permit: &mut Permit) -> bool;

    fn pause_any(&self, key: &str, wait: Duration);
}

impl<G, A, P> AnyGuard for G
where
    G: for<'a> Guard<&'a dyn Display, Admit = A, Permit = P> + Send + Sync,
    A: Future<Output = Result<P, Refusal>> + Send + 'static,
    P: Send + 'static,
{
    fn admit_any(&self, claim: &Claim) -> Admit {
        let admit = self.admit_claim(claim);
        Box::pin(async { Ok(Box::new(admit.await?) as Permit) })
    }

    fn finish_any(&self, permit: Permit, was_used: bool, outcome: Outcome<'_, &dyn Display>) {
        let permit = *permit.downcast().expect("a guard gets its own permit back");
        if was_used { self.finish(permit, outcome) } else { self.give_back(permit, outcome) }
    }

    fn renew_any(&self, permit: &mut Permit) -> bool {
        self.renew(permit.downcast_mut().expect("a guard is shown its own permit"))
    }

    fn pause_any(&self, key: &str, wait: Duration) {
        self.pause(key, wait);
    }
}

struct Erased<'a, 'b>(&'a dyn AnyGuard, &'a RefCell<Share<'b>>);

impl<E: Display> Guard<E> for Erased<'_, '_> {
    type Permit = Permit;
    type Admit = Admit;

    fn admit(&self, deadline: Option<Instant>) -> Admit {
        Guard::<E>::admit_claim(self, &Claim::new(deadline))
    }

    fn admit_claim(&self, claim: &Claim) -> Admit {
        self.0.admit_any(&self.1.borrow().claim(claim))
    }

    fn renew(&self, permit: &mut Permit) -> bool {
        self.0.renew_any(permit)
    }

    fn finish(&self, permit: Permit, outcome: Outcome<'_, E>) {
        self.take_back(permit, true, outcome);
    }

    fn give_back(&self, permit: Permit, outcome: Outcome<'_, E>) {
        self.take_back(permit, false, outcome);
    }

    fn pause(&self, _: &str, wait: Duration) {
        self.0.pause_any(self.1.borrow().key(), wait);
    }
}

impl Erased<'_, '_> {
    fn take_back<E: Display>(&self, permit: Permit, was_used: bool, outcome: Outcome<'_, E>) {
        let shown;
        let outcome = match outcome {
            Outcome::Succeeded => Outcome::Succeeded,
            Outcome::Failed(error) => {
                shown = error.as_ref().map_last(|failure| Some(failure as &dyn Display));
                Outcome::Failed(&shown)
            }
            Outcome::Interrupted(kind) => Outcome::Interrupted(kind),
            Outcome::Dropped => Outcome::Dropped,
        };
        self.0.finish_any(permit, was_used, outcome);
    }
}

/// A user's guard, and what one call holds of it.
pub(super) struct Custom(Arc<dyn AnyGuard>, GuardState<Admit, Permit>);

impl Custom {
    pub(super) fn new(guard: &Arc<dyn AnyGuard>) -> Self {
        Self(guard.clone(), GuardState::Idle)
    }
}

pub(super) fn with_stack<T, E: Display, S: Shape>(
    guards: &mut [Custom],
    share: &RefCell<Share>,
    call: Call<T, E, S>,
    action: Action<T, E, S>,
) {
    let [Custom(guard, state), rest @ ..] = guards else { return action(call) };
    below!(call, Some(Asking { guard: Erased(&**guard, share), state: Pin::new(state) }));
    with_stack(rest, share, call, action);
}
