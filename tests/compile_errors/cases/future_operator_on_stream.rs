use std::time::Duration;

use persevere::{prelude::*, schedule::fixed};

const SECOND: Duration = Duration::from_secs(1);

async fn call() -> Result<u8, u16> {
    Ok(1)
}

fn main() {
    let _ = defer(call).repeat(fixed(SECOND)).retry_until(|&n| n == 1, fixed(SECOND));
    let _ = futures::stream::iter([1]).into_chain().timeout_each_from(fixed(SECOND));
}
