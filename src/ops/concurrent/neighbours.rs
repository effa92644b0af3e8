//! How a stage, which is one `map_concurrent`, learns of checkpoints above or below it.
//!
//! Adapters of other crates and boxes hide one stage's type from the next. But the later stage still
//! polls the earlier, so they exchange a thread-local note.

use std::cell::Cell;

/// Where checkpoints are made, as seen from between two stages.
#[derive(Clone, Copy)]
pub(super) struct Note {
    pub(super) above: bool,
    pub(super) below: bool,
}

const BLANK: Note = Note { above: false, below: false };

thread_local!(static NOTE: Cell<Note> = const { Cell::new(BLANK) });

/// Lasts for one poll of a stage. It keeps the note from the stage's calls, whose own stages are no
/// part of this pipeline.
pub(super) struct Neighbours {
    /// Between this stage and the one that polls it.
    note: Note,
    makes_checkpoints: bool,
}

impl Neighbours {
    #[inline]
    pub(super) fn meet(makes_checkpoints: bool, has_some_above: bool) -> Self {
        let mut note = NOTE.replace(BLANK);
        note.above |= makes_checkpoints || has_some_above;
        Self { note, makes_checkpoints }
    }

    /// Polls the source, and tells where other stages of the pipeline make checkpoints.
    #[inline]
    pub(super) fn around<T>(&mut self, poll_source: impl FnOnce() -> T) -> (T, Note) {
        NOTE.set(Note { above: false, below: self.note.below || self.makes_checkpoints });
        let signal = poll_source();
        let above = NOTE.replace(BLANK).above;
        self.note.above |= above;
        (signal, Note { above, ..self.note })
    }
}

impl Drop for Neighbours {
    #[inline]
    fn drop(&mut self) {
        NOTE.set(self.note);
    }
}
