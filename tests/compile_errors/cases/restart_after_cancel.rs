use std::time::Duration;

use persevere::{prelude::*, schedule::fixed};

const SECOND: Duration = Duration::from_secs(1);

async fn call() -> Result<u8, u16> {
    Ok(1)
}

fn main() {
    let _ = defer(call).cancel_on(async {}).retry_when(|_| true, fixed(SECOND));
}
