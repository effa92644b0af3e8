use std::time::Duration;

use persevere::{prelude::*, schedule::fixed};

const SECOND: Duration = Duration::from_secs(1);

async fn call() -> Result<u8, u16> {
    Ok(1)
}

fn main() {
    let _ = defer(call).retry_when(|_| true, fixed(SECOND)).timeout_each(SECOND);
    let _ = defer(call).repeat(fixed(SECOND)).timeout_each(SECOND);
    let _ = call().timeout_total(SECOND).timeout_each(SECOND);
}
