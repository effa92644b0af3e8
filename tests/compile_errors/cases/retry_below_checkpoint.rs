use std::future::{Ready, ready};

use futures::stream::{Empty, empty};
use persevere::{prelude::*, schedule::immediate};

fn connect() -> Empty<Result<u8, u16>> {
    empty()
}

fn call(item: u8) -> Ready<u8> {
    ready(item)
}

fn main() {
    let outputs = || defer_stream(connect).map_concurrent(2, call);
    let _ = outputs().retry_when(|_| true, immediate());
    let _ = outputs().with_checkpoint(u8::clone).retry_when(|_| true, immediate());
}
