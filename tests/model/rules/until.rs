//! The retry on a value.

use persevere::{ErrorKind, StopReason};

use super::{
    Below, World,
    node::Node,
    restart::{delay, restart_at},
};
use crate::{
    case::{Ms, Waits},
    seen::Answer,
};

pub struct Until {
    pub place: usize,
    pub wanted: u32,
    pub waits: Waits,
    pub began: Ms,
    pub retries: u32,
    pub resume: Ms,
    /// The failure that a retry below is holding.
    pub earlier: Option<(u32, usize)>,
}

impl Until {
    pub(super) fn poll(&mut self, above: &mut [Node], world: &mut World, below: Below) -> Answer {
        while world.reached(self.resume) {
            match above[0].poll(world, below) {
                Answer::Value(value) if value % 3 != self.wanted => {}
                answer => return answer,
            }
            // A value ends the failures that led to it.
            world.last = self.earlier;
            self.retries += 1;
            let reason = match delay(self.waits, self.retries, world.now - self.began) {
                None => StopReason::ScheduleSpent,
                Some(wait) if world.after(wait) >= below.nearest => StopReason::NoTimeLeft,
                Some(wait) => {
                    self.resume = restart_at(world, wait);
                    above[0] = Node::new(world.case, self.place);
                    continue;
                }
            };
            let mut failure = world.error(ErrorKind::NotAccepted, self.place);
            failure.stop = Some(reason);
            return Answer::Failed(failure);
        }
        Answer::Pending
    }
}
