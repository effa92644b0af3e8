//! The items of a chain as numbers, whatever their type.

use futures::FutureExt;
use persevere::{CallSummary, ConnectionEvent, prelude::*};

use crate::case::{CONNECTED, LOST};

pub trait Item: 'static {
    fn of(number: u32) -> Self;
    fn number(&self) -> u32;
}

impl Item for u32 {
    fn of(number: u32) -> Self {
        number
    }

    fn number(&self) -> u32 {
        *self
    }
}

impl<T: Item> Item for Box<T> {
    fn of(number: u32) -> Self {
        Self::new(T::of(number))
    }

    fn number(&self) -> u32 {
        T::number(self)
    }
}

impl<T: Item> Item for Vec<T> {
    fn of(number: u32) -> Self {
        vec![T::of(number)]
    }

    fn number(&self) -> u32 {
        self.last().expect("no batch is empty").number()
    }
}

impl<T: Item> Item for ConnectionEvent<T> {
    fn of(number: u32) -> Self {
        Self::Item(T::of(number))
    }

    fn number(&self) -> u32 {
        match self {
            Self::Item(item) => item.number(),
            Self::Connected { .. } => CONNECTED,
            _ => LOST,
        }
    }
}

impl<T: Item> Item for (T, CallSummary) {
    fn of(number: u32) -> Self {
        let ((), summary) = defer(|| async {}).with_summary().now_or_never().unwrap().unwrap();
        (T::of(number), summary)
    }

    fn number(&self) -> u32 {
        self.0.number()
    }
}
