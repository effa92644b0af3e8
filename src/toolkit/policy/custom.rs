//! Users' guards without their types, since a policy serves calls with any error.

use std::any::Any;
use std::fmt::Display;
use std::pin::Pin;
use std::sync::Arc;

use tokio::time::Instant;

use super::layers::{Action, Call};
use super::limits::ask;
use crate::base::Refusal;
use crate::engine::Shape;
use crate::guard::{Guard, Outcome};
use crate::ops::GuardState;

type Permit = Box<dyn Any + Send>;
type Admit = Pin<Box<dyn Future<Output = Result<Permit, Refusal>> + Send>>;

pub(crate) trait AnyGuard: Send + Sync {
    fn admit_any(&self, deadline: Option<Instant>) -> Admit;

    fn finish_any(&self, permit: Permit, outcome: Outcome<'_, &dyn Display>);
}

impl<G, A, P> AnyGuard for G
where
    G: for<'a> Guard<&'a dyn Display, Admit = A, Permit = P> + Send + Sync,
    A: Future<Output = Result<P, Refusal>> + Send + 'static,
    P: Send + 'static,
{
    fn admit_any(&self, deadline: Option<Instant>) -> Admit {
        let admit = self.admit(deadline);
        Box::pin(async { Ok(Box::new(admit.await?) as Permit) })
    }

    fn finish_any(&self, permit: Permit, outcome: Outcome<'_, &dyn Display>) {
        self.finish(*permit.downcast().expect("a guard gets its own permit back"), outcome);
    }
}

struct Erased<'a>(&'a dyn AnyGuard);

impl<E: Display> Guard<E> for Erased<'_> {
    type Permit = Permit;
    type Admit = Admit;

    fn admit(&self, deadline: Option<Instant>) -> Admit {
        self.0.admit_any(deadline)
    }

    fn finish(&self, permit: Permit, outcome: Outcome<'_, E>) {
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
        self.0.finish_any(permit, outcome);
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
    call: Call<T, E, S>,
    action: Action<T, E, S>,
) {
    let [Custom(guard, state), rest @ ..] = guards else { return action(call) };
    ask(Erased(&**guard), state, call, &mut |call| with_stack(rest, call, action));
}
