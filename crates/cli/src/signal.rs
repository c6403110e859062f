//! Signals and `--deadline`: a command stops promptly, but never while it is writing a file.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, LazyLock, Mutex, MutexGuard, Once, RwLock, RwLockReadGuard};
use std::time::Duration;

use signal_hook::consts::{SIGINT, SIGTERM};
use veilset::channel::{self, CancellationToken};

use crate::console::{self, lock};
use crate::error::{Error, Result};

/// Polling a flag is the one way to observe a signal that works on every platform.
pub const POLL_INTERVAL: Duration = Duration::from_millis(50);

type ExitHook = Box<dyn FnOnce(&Error) + Send>;

#[derive(Default)]
struct State {
    token: CancellationToken,
    stage: Stage,
    exit_hook: Option<ExitHook>,
}

#[derive(Default, PartialEq)]
enum Stage {
    /// The command does not check the token, so a signal or the deadline ends the process.
    #[default]
    Preparing,
    /// The first signal, or the deadline, only cancels the token.
    Cancellable,
    /// The deadline has no effect, and a signal ends the process.
    Finishing,
}

static STATE: LazyLock<Mutex<State>> = LazyLock::new(Mutex::default);
/// Each file that is being written holds a read lock.
static EXIT_LOCK: RwLock<()> = RwLock::new(());

fn lock_state() -> MutexGuard<'static, State> {
    lock(&STATE)
}

/// Starts handling signals, and starts the clock of `deadline`.
pub fn start_monitor(deadline: Option<Duration>) -> Result<()> {
    static STARTED: Once = Once::new();
    let token = CancellationToken::new();
    deadline.map_or(Ok(()), |deadline| token.set_deadline(deadline))?;
    *lock_state() = State { token, ..State::default() };
    // If the thread cannot start, signals keep their default effect.
    STARTED.call_once(|| {
        let has_signal = Arc::new(AtomicBool::new(false));
        let polled_flag = has_signal.clone();
        if std::thread::Builder::new().spawn(move || poll_signals(&polled_flag)).is_ok() {
            for signal in [SIGINT, SIGTERM].into_iter().chain(get_hangup_signal()) {
                signal_hook::flag::register(signal, has_signal.clone()).ok();
            }
        }
        // A write past `ulimit -f` then returns an error, and does not end the process.
        #[cfg(unix)]
        signal_hook::flag::register(signal_hook::consts::SIGXFSZ, Arc::default()).ok();
    });
    Ok(())
}

/// SIGHUP, unless the process was started with it ignored, as `nohup` does.
fn get_hangup_signal() -> Option<i32> {
    #[cfg(unix)]
    {
        use std::io::IsTerminal;

        use signal_hook::consts::SIGHUP;
        let mask = crate::measurement::read_process_status("SigIgn");
        let is_ignored = match mask.and_then(|mask| u64::from_str_radix(&mask, 16).ok()) {
            Some(ignored_signals) => ignored_signals >> (SIGHUP - 1) & 1 == 1,
            // `nohup` redirects standard error away from the terminal.
            None => !std::io::stderr().is_terminal(),
        };
        (!is_ignored).then_some(SIGHUP)
    }
    #[cfg(not(unix))]
    None
}

fn poll_signals(has_signal: &AtomicBool) {
    loop {
        std::thread::sleep(POLL_INTERVAL);
        let has_signal = has_signal.swap(false, Ordering::Relaxed);
        let mut state = lock_state();
        let error = match (&state.stage, state.token.check()) {
            (Stage::Cancellable, _) if has_signal => {
                state.stage = Stage::Finishing;
                state.token.cancel();
                continue;
            }
            _ if has_signal => Error::Interrupted,
            (Stage::Preparing, Err(error @ channel::Error::DeadlineExceeded { .. })) => {
                error.into()
            }
            _ => continue,
        };
        drop(state);
        exit_process(&error);
    }
}

/// Runs the exit hook, waits for the files that are being written, and exits with `error`.
pub fn exit_process(error: &Error) -> ! {
    let exit_hook = lock_state().exit_hook.take();
    exit_hook.into_iter().for_each(|hook| hook(error));
    let _no_writers = EXIT_LOCK.write();
    std::process::exit(console::print_error(error).into())
}

/// Sets what runs if the process is ended by [`exit_process`].
pub fn set_exit_hook(hook: impl FnOnce(&Error) + Send + 'static) {
    lock_state().exit_hook = Some(Box::new(hook));
}

/// From now on the deadline and the first signal only cancel the returned token, so that the
/// command can save its result and report what it disclosed. A second signal ends the process.
pub fn enter_cancellable_stage() -> CancellationToken {
    let mut state = lock_state();
    state.stage = Stage::Cancellable;
    state.token.clone()
}

/// Fails if a signal has arrived or the deadline has passed.
pub fn check_cancelled() -> Result<()> {
    Ok(lock_state().token.check()?)
}

/// Keeps [`exit_process`] from ending the process while the guard lives.
pub fn defer_exit() -> impl Drop {
    let guard: RwLockReadGuard<'static, ()> = EXIT_LOCK.read().expect("no writer returns");
    guard
}
