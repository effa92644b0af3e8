//! The retry on a value.

use super::{
    Below, Cut, World,
    node::Node,
    restart::{delay, restart_at},
};
use crate::{
    case::{Ms, NEVER, Waits},
    seen::Answer,
};

pub struct Until {
    pub place: usize,
    pub wanted: u32,
    pub waits: Waits,
    pub began: Ms,
    pub retries: u32,
    pub resume: Ms,
    pub last: Option<u32>,
}

impl Until {
    pub(super) fn poll(&mut self, above: &mut [Node], world: &mut World, below: Below) -> Answer {
        while world.reached(self.resume) {
            world.gave_up = false;
            let value = match (above[0].poll(world, below), self.last) {
                (Answer::Pending, _) => break,
                (Answer::Value(value), _) if value % 3 != self.wanted => value,
                (Answer::Failed(_), Some(last)) if world.gave_up && below.nearest != NEVER => {
                    return Answer::Value(last);
                }
                (answer, _) => return answer,
            };
            self.retries += 1;
            let wait = delay(self.waits, self.retries, world.now - self.began);
            let Some(wait) = wait.filter(|&wait| world.after(wait) < below.nearest) else {
                return Answer::Value(value);
            };
            // A value ends the failures that led to it.
            (world.last, self.last) = (None, Some(value));
            self.resume = restart_at(world, wait);
            above[0] = Node::new(world.case, self.place);
        }
        let Some(last) = self.last.filter(|_| world.now >= below.nearest) else {
            return Answer::Pending;
        };
        above[0].cut(world, Cut::Total);
        Answer::Value(last)
    }
}
