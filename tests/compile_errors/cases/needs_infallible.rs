use std::time::Duration;

use persevere::prelude::*;

const SECOND: Duration = Duration::from_secs(1);

struct Point;

fn main() {
    let _ = async { Point }.timeout_each(SECOND);
    let _ = futures::stream::iter([Point]).timeout_total(SECOND);
    let _ = defer(|| async { Point });
}
