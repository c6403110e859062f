//! What a benchmark prints, as a table or as JSON.

use std::fmt;

use serde::{Deserialize, Serialize};
use veilset::blocks::Backend;

use super::processes::PairTiming;
use crate::args::BenchArgs;
use crate::error::format_count;
use crate::measurement::{Measurements, READ_PHASE, WRITE_PHASE};
use crate::summary::format_shards;

/// The part of a party's report that the benchmark shows.
#[derive(Serialize, Deserialize)]
pub struct PartyFigures {
    protocol: String,
    role: String,
    shards: usize,
    items: usize,
    #[serde(flatten)]
    total: Traffic,
    phases: Vec<Phase>,
    measured: Measurements,
}

#[derive(Serialize, Deserialize)]
struct Phase {
    name: String,
    #[serde(flatten)]
    traffic: Traffic,
}

#[derive(Serialize, Deserialize)]
struct Traffic {
    seconds: f64,
    bytes_sent: u64,
    bytes_received: u64,
    rounds: u64,
}

pub struct RunFigures {
    pub timing: PairTiming,
    pub shared_count: usize,
    pub parties: [PartyFigures; 2],
}

impl RunFigures {
    fn get_protocol_seconds(&self) -> f64 {
        self.parties[0].total.seconds.max(self.parties[1].total.seconds)
    }
}

/// The run of median time.
#[derive(Serialize)]
pub struct Figures {
    operation: &'static str,
    protocol: String,
    kind: &'static str,
    items: usize,
    peer_items: usize,
    shared_items: usize,
    backend: &'static str,
    link: Option<String>,
    /// Whether `seconds` is `process_seconds` rather than `protocol_seconds`.
    files: bool,
    /// Whether the first side was a server, whose reading and preparing are not timed.
    serve: bool,
    seconds: f64,
    seconds_of_all_runs: Vec<f64>,
    protocol_seconds: f64,
    process_seconds: f64,
    /// User and system time of both whole processes.
    cpu_seconds: Option<f64>,
    shards: usize,
    /// Both directions, with TLS.
    wire_bytes: u64,
    rounds: u64,
    /// Of the party that needed more.
    peak_memory: Option<u64>,
    parties: [PartyFigures; 2],
}

impl Figures {
    pub fn new(args: &BenchArgs, mut runs: Vec<RunFigures>) -> Self {
        let get_seconds = |run: &RunFigures| {
            if args.files {
                run.timing.process_time.as_secs_f64()
            } else {
                run.get_protocol_seconds()
            }
        };
        runs.sort_by(|a, b| get_seconds(a).total_cmp(&get_seconds(b)));
        let seconds_of_all_runs = runs.iter().map(get_seconds).collect();
        let run = runs.swap_remove(runs.len() / 2);
        let [first, second] = &run.parties;
        Self {
            operation: args.operation.name(),
            protocol: first.protocol.clone(),
            kind: args.get_sample().to_kind().name(),
            items: first.items,
            peer_items: second.items,
            shared_items: run.shared_count,
            backend: Backend::current().name(),
            link: args.link.map(|link| link.to_string()),
            files: args.files,
            serve: args.serve,
            seconds: get_seconds(&run),
            seconds_of_all_runs,
            protocol_seconds: run.get_protocol_seconds(),
            process_seconds: run.timing.process_time.as_secs_f64(),
            cpu_seconds: run.parties.iter().map(|party| party.measured.cpu_seconds).sum(),
            shards: first.shards,
            wire_bytes: first.measured.wire_bytes_sent + second.measured.wire_bytes_sent,
            rounds: first.total.rounds.max(second.total.rounds),
            peak_memory: first
                .get_peak_memory(WRITE_PHASE)
                .max(second.get_peak_memory(WRITE_PHASE)),
            parties: run.parties,
        }
    }
}

pub fn to_mebibytes(bytes: u64) -> f64 {
    bytes as f64 / f64::from(1 << 20)
}

pub fn format_mebibytes(bytes: Option<u64>) -> String {
    bytes.map_or("-".into(), |bytes| format!("{:.0}", to_mebibytes(bytes)))
}

impl PartyFigures {
    pub fn list_phase_names(&self) -> impl Iterator<Item = &str> {
        self.phases.iter().map(|phase| phase.name.as_str())
    }

    /// Zero for a phase that this party does not have.
    pub fn get_phase_seconds(&self, name: &str) -> f64 {
        let phase = self.phases.iter().find(|phase| phase.name == name);
        phase.map_or(0.0, |phase| phase.traffic.seconds)
    }

    fn get_peak_memory(&self, phase: &str) -> Option<u64> {
        self.measured.peak_memory.get(phase).copied()
    }
}

impl fmt::Display for PartyFigures {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let write_row = |f: &mut fmt::Formatter<'_>, name: &str, traffic: &Traffic, peak| {
            let Traffic { seconds, rounds, .. } = traffic;
            let (sent, received) =
                (to_mebibytes(traffic.bytes_sent), to_mebibytes(traffic.bytes_received));
            let peak = format_mebibytes(peak);
            writeln!(
                f,
                "  {name:<20}{seconds:>9.3}{sent:>10.2}{received:>14.2}{rounds:>8}{peak:>17}"
            )
        };
        writeln!(f, "{:<22}  seconds  MiB sent  MiB received  rounds  peak MiB so far", self.role)?;
        writeln!(
            f,
            "  {READ_PHASE:<20}{:>58}",
            format_mebibytes(self.get_peak_memory(READ_PHASE))
        )?;
        for phase in &self.phases {
            write_row(f, &phase.name, &phase.traffic, self.get_peak_memory(&phase.name))?;
        }
        write_row(f, "all", &self.total, self.get_peak_memory(WRITE_PHASE))
    }
}

impl fmt::Display for Figures {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { operation, protocol, kind, backend, peer_items, shared_items, .. } = self;
        let link = self.link.as_deref().unwrap_or("loopback");
        writeln!(
            f,
            "{operation} by {protocol}{}: {} against {peer_items} {kind} items, {shared_items} shared; \
             {backend}, TLS over {link}\n",
            format_shards(self.shards),
            self.items
        )?;
        self.parties.iter().try_for_each(|party| writeln!(f, "{party}"))?;
        let span = if self.files { "whole processes, file to file" } else { "handshake to result" };
        write!(f, "time    {:.3} s, {span}", self.seconds)?;
        if self.serve {
            write!(f, ", for one client of a ready server")?;
        }
        if let all @ [fastest, .., slowest] = self.seconds_of_all_runs.as_slice() {
            write!(f, " (median of {}, from {fastest:.3} to {slowest:.3})", all.len())?;
        }
        if let Some(seconds) = self.cpu_seconds {
            write!(f, "\ncpu     {seconds:.2} s in both whole processes, user and system")?;
        }
        writeln!(
            f,
            "\nwire    {:.2} MiB in {}",
            to_mebibytes(self.wire_bytes),
            format_count(self.rounds, "round")
        )?;
        writeln!(
            f,
            "memory  {} MiB at the party that needs more",
            format_mebibytes(self.peak_memory)
        )?;
        write!(f, "result  equal to plain set arithmetic")
    }
}
