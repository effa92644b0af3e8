use std::time::Duration;

use futures::{StreamExt, TryFutureExt, TryStreamExt, future::ready, stream};
use persevere::{prelude::*, schedule::immediate};

const SECOND: Duration = Duration::from_secs(1);

fn main() {
    let feed = || stream::iter([Ok::<u8, u16>(1)]).timeout_each(SECOND);
    let _ = feed().map(|item| item.map(u32::from)).retry_when(|_| true, immediate());
    let _ = feed().map_ok(u32::from).retry_when(|_| true, immediate());
    let _ = feed().and_then(|item| ready(Ok(item))).retry_when(|_| true, immediate());
    let _ = defer(|| ready(Ok::<u8, u16>(1))).map_ok(u32::from).retry_when(|_| true, immediate());
    let _ = feed().map_ok(u32::from).timeout_each(SECOND).retry_when(|_| true, immediate());
    let _ = async { ready(1u8).timeout_each(SECOND).await }.retry_when(|_| true, immediate());
}
