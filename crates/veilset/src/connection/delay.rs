//! Rounds up the time at which a party connects, which otherwise follows the size of its list.

use std::net::SocketAddr;
use std::time::{Duration, Instant};

use veilset_channel::CancellationToken;

use crate::error::Result;

/// The steps double from one second up to this, which also bounds the delay.
const MAX_STEP_SECONDS: u64 = 16;

const CANCELLATION_POLL_INTERVAL: Duration = Duration::from_millis(50);

/// Sleeps until the time since `start_time` reaches the next step.
pub(super) fn wait_for_next_step(start_time: Instant, token: &CancellationToken) -> Result<()> {
    let end_time = start_time + round_up_duration(start_time.elapsed());
    while let Some(remaining) = end_time.checked_duration_since(Instant::now()) {
        token.check()?;
        std::thread::sleep(remaining.min(CANCELLATION_POLL_INTERVAL));
    }
    Ok(())
}

fn round_up_duration(elapsed: Duration) -> Duration {
    let seconds = elapsed.as_secs() + 1;
    Duration::from_secs(seconds.next_power_of_two().min(seconds.next_multiple_of(MAX_STEP_SECONDS)))
}

pub(super) fn is_loopback(address: &str) -> bool {
    address.starts_with("localhost:")
        || address.parse::<SocketAddr>().is_ok_and(|address| address.ip().is_loopback())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn durations_round_up_to_a_few_steps() {
        let milliseconds = [0, 999, 1000, 2001, 7999, 8000, 16_000, 33_000, 600_000];
        let steps =
            milliseconds.map(|time| round_up_duration(Duration::from_millis(time)).as_secs());
        assert_eq!(steps, [1, 1, 2, 4, 8, 16, 32, 48, 608]);
    }

    #[test]
    fn the_wait_ends_at_the_step_or_on_cancellation() {
        let (start_time, token) =
            (Instant::now() - Duration::from_millis(900), CancellationToken::new());
        wait_for_next_step(start_time, &token).unwrap();
        assert!(start_time.elapsed() >= Duration::from_secs(1));
        token.cancel();
        assert!(wait_for_next_step(Instant::now(), &token).is_err());
    }

    #[test]
    fn only_addresses_of_this_machine_are_loopback() {
        assert!(["127.0.0.1:7000", "[::1]:7000", "localhost:7000"].into_iter().all(is_loopback));
        assert!(
            !["0.0.0.0:7000", "192.0.2.1:7000", "localhost.example:7000"]
                .into_iter()
                .any(is_loopback)
        );
    }
}
