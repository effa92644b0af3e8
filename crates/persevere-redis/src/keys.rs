//! The names under which a limiter stores its state. `docs/redis-format.md` fixes them.

use std::fmt::Write;

use sha1_smol::{Digest, Sha1};

/// A user's key, as a digest: it may be long, or a tenant's credential. `None` is no key.
pub(crate) type Key = Option<Digest>;

pub(crate) fn key_of(text: &str) -> Key {
    (!text.is_empty()).then(|| Sha1::from(text).digest())
}

pub(crate) struct Names {
    rate: String,
    pub(crate) processes: String,
}

impl Names {
    /// The braces put all of a limiter's keys on one node of a cluster, as one script needs.
    pub(crate) fn new(name: &str) -> Self {
        let mut tag = String::new();
        for byte in name.bytes() {
            if byte.is_ascii_alphanumeric() || b"-._".contains(&byte) {
                tag.push(byte.into());
            } else {
                _ = write!(tag, "%{byte:02X}");
            }
        }
        let name_of = |part| format!("persevere:1:{{{tag}}}:{part}");
        Self { rate: name_of("rate"), processes: name_of("processes") }
    }

    pub(crate) fn state_of(&self, key: Key) -> Vec<u8> {
        let mut name = Vec::with_capacity(self.rate.len() + 41);
        name.extend(self.rate.as_bytes());
        if let Some(digest) = key {
            let digit = |half: u8| b"0123456789abcdef"[usize::from(half)];
            name.push(b':');
            name.extend(digest.bytes().map(|it| [digit(it >> 4), digit(it & 15)]).as_flattened());
        }
        name
    }
}
