//! Figures for `bench` that differ between equal runs, and so are in no ordinary report.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

/// The names under which memory is recorded before and after the protocol's own phases.
pub const READ_PHASE: &str = "read";
pub const WRITE_PHASE: &str = "write";

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Measurements {
    pub wire_bytes_sent: u64,
    /// User and system time of the whole process. Linux only.
    pub cpu_seconds: Option<f64>,
    /// The process's peak resident memory up to the end of each phase. Linux only.
    pub peak_memory: BTreeMap<String, u64>,
    #[serde(skip)]
    current_phase: Option<&'static str>,
}

impl Measurements {
    /// Records the peak memory of the phase that ends.
    pub fn start_phase(&mut self, name: &'static str) {
        let previous = self.current_phase.replace(name).unwrap_or(READ_PHASE);
        self.peak_memory.extend(read_peak_memory().map(|bytes| (previous.to_owned(), bytes)));
    }

    pub fn finish(&mut self) {
        self.start_phase(WRITE_PHASE);
        self.cpu_seconds = read_cpu_seconds();
    }
}

/// A field of `/proc/self/status`, which only Linux has.
pub fn read_process_status(name: &str) -> Option<String> {
    let status = std::fs::read_to_string("/proc/self/status").ok()?;
    let value = status.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(':'))?;
    Some(value.trim().to_owned())
}

fn read_cpu_seconds() -> Option<f64> {
    const TICKS_PER_SECOND: f64 = 100.0;
    let status = std::fs::read_to_string("/proc/self/stat").ok()?;
    // User and system time are the 12th and 13th fields after the command's name.
    let ticks = status.rsplit_once(')')?.1.split_whitespace().skip(11).take(2);
    ticks.map(|ticks| Some(ticks.parse::<f64>().ok()? / TICKS_PER_SECOND)).sum()
}

/// `getrusage` is unsuitable, because its figure starts at the parent's peak.
fn read_peak_memory() -> Option<u64> {
    Some(read_process_status("VmHWM")?.strip_suffix(" kB")?.parse::<u64>().ok()? << 10)
}
