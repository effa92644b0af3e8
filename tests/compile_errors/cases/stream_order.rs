use std::time::Duration;

use futures::stream::empty;
use persevere::{prelude::*, schedule::immediate};

const SECOND: Duration = Duration::from_secs(1);

fn main() {
    let _ = defer_stream(empty::<u8>).timeout_first(SECOND).timeout_each(SECOND);
    let _ = defer_stream(empty::<u8>).heartbeat(SECOND, || 0).repeat(immediate());
}
