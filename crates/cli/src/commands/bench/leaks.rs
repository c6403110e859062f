//! `bench --leaks`: whether a clock shows the overlap, or the size of a padded list.

use std::fmt;

use serde::Serialize;
use veilset::blocks::Backend;

use super::figures::RunFigures;
use super::processes::{OwnCommand, Route};
use super::trial::Trial;
use crate::args::BenchArgs;
use crate::error::Result;

/// The size of the padded list that is compared with a full one.
const SMALL_ITEM_COUNT: usize = 1000;

/// Each pair of times holds medians, in seconds.
#[derive(Serialize)]
pub struct LeakFigures {
    kind: &'static str,
    backend: &'static str,
    runs: usize,
    items: usize,
    /// The first side's close delay for disjoint lists, and for equal ones.
    close_seconds: [f64; 2],
    /// The two true sizes of the second side, which pads to the larger.
    padded_items: [usize; 2],
    padded_phases: Vec<PhaseComparison>,
}

#[derive(Serialize)]
struct PhaseComparison {
    name: String,
    /// In the padded side's report, for each of `padded_items`.
    padded_side_seconds: [f64; 2],
    /// In the other side's report.
    peer_seconds: [f64; 2],
}

pub fn measure_leaks(args: &BenchArgs, own_command: &OwnCommand) -> Result<LeakFigures> {
    let (base, [item_count, _]) = (Trial::new(args), args.get_item_counts());
    // Alternating the two cases spreads the machine's drift over both.
    let compare_trials = |trials: [Trial; 2]| -> Result<[Vec<RunFigures>; 2]> {
        let mut runs = [Vec::new(), Vec::new()];
        for index in (0..2).cycle().take(2 * args.get_run_count()) {
            runs[index].push(trials[index].run_once(own_command)?);
        }
        Ok(runs)
    };
    let close_runs = compare_trials([0.0, 1.0].map(|overlap| {
        let mut trial = base;
        (trial.overlap, trial.route) = (overlap, Route::CloseProbe);
        trial
    }))?;
    let padded_items = [SMALL_ITEM_COUNT.min(item_count), item_count];
    let padded_runs = compare_trials(padded_items.map(|true_count| {
        let mut trial = base;
        (trial.item_counts[1], trial.pad_to) = (true_count, Some(item_count));
        trial
    }))?;

    let compare_phase = |name: &str| {
        let [peer_seconds, padded_side_seconds] = [0, 1]
            .map(|side| get_medians(&padded_runs, |run| run.parties[side].get_phase_seconds(name)));
        PhaseComparison { name: name.to_owned(), padded_side_seconds, peer_seconds }
    };
    Ok(LeakFigures {
        kind: args.get_sample().to_kind().name(),
        backend: Backend::current().name(),
        runs: args.get_run_count(),
        items: item_count,
        close_seconds: get_medians(&close_runs, |run| {
            run.timing.close_delay.expect("the route has a probe").as_secs_f64()
        }),
        padded_items,
        padded_phases: padded_runs[0][0].parties[1].list_phase_names().map(compare_phase).collect(),
    })
}

fn get_medians(cases: &[Vec<RunFigures>; 2], get_seconds: impl Fn(&RunFigures) -> f64) -> [f64; 2] {
    cases.each_ref().map(|runs| {
        let mut seconds = Vec::from_iter(runs.iter().map(&get_seconds));
        seconds.sort_by(f64::total_cmp);
        seconds[seconds.len() / 2]
    })
}

/// Two times in milliseconds, and the change from the first to the second.
fn format_pair([first, second]: [f64; 2]) -> String {
    let percent = if first > 0.0 { 100.0 * (second - first) / first } else { 0.0 };
    format!("{:>10.1}{:>10.1}{percent:>+8.0}%", 1e3 * first, 1e3 * second)
}

impl fmt::Display for LeakFigures {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { kind, backend, runs, items, padded_items: [small, full], .. } = self;
        let [disjoint, equal] = self.close_seconds.map(|seconds| 1e3 * seconds);
        writeln!(
            formatter,
            "{items} {kind} items; {backend}, TLS over loopback; medians of {runs}\n"
        )?;
        writeln!(
            formatter,
            "From the last data to the receiver's close: {disjoint:.1} ms for disjoint lists, \
             {equal:.1} ms for equal ones, a difference of {:.1} ms\n",
            (disjoint - equal).abs()
        )?;
        writeln!(formatter, "Milliseconds for each phase, with the sender padded to {full}:")?;
        writeln!(formatter, "{:<16}{:>29}{:>29}", "", "at the sender", "at the receiver")?;
        let sizes = format!("{small:>10}{full:>10}{:>9}", "change");
        write!(formatter, "{:<16}{sizes}{sizes}", "true size")?;
        self.padded_phases.iter().try_for_each(|phase| {
            let [own, peer] = [phase.padded_side_seconds, phase.peer_seconds].map(format_pair);
            write!(formatter, "\n{:<16}{own}{peer}", phase.name)
        })
    }
}
