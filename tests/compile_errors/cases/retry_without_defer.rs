use std::time::Duration;

use persevere::{prelude::*, schedule::fixed};

const SECOND: Duration = Duration::from_secs(1);

async fn call() -> Result<u8, u16> {
    Ok(1)
}

fn main() {
    let _ = call().retry_when(|_| true, fixed(SECOND));
    let _ = call().timeout_each(SECOND).retry_when(|_| true, fixed(SECOND));
    let _ = futures::stream::iter([1]).retry_when(|_| true, fixed(SECOND));
    let _ = call().timeout_each(SECOND).repeat(fixed(SECOND));
}
