//! The operator that tells of connections in order with the items.

use std::collections::VecDeque;

use super::{Below, World, node::Node};
use crate::{
    case::{CONNECTED, LOST, Ms},
    seen::Answer,
};

#[derive(Default)]
pub struct Events {
    queue: VecDeque<Answer>,
    /// When the consumer was given an event, if what is above was waiting then.
    waiting_since: Option<Ms>,
}

impl Events {
    pub fn holds_item(&self) -> bool {
        matches!(self.queue.back(), Some(&Answer::Value(it)) if it != CONNECTED && it != LOST)
    }

    pub(super) fn poll(&mut self, above: &mut Node, world: &mut World, below: Below) -> Answer {
        if self.queue.is_empty() {
            let took = self.waiting_since.take().map_or(0, |since| world.now - since);
            let seen = world.events.len();
            let answer = above.poll(world, below.after_consumer(took));
            self.queue.extend(world.events[seen..].iter().copied().map(Answer::Value));
            if answer == Answer::End {
                world.last = None;
            }
            match answer {
                Answer::Pending if self.queue.is_empty() => return answer,
                Answer::Pending => self.waiting_since = Some(world.now),
                answer => self.queue.push_back(answer),
            }
        }
        self.queue.pop_front().unwrap()
    }
}
