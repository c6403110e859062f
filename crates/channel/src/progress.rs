//! Progress events and the tracing span of each phase.

use tracing::Span;

/// What an observer receives, for example to draw a progress bar.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ProgressEvent {
    /// A phase of this name has started.
    Phase(&'static str),
    /// The current phase has advanced.
    Progress {
        /// Units of work finished.
        done: u64,
        /// Units of work in the phase.
        total: u64,
    },
}

/// Reports the progress of a channel to its observer and to `tracing`.
#[derive(Default)]
pub(crate) struct ProgressReporter {
    pub observer: Option<Box<dyn FnMut(ProgressEvent) + Send>>,
    /// Open for the duration of the phase. It is not entered, as its owner may change threads.
    phase_span: Option<Span>,
    /// Set on all but one of a group's channels, so that each phase is reported once.
    pub is_disabled: bool,
}

impl ProgressReporter {
    pub fn report_event(&mut self, event: ProgressEvent) {
        if self.is_disabled {
            return;
        }
        if let ProgressEvent::Phase(name) = event {
            self.phase_span = None;
            self.phase_span = Some(tracing::info_span!(target: "veilset", "phase", name));
        }
        if let Some(observer) = &mut self.observer {
            observer(event);
        }
    }
}
