//! How a stage, which is one `map_concurrent`, learns of checkpoints above or below it.
//!
//! Adapters of other crates and boxes hide one stage's type from the next. But the later stage still
//! polls the earlier, so they exchange a thread-local note.

use std::cell::Cell;

/// The bits of a note. They say where checkpoints are made, as seen from between two stages.
const ABOVE: u8 = 1;
const BELOW: u8 = 2;

thread_local!(static NOTE: Cell<u8> = const { Cell::new(0) });

/// Lasts for one poll of a stage. It keeps the note from the stage's calls, whose own stages are no
/// part of this pipeline.
pub(super) struct Neighbours {
    /// Between this stage and the one that polls it.
    note: u8,
}

impl Neighbours {
    #[inline]
    pub(super) fn meet(yields_checkpoints: bool) -> Self {
        Self { note: NOTE.replace(0) | if yields_checkpoints { ABOVE } else { 0 } }
    }

    /// Call just before polling the source.
    #[inline]
    pub(super) fn ask(&self, makes_checkpoints: bool) {
        NOTE.set(if makes_checkpoints { BELOW } else { self.note & BELOW });
    }

    /// Call just after. `None` unless another stage makes checkpoints, or else whether one above does.
    #[inline]
    pub(super) fn hear(&mut self) -> Option<bool> {
        let heard = NOTE.replace(0) & ABOVE | self.note & BELOW;
        (heard != 0).then(|| {
            self.note |= heard;
            heard & ABOVE != 0
        })
    }
}

impl Drop for Neighbours {
    #[inline]
    fn drop(&mut self) {
        NOTE.set(self.note);
    }
}
