use futures::stream;
use persevere::prelude::*;

fn main() {
    let _ = defer_connect(|| async { Ok::<_, u16>(stream::iter([Err::<u8, _>("reset")])) });
}
