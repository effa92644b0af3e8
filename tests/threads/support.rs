use std::future::pending;
use std::pin::Pin;
use std::sync::{Arc, mpsc};
use std::task::{Context, Poll, Wake, Waker};
use std::time::Duration;

use persevere::{ErrorKind, prelude::*};
use tokio::runtime::{Builder, Runtime};

/// After this long, a wake-up is lost.
pub const PATIENCE: Duration = Duration::from_secs(60);
pub const HOUR: Duration = Duration::from_secs(3600);

pub const fn ms(millis: u64) -> Duration {
    Duration::from_millis(millis)
}

pub fn runtime(workers: usize) -> Runtime {
    Builder::new_multi_thread().worker_threads(workers).enable_time().build().unwrap()
}

pub fn in_task<T: Send + 'static>(
    runtime: &Runtime,
    work: impl FnOnce() -> T + Send + 'static,
) -> T {
    runtime.block_on(runtime.spawn(async { work() })).unwrap()
}

struct Signal(mpsc::Sender<()>);

impl Wake for Signal {
    fn wake(self: Arc<Self>) {
        let _ = self.0.send(());
    }
}

/// A call that only its deadline can end. It is polled by hand, with a new waker each time.
pub struct Hung {
    chain: Pin<Box<dyn Future<Output = Result<(), ErrorKind>> + Send>>,
    woken: mpsc::Receiver<()>,
}

impl Hung {
    /// Polls it once.
    pub fn start(limit: Duration) -> Self {
        let chain = async move {
            let error = pending::<()>().timeout_total(limit).await.unwrap_err();
            assert!(error.elapsed() >= limit, "it ended early");
            Err(error.kind())
        };
        let mut call = Self { chain: Box::pin(chain), woken: mpsc::channel().1 };
        assert!(call.poll().is_pending());
        call
    }

    pub fn poll(&mut self) -> Poll<Result<(), ErrorKind>> {
        let (signal, woken) = mpsc::channel();
        self.woken = woken;
        self.chain.as_mut().poll(&mut Context::from_waker(&Waker::from(Arc::new(Signal(signal)))))
    }

    pub fn is_woken(&self) -> bool {
        self.woken.try_recv().is_ok()
    }

    pub fn wait_for_wake_up(&self) {
        self.woken.recv_timeout(PATIENCE).expect("a wake-up was lost");
    }

    /// Polls it after each wake-up, and only then.
    pub fn expect_timeout(mut self) {
        loop {
            self.wait_for_wake_up();
            if let Poll::Ready(result) = self.poll() {
                return assert_eq!(result, Err(ErrorKind::TotalTimeout));
            }
        }
    }
}
