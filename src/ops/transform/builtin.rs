//! The operators that need no more than the public trait.

use std::time::Duration;

use super::{Action, Alarm, Transform};

pub struct MapValue<F>(pub(crate) F);

impl<F: FnMut(T) -> U, T, U, E> Transform<T, E> for MapValue<F> {
    type Output = U;

    fn on_value(&mut self, value: T, _: &mut Alarm) -> Action<U, E> {
        Action::Emit(self.0(value))
    }
}

pub struct FilterValue<F>(pub(crate) F);

impl<F: FnMut(&T) -> bool, T, E> Transform<T, E> for FilterValue<F> {
    type Output = T;

    fn on_value(&mut self, value: T, _: &mut Alarm) -> Action<T, E> {
        if self.0(&value) { Action::Emit(value) } else { Action::Skip }
    }
}

pub struct Check<F>(pub(crate) F);

impl<F: FnMut(&T) -> Result<(), E>, T, E> Transform<T, E> for Check<F> {
    type Output = T;

    fn on_value(&mut self, value: T, _: &mut Alarm) -> Action<T, E> {
        self.0(&value).map_or_else(Action::Fail, |()| Action::Emit(value))
    }
}

pub struct FailOnEnd<F>(pub(crate) F);

impl<F: FnMut() -> E, T, E> Transform<T, E> for FailOnEnd<F> {
    type Output = T;

    fn on_value(&mut self, value: T, _: &mut Alarm) -> Action<T, E> {
        Action::Emit(value)
    }

    fn on_end(&mut self) -> Result<(), E> {
        Err(self.0())
    }
}

pub struct Heartbeat<F> {
    pub(crate) silence: Duration,
    pub(crate) make: F,
}

impl<F: FnMut() -> T, T, E> Transform<T, E> for Heartbeat<F> {
    type Output = T;

    fn on_start(&mut self, alarm: &mut Alarm) {
        alarm.set_after_waiting(self.silence);
    }

    fn on_value(&mut self, value: T, alarm: &mut Alarm) -> Action<T, E> {
        alarm.set_after_waiting(self.silence);
        Action::Emit(value)
    }

    fn on_alarm(&mut self, alarm: &mut Alarm) -> Action<T, E> {
        alarm.set_after_waiting(self.silence);
        Action::Emit((self.make)())
    }
}
