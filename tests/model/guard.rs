//! A scripted guard that records what it is asked and told.

use std::{cell::Cell, rc::Rc, time::Duration};

use futures::future::LocalBoxFuture;
use persevere::{Guard, Refusal, guard::Outcome};
use tokio::time::Instant;

use crate::{
    case::{Admission, NEVER, duration, millis},
    seen::Call,
    stage::Stage,
};

#[derive(Clone)]
pub struct Scripted {
    stage: Rc<Stage>,
    place: usize,
    answers: [Admission; 3],
    asked: Rc<Cell<usize>>,
}

impl Scripted {
    pub fn new(stage: &Rc<Stage>, place: usize, answers: [Admission; 3]) -> Self {
        Self { stage: stage.clone(), place, answers, asked: Rc::default() }
    }

    fn take_back(&self, outcome: Outcome<'_, u32>, was_used: bool) {
        *self.stage.permits.borrow_mut().get_mut(&self.place).unwrap() -= 1;
        let result = match outcome {
            Outcome::Succeeded => Some(Ok(())),
            Outcome::Failed(error) => Some(Err(error.kind())),
            _ => None,
        };
        self.stage.effects.borrow_mut().calls.push(Call::Finish {
            place: self.place,
            result,
            was_used,
        });
    }
}

impl Guard<u32> for Scripted {
    type Permit = ();
    type Admit = LocalBoxFuture<'static, Result<(), Refusal>>;

    fn admit(&self, deadline: Option<Instant>) -> Self::Admit {
        let Self { stage, place, answers, asked } = self;
        let deadline = deadline.map_or(NEVER, |at| millis(at - stage.began));
        stage.effects.borrow_mut().calls.push(Call::Admit { place: *place, deadline });
        let Admission { takes, refusal } = answers[asked.replace(asked.get() + 1) % answers.len()];
        let alarm = stage.alarm(stage.now().saturating_add(takes));
        let (stage, place) = (stage.clone(), *place);
        Box::pin(async move {
            alarm.await;
            *stage.permits.borrow_mut().entry(place).or_default() += usize::from(refusal.is_none());
            refusal
                .map_or(Ok(()), |wait| Err(Refusal::new("", "").with_retry_after(duration(wait))))
        })
    }

    fn finish(&self, (): (), outcome: Outcome<'_, u32>) {
        self.take_back(outcome, true);
    }

    fn give_back(&self, (): (), outcome: Outcome<'_, u32>) {
        self.take_back(outcome, false);
    }

    fn pause(&self, _: &str, wait: Duration) {
        self.stage.effects.borrow_mut().pause(self.place, millis(wait));
    }
}
