use persevere::{prelude::*, schedule::immediate};

async fn call() -> Result<u8, u16> {
    Ok(1)
}

async fn connect() -> Result<futures::stream::Empty<u8>, u16> {
    Ok(futures::stream::empty())
}

fn main() {
    let _ = defer_stream(|| connect()).retry_when(|_| true, immediate());
    let _ = (|| futures::stream::empty::<u8>()).retry_when(|_| true, immediate());
    let _ = defer(call).fallback(|_| true, 0u8);
    let _ = defer(call).fallback(|_| true, |_| 0u8);
    let _ = defer(call).fallback(|_| true, |_| Ok::<u8, u16>(0));
    let _ = defer(call).retry_when(|_| true, immediate()).before_retry_mut(|_, _| async { Ok(()) });
}
