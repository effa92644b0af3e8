use std::time::Duration;

use persevere::{prelude::*, schedule::fixed};

const SECOND: Duration = Duration::from_secs(1);

async fn call() -> Result<u8, u16> {
    Ok(1)
}

fn main() {
    let _ = call().into_chain().retry_when(|_| true, fixed(SECOND));
    let _ = defer(call).stop_on(async {}).retry_when(|_| true, fixed(SECOND));
    let _ = defer(call).timeout_total(SECOND).retry_until(|&n| n == 1, fixed(SECOND));
    let _ = defer(call).retry_until(|&n| n == 1, fixed(SECOND)).timeout_each_from(fixed(SECOND));
    let _ = defer(call).retry_when(|_| true, 3);
}
