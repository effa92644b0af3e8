//! `batch`, `debounce` and `sample`, which hold items until a time.

use super::{Below, World, node::Node};
use crate::{
    case::{Ms, NEVER, Op},
    seen::{Answer, Failure},
};

#[derive(Default)]
pub struct Holder {
    latest: Option<u32>,
    count: usize,
    due: Ms,
    /// The end or the error that follows what it has yielded.
    ending: Option<Answer>,
    /// When the consumer was given a value, if what is above was waiting then.
    waiting_since: Option<Ms>,
}

impl Holder {
    pub fn flush(&mut self) -> Option<u32> {
        self.count = 0;
        self.latest.take()
    }

    pub fn is_ending(&self) -> bool {
        self.ending.is_some()
    }

    pub(super) fn poll(
        &mut self,
        place: usize,
        above: &mut Node,
        world: &mut World,
        below: Below,
    ) -> Answer {
        match self.ending.take() {
            Some(Answer::Failed(failure)) => {
                return Answer::Failed(Failure { elapsed: world.counts(place).1, ..failure });
            }
            Some(end) => return end,
            None => {}
        }
        let (op, now) = (world.case.ops[place], world.now);
        let (origin, sampled) = *world.sampled.entry(place).or_insert((now, now));
        let mut below = below.after_consumer(self.waiting_since.take().map_or(0, |at| now - at));
        loop {
            match above.poll(world, below) {
                Answer::Value(number) => {
                    let is_first = self.latest.replace(number).is_none();
                    self.count += 1;
                    self.due = match op {
                        Op::Batch(max, _) if self.count == max => {
                            return Answer::Value(self.flush().unwrap());
                        }
                        Op::Debounce(quiet) => world.after(quiet),
                        _ if !is_first => self.due,
                        Op::Batch(_, wait) | Op::Sample(wait @ (0 | NEVER)) => world.after(wait),
                        Op::Sample(period) => {
                            origin + (now.max(sampled + 1) - origin).next_multiple_of(period)
                        }
                        _ => unreachable!(),
                    };
                    (world.was_pending, below.consumer_took) = (false, 0);
                }
                Answer::Pending => {
                    if self.latest.is_none() || !world.reached(self.due) || now >= below.nearest {
                        return Answer::Pending;
                    }
                    world.sampled.insert(place, (origin, now));
                    self.waiting_since = Some(now);
                    return Answer::Value(self.flush().unwrap());
                }
                end => {
                    let Some(number) = self.flush() else { return end };
                    self.ending = Some(end);
                    return Answer::Value(number);
                }
            }
        }
    }
}
