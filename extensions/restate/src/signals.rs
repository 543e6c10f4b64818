//! A run's signals, as a queue of durable promises. Only the run may write its state, and anyone
//! may resolve a promise, once.

use amphi_core::journal::Signal;
use restate_sdk::prelude::*;

pub fn promise(place: u64) -> String {
    format!("signal-{place}")
}

/// Puts a signal in the first free place.
pub async fn send(cx: &SharedWorkflowContext<'_>, signal: Signal) -> Result<(), TerminalError> {
    let mut place = 0;
    loop {
        // The places fill in order, so the search can take growing strides.
        let mut stride = 1;
        while cx.peek_promise::<Json<Signal>>(&promise(place + stride - 1)).await?.is_some() {
            (place, stride) = (place + stride, stride * 2);
        }
        if stride == 1 {
            cx.resolve_promise(&promise(place), Json(signal.clone()));
            // Another sender may have been first.
            if cx.promise::<Json<Signal>>(&promise(place)).await?.0.path == signal.path {
                return Ok(());
            }
        }
    }
}
