//! Starts this command again, once for each party.

use std::ffi::OsString;
use std::fmt::Display;
use std::io::{BufRead, BufReader};
use std::net::SocketAddr;
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{self, Receiver, Sender};
use std::time::{Duration, Instant};

use veilset::channel::LinkProfile;

use super::close_probe::CloseProbe;
use crate::error::{Error, Result, UsageError};
use crate::signal;
use crate::summary::{LISTENING_PREFIX, RESERVED_PREFIX};

pub fn wrap_error(error: impl Display) -> Error {
    Error::Benchmark(error.to_string())
}

/// The words that start this command: its executable, or an interpreter and a script.
pub struct OwnCommand(Vec<OsString>);

impl OwnCommand {
    /// They are what precedes the arguments of `invocation` among the process's own.
    pub fn find(invocation: &[OsString]) -> Result<Self> {
        let process_args = Vec::from_iter(std::env::args_os());
        match process_args.strip_suffix(&invocation[1..]) {
            Some([_]) => Ok(Self(vec![std::env::current_exe().map_err(wrap_error)?.into()])),
            // The interpreter as it was called: its real path would leave a virtual environment.
            Some(words @ [_, ..]) => Ok(Self(words.to_vec())),
            _ => Err(UsageError::BenchNotACommand.into()),
        }
    }

    pub fn create_command(&self) -> Command {
        let mut command = Command::new(&self.0[0]);
        command.args(&self.0[1..]);
        command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::piped());
        command
    }
}

/// What lies between the two processes.
#[derive(Clone, Copy)]
pub enum Route {
    Direct,
    Emulated(LinkProfile),
    CloseProbe,
}

pub struct PairTiming {
    /// From the start of the first process, or from when a server is ready, to the last exit.
    pub process_time: Duration,
    /// Only on [`Route::CloseProbe`].
    pub close_delay: Option<Duration>,
}

/// A party's index, and a line of its standard error or `None` at the end of it.
type Message = (usize, Option<String>);

/// A party, which does not outlive the benchmark.
struct Process {
    child: Child,
    stderr: String,
}

impl Process {
    fn spawn(command: &mut Command, side: usize, messages: Sender<Message>) -> Result<Self> {
        let child = command.spawn().map_err(wrap_error)?;
        let mut process = Self { child, stderr: String::new() };
        let stderr = BufReader::new(process.child.stderr.take().expect("standard error is piped"));
        let lines = stderr.lines().map_while(Result::ok).map(Some).chain([None]);
        let forward_lines = move || lines.for_each(|line| drop(messages.send((side, line))));
        std::thread::Builder::new().spawn(forward_lines).map_err(wrap_error)?;
        Ok(process)
    }

    /// Waits for the exit, and turns a failure into this command's own.
    fn check_exit_status(&mut self) -> Result<()> {
        let status = self.child.wait().map_err(wrap_error)?;
        let cause = self.stderr.split_once("error: ").map_or(&*self.stderr, |(_, cause)| cause);
        match status.code() {
            Some(0) => Ok(()),
            Some(2) => Err(UsageError::BenchFlags(cause.trim_end().to_owned()).into()),
            Some(130) => Err(Error::Interrupted),
            _ => Err(wrap_error(format_args!("a party ended with {status}: {}", cause.trim_end()))),
        }
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.child.kill().and_then(|()| self.child.wait()).ok();
    }
}

/// Returns the next line of any process, or `None` if one has exited successfully.
fn receive_line(messages: &Receiver<Message>, processes: &mut [Process]) -> Result<Option<String>> {
    loop {
        signal::check_cancelled()?;
        match messages.recv_timeout(signal::POLL_INTERVAL) {
            Ok((side, Some(line))) => {
                processes[side].stderr.extend([&line, "\n"]);
                return Ok(Some(line));
            }
            Ok((side, None)) => return processes[side].check_exit_status().map(|()| None),
            Err(_) => {}
        }
    }
}

/// Runs a listener and a connector to their ends.
pub fn run_pair([mut first, mut second]: [Command; 2], route: Route) -> Result<PairTiming> {
    let ((sender, messages), mut start_time) = (mpsc::channel(), Instant::now());
    let mut processes = vec![Process::spawn(first.arg("--listen=127.0.0.1:0"), 0, sender.clone())?];
    // A party names its port before it reads its list, so the two read concurrently. A server
    // names it once it is ready.
    let address: SocketAddr = loop {
        let line = receive_line(&messages, &mut processes)?;
        let line = line.ok_or_else(|| wrap_error("the listener named no port"))?;
        if let Some(address) = line.strip_prefix(RESERVED_PREFIX) {
            break address.parse().map_err(wrap_error)?;
        } else if let Some(address) = line.strip_prefix(LISTENING_PREFIX) {
            start_time = Instant::now();
            break address.parse().map_err(wrap_error)?;
        }
    };
    let (mut emulator, mut probe) = (None, None);
    let address = match route {
        Route::Direct => address,
        Route::Emulated(link) => emulator.insert(link.start_emulator(address)?).local_addr(),
        Route::CloseProbe => probe.insert(CloseProbe::start(address)?).address,
    };
    processes.push(Process::spawn(second.arg(format!("--connect={address}")), 1, sender)?);

    wait_for_exits(&messages, &mut processes)?;
    let process_time = start_time.elapsed();
    let close_delay = probe.map(CloseProbe::wait_for_close_delay).transpose()?;
    Ok(PairTiming { process_time, close_delay })
}

/// Runs `commands` to their ends, and returns the time from the first start to the last exit.
pub fn run_concurrently(mut commands: Vec<Command>) -> Result<Duration> {
    let ((sender, messages), start_time) = (mpsc::channel(), Instant::now());
    let spawn = |(index, command)| Process::spawn(command, index, sender.clone());
    let mut processes = commands.iter_mut().enumerate().map(spawn).collect::<Result<Vec<_>>>()?;
    wait_for_exits(&messages, &mut processes)?;
    Ok(start_time.elapsed())
}

fn wait_for_exits(messages: &Receiver<Message>, processes: &mut [Process]) -> Result<()> {
    for _ in 0..processes.len() {
        while receive_line(messages, processes)?.is_some() {}
    }
    Ok(())
}
