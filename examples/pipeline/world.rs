//! What the pipeline talks to: a feed that drops, and a bank that fails.

use std::{future::pending, time::Duration};

use async_stream::try_stream;
use futures::Stream;
use tokio::time::sleep;

pub const PAYMENTS: u64 = 40;

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Payment {
    pub offset: u64,
    pub account: char,
}

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum Fault {
    #[error("connection reset")]
    Reset,
    #[error("the bank is busy")]
    Busy,
    #[error("the payment is invalid")]
    Invalid,
}

/// The payments from `offset` on. Each connection drops after eleven.
pub async fn subscribe(offset: u64) -> Result<impl Stream<Item = Result<Payment, Fault>>, Fault> {
    Ok(try_stream! {
        for (offset, sent) in (offset..PAYMENTS).zip(0..) {
            sleep(Duration::from_millis(30)).await;
            if sent == 11 {
                Err(Fault::Reset)?;
            }
            yield Payment { offset, account: ['a', 'b', 'c', 'd', 'e'][offset as usize % 5] };
        }
    })
}

/// Some payments never succeed, and the first attempt at some others fails or hangs.
pub async fn charge(payment: Payment, attempt: u32) -> Result<(), Fault> {
    sleep(Duration::from_millis(40 + payment.offset * 37 % 90)).await;
    match (payment.offset, attempt) {
        (9 | 31, _) => Err(Fault::Invalid),
        (17, _) => Err(Fault::Busy),
        (4 | 26, 1) => pending().await,
        (offset, 1) if offset % 6 == 0 => Err(Fault::Busy),
        _ => Ok(()),
    }
}
