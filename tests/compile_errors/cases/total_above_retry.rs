use std::time::Duration;

use persevere::{prelude::*, schedule::fixed};

const SECOND: Duration = Duration::from_secs(1);

async fn call() -> Result<u8, u16> {
    Ok(1)
}

fn main() {
    let _ = defer(call).timeout_total(SECOND).retry_when(|_| true, fixed(SECOND));
    let _ = defer(call).timeout_total(SECOND).check(|_| Ok(())).retry_when(|_| true, fixed(SECOND));
    let _ = defer(call).timeout_total(SECOND).hedge(SECOND, 1);
}
