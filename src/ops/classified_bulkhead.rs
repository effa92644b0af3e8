use std::borrow::Borrow;

use tokio::time::Instant;

use super::Classifier;
use crate::base::{Cause, Deadline};
use crate::breaker::Class;
use crate::guard::{Bulkhead, BulkheadPermit, Claim, Guard, Outcome};

/// A bulkhead that is told only of those errors that its classifier takes for overload.
#[derive(Clone)]
pub struct Classified<B, C> {
    pub(crate) bulkhead: B,
    pub(crate) classifier: C,
}

impl<B: Borrow<Bulkhead>, C: Classifier<E> + Clone, E> Guard<E> for Classified<B, C> {
    type Permit = BulkheadPermit;
    type Admit = <Bulkhead as Guard<E>>::Admit;

    fn admit(&self, deadline: Option<Instant>) -> Self::Admit {
        Guard::<E>::admit(self.bulkhead.borrow(), deadline)
    }

    fn admit_claim(&self, claim: &Claim) -> Self::Admit {
        Guard::<E>::admit_claim(self.bulkhead.borrow(), claim)
    }

    fn finish(&self, permit: BulkheadPermit, mut outcome: Outcome<'_, E>) {
        let bulkhead = self.bulkhead.borrow();
        if let Outcome::Failed(error) = outcome
            && bulkhead.adapts()
            && matches!(error.cause, Cause::Failed | Cause::Timeout(Deadline::Attempt(_)))
        {
            match self.classifier.clone().classify(error) {
                Class::Success => outcome = Outcome::Succeeded,
                Class::Ignored => return,
                Class::Failure => {}
            }
        }
        bulkhead.finish(permit, outcome);
    }
}
