use std::time::Duration;

use persevere::{Bulkhead, prelude::*};

async fn call() -> Result<u8, u16> {
    Ok(1)
}

fn main() {
    let _ = defer(call).bulkhead(&Bulkhead::new(1)).timeout_each(Duration::from_secs(1));
}
