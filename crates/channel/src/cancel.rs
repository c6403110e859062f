//! Cancellation from another thread, and the deadline of a run.

use std::convert::Infallible;
use std::fmt;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Arc, Mutex, OnceLock, Weak};
use std::time::Duration;

use crate::error::{Error, Result};
use crate::system::{lock, spawn_thread};

type Callback = dyn Fn() + Send + Sync;

/// A handle that makes blocked and later calls return [`Error::Cancelled`].
///
/// Clones share one state, and cancellation cannot be undone.
#[derive(Clone, Default)]
pub struct CancellationToken(Arc<State>);

#[derive(Default)]
struct State {
    reason: OnceLock<Error>,
    callbacks: Mutex<Vec<Weak<Callback>>>,
    /// Dropping the sender stops the timer thread.
    deadline_timer: Mutex<Option<mpsc::Sender<Infallible>>>,
}

/// Keeps a cancellation callback registered until it is dropped.
pub(crate) struct CallbackGuard {
    _callback: Arc<Callback>,
}

impl CancellationToken {
    /// Creates a token that is not cancelled and has no deadline.
    pub fn new() -> Self {
        Self::default()
    }

    /// Cancels every operation that uses this token. Does not block.
    pub fn cancel(&self) {
        self.cancel_with(Error::Cancelled);
    }

    /// Cancels the token with [`Error::DeadlineExceeded`] once `deadline` has elapsed from now.
    /// Replaces any earlier deadline.
    pub fn set_deadline(&self, deadline: Duration) -> Result<()> {
        let (sender, receiver) = mpsc::channel();
        let state = Arc::downgrade(&self.0);
        spawn_thread("veilset-deadline", move || {
            if receiver.recv_timeout(deadline) == Err(RecvTimeoutError::Timeout)
                && let Some(state) = state.upgrade()
            {
                Self(state).cancel_with(Error::DeadlineExceeded { deadline });
            }
        })?;
        *lock(&self.0.deadline_timer) = Some(sender);
        Ok(())
    }

    /// Fails if the token is cancelled or its deadline has passed.
    pub fn check(&self) -> Result<()> {
        self.0.reason.get().cloned().map_or(Ok(()), Err)
    }

    /// Runs `callback` on cancellation, or now if the token is cancelled. It may run twice.
    pub(crate) fn on_cancel(&self, callback: impl Fn() + Send + Sync + 'static) -> CallbackGuard {
        let callback: Arc<Callback> = Arc::new(callback);
        let mut callbacks = lock(&self.0.callbacks);
        callbacks.retain(|registered| registered.strong_count() > 0);
        callbacks.push(Arc::downgrade(&callback));
        drop(callbacks);
        if self.check().is_err() {
            callback();
        }
        CallbackGuard { _callback: callback }
    }

    fn cancel_with(&self, reason: Error) {
        self.0.reason.get_or_init(|| reason);
        let callbacks = std::mem::take(&mut *lock(&self.0.callbacks));
        callbacks.iter().filter_map(Weak::upgrade).for_each(|callback| callback());
    }
}

impl fmt::Debug for CancellationToken {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("CancellationToken").field("reason", &self.0.reason.get()).finish()
    }
}
