//! Locks, threads and random bytes, with failures reported as errors.

use std::io;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::thread;

use crate::error::{Error, Result};

/// Locks `mutex`. A panic leaves no state of this crate inconsistent, so poisoning is ignored.
pub(crate) fn lock<T: ?Sized>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Starts a detached thread.
pub(crate) fn spawn_thread(name: &str, body: impl FnOnce() + Send + 'static) -> Result<()> {
    let thread = thread::Builder::new().name(name.into()).spawn(body);
    thread.map(drop).map_err(Error::from_resource("start a thread"))
}

/// Fills `bytes` from the system's random number generator.
pub(crate) fn fill_random(bytes: &mut [u8]) -> io::Result<()> {
    aws_lc_rs::rand::fill(bytes).map_err(|_| io::Error::other("the random number generator failed"))
}

/// Seeds the random number generator of TLS, which otherwise happens in the first handshake.
///
/// AWS-LC takes tens of milliseconds to gather its seed, so a short-lived process can call this on
/// another thread while it reads its input.
pub fn seed_random_generator() {
    // The first real use reports a failure.
    fill_random(&mut [0]).ok();
}

/// Returns a random nonce of `N` bytes.
pub(crate) fn generate_nonce<const N: usize>() -> Result<[u8; N]> {
    let mut nonce = [0; N];
    fill_random(&mut nonce).map_err(Error::from_resource("generate a nonce"))?;
    Ok(nonce)
}
