//! One member's part in a run: prepared before connecting, then run over a [`Group`].

use veilset_blocks::multiparty::Member;
use veilset_blocks::{InvalidMessage, Prg, Security, with_buffer_pool};
use veilset_channel::group::{Group, PartyId};
use veilset_channel::{Channel, MemberFault};
use veilset_lists::Schema;

use super::handshake::{self, GroupParameters, Proposal};
use super::intersect::IntersectionInput;
use super::options::{GroupOptions, MemoryLimits, PROTOCOL_NAME};
use super::outcome::{GroupOutcome, PreviousStatus, Progress};
use super::sets::{ResultSet, SetBuilder};
use super::union::{self, Mode, UnionInput, UnionOutput};
use super::walk::context::Context;
use crate::alerts::{UnionInspector, Warning};
use crate::conclusion::RunSummary;
use crate::error::{Error, GroupError, JobError, Result, Setting};
use crate::handshake::settings;
use crate::input::BatchSource;
use crate::operation::Operation;
use crate::options::{get_memory_limit, run_in_thread_pool};
use crate::report::{Failure, Report};
use crate::types::{MAX_ITEMS, Recipient};

const MEMBER_COUNTS: std::ops::RangeInclusive<usize> = 2..=32;

/// A union or an intersection of one member's list with those of a group.
///
/// Creating the job does all work whose time follows the list's size, so create it before connecting.
pub struct GroupJob<'a> {
    schema: Schema,
    item_count: usize,
    options: GroupOptions,
    limits: MemoryLimits,
    input: Input<'a>,
    #[cfg(test)]
    pub(super) overrides: Overrides,
}

/// What only tests may change.
#[cfg(test)]
#[derive(Clone, Copy, Default)]
pub(super) struct Overrides {
    pub nonce: Option<[u8; 32]>,
    pub max_tag_bits: Option<u32>,
    pub min_filtered_batch_len: Option<usize>,
    pub tag_counter: Option<&'static std::sync::atomic::AtomicUsize>,
}

enum Input<'a> {
    Union(Box<UnionInput<'a>>),
    Intersection(IntersectionInput<'a>),
}

/// What the members have opened and confirmed.
struct Opened {
    result: SetBuilder,
    previous_counts: Vec<u8>,
    previous_status: PreviousStatus,
}

impl<'a> GroupJob<'a> {
    /// Prepares an [`Operation::Union`] or an [`Operation::Intersect`] of `items`.
    pub fn new(
        operation: Operation,
        items: &'a dyn BatchSource,
        options: GroupOptions,
    ) -> Result<Self> {
        Self::prepare(operation, items, None, options)
    }

    /// Prepares a union that updates the group's `previous` one, so that only changes cost the full
    /// price. If `previous` is empty or differs between any members, all run in full.
    pub fn with_previous(
        items: &'a dyn BatchSource,
        previous: &'a dyn BatchSource,
        options: GroupOptions,
    ) -> Result<Self> {
        Self::prepare(Operation::Union, items, Some(previous), options)
    }

    fn prepare(
        operation: Operation,
        items: &'a dyn BatchSource,
        previous: Option<&'a dyn BatchSource>,
        options: GroupOptions,
    ) -> Result<Self> {
        let (schema, item_count) = (items.schema(), items.item_count());
        if items.as_records().is_some() {
            let (option, operation) = ("match_any", operation.name());
            let reason = "several keys, several values and groups of rows are for two parties";
            return Err(JobError::NotApplicable { option, operation, reason }.into());
        }
        options.validate(operation, schema)?;
        if previous.is_some_and(|previous| previous.schema() != schema) {
            return Err(GroupError::PreviousSchema.into());
        } else if previous.map_or(0, BatchSource::item_count).max(item_count) > MAX_ITEMS {
            return Err(JobError::TooManyItems { max_items: MAX_ITEMS }.into());
        }
        let spill = options.spill.clone().filter(|_| !union::is_covering(items, &options));
        let limits = MemoryLimits { total_bytes: get_memory_limit(options.memory), spill };
        let input = run_in_thread_pool(options.threads, || match operation {
            Operation::Union => UnionInput::new(items, previous, &options, &limits)
                .map(|input| Input::Union(Box::new(input))),
            _ => IntersectionInput::new(items, options.pad_to, &limits).map(Input::Intersection),
        })??;
        Ok(Self {
            schema,
            item_count,
            options,
            limits,
            input,
            #[cfg(test)]
            overrides: Overrides::default(),
        })
    }

    /// Whether the other members do not learn the size of this member's list.
    pub fn hides_size(&self) -> bool {
        matches!(self.input, Input::Union(_)) || self.options.pad_to.is_some()
    }

    /// The report of a run of this job that has not connected.
    pub fn create_report(&self) -> Report {
        let (operation, protocol) = self.get_names();
        Report {
            protocol: Some(protocol.to_owned()),
            security: Some(Security::SemiHonest.name().to_owned()),
            kind: Some(self.schema.kind.name().to_owned()),
            result: Some(Recipient::Both.name().to_owned()),
            items: Some(self.item_count),
            ..Report::new(operation)
        }
    }

    /// Runs the job with the other members' jobs. It shuts `group` down before any work that
    /// follows this member's list. After an error it aborts `group`, and names the member at fault.
    pub fn run(&self, group: &mut Group) -> Result<GroupOutcome, Failure> {
        let (mut progress, mut meter) = (Progress::default(), None);
        let result = run_in_thread_pool(self.options.threads, || {
            let opened = with_buffer_pool(|| self.run_protocol(group, &mut progress))?;
            let closed = group.shutdown();
            meter = Some(group.meter());
            let Opened { result, previous_counts, previous_status } = opened;
            let output = self.assemble_output(result, &previous_counts, group.member_names())?;
            Ok((output, previous_status, closed))
        });
        let result = result.flatten().inspect_err(|error| abort_run(group, error));

        let meter = meter.unwrap_or_else(|| group.meter());
        let mut report = self.describe_run(group, &progress);
        report.add_meter(&meter);
        let (output, previous_status, closed) = match result {
            Ok(result) => result,
            Err(error) => return Err(Failure::new(error, report)),
        };
        let UnionOutput { all, added, removed, inspector } = output;
        let mut warnings = inspector.get_warnings();
        warnings.extend(closed.err().map(|error| Warning::CloseUnconfirmed(error.into())));
        let (policy_violation, wire_bytes_sent) =
            (inspector.get_policy_violation(), meter.wire_bytes_sent);
        let summary = RunSummary { report, warnings, policy_violation, wire_bytes_sent };
        Ok(GroupOutcome { all, added, removed, previous_status, summary })
    }

    /// Like [`GroupJob::run`], for two parties on one `channel`, of which exactly one must be the
    /// [responder](Channel::is_responder). Errors name them `responder` and `initiator`.
    pub fn run_over_channel(&self, channel: Channel) -> Result<GroupOutcome, Failure> {
        let own_id = PartyId(usize::from(!channel.is_responder()));
        self.run(&mut Group::from_channel(channel, own_id, ["responder", "initiator"]))
    }

    /// The names of the operation and of the protocol.
    fn get_names(&self) -> (&'static str, &'static str) {
        match self.input {
            Input::Union(_) => (Operation::Union.name(), PROTOCOL_NAME),
            Input::Intersection(_) => (Operation::Intersect.name(), "opprf"),
        }
    }

    fn create_proposal(&self) -> Result<Proposal> {
        let ((operation, protocol), options) = (self.get_names(), &self.options);
        let mut settings =
            settings::list_settings(operation, self.schema, options.subdomains, protocol);
        let with_counts = if options.with_counts { "on" } else { "off" };
        settings.push((Setting::Option("with_counts"), "--with-counts", with_counts.to_owned()));
        settings.push((Setting::Option("widest"), "--widest", options.get_widest().to_string()));
        let (has_previous, item_count) = match &self.input {
            Input::Union(input) => (input.has_previous(), 0),
            Input::Intersection(input) => (false, input.get_announced_count()),
        };
        let nonce = Prg::from_os()?.random_value();
        #[cfg(test)]
        let nonce = self.overrides.nonce.unwrap_or(nonce);
        let part_item_count = self.limits.get_part_item_count();
        let post_quantum = options.post_quantum;
        Ok(Proposal { settings, has_previous, part_item_count, item_count, post_quantum, nonce })
    }

    fn run_protocol(&self, group: &mut Group, progress: &mut Progress) -> Result<Opened> {
        if !MEMBER_COUNTS.contains(&group.member_count()) {
            return Err(GroupError::MemberCount { member_count: group.member_count() }.into());
        }
        let parameters =
            handshake::negotiate_parameters(group, &self.create_proposal()?, progress)?;
        progress.post_quantum = Some(parameters.post_quantum);
        let opened = self.open_result(group, &parameters, progress);
        let (opened, digest) = opened.map_err(|error| name_member(group, error))?;
        progress.is_complete = true;
        handshake::confirm_result(group, &parameters.seed, &digest)?;
        Ok(opened)
    }

    fn select_mode(&self, absent_members: Vec<String>, status: &PreviousStatus) -> Result<Mode> {
        let is_update = *status == PreviousStatus::Matched;
        match (absent_members.is_empty(), is_update) {
            (true, false) => Ok(Mode::Full),
            (true, true) => Ok(Mode::Update),
            (false, true) if !self.options.with_counts => Ok(Mode::Extend),
            _ => {
                let outdated_members = match status {
                    PreviousStatus::Differed { member_names } => member_names.clone(),
                    _ => Vec::new(),
                };
                let with_counts = is_update;
                Err(GroupError::AbsentMembers { absent_members, outdated_members, with_counts }
                    .into())
            }
        }
    }

    /// Returns what was opened, and the digest to confirm.
    fn open_result(
        &self,
        group: &mut Group,
        parameters: &GroupParameters,
        progress: &mut Progress,
    ) -> Result<(Opened, [u8; 32])> {
        let (own_index, member_names) = (group.own_id().0, group.member_names().to_vec());
        let absent_names = group.absent_names().to_vec();
        let channels = group.channels_mut().map(|(_, channel)| channel);
        let mut member = Member::new(own_index, channels, &parameters.seed)?;
        member.set_post_quantum(parameters.post_quantum);
        let (previous_digest, previous_status) = match &self.input {
            Input::Union(input) => {
                member.start_phase("set-up");
                member.run_base_ots()?;
                let digest = input.get_previous_digest();
                let status =
                    handshake::compare_previous(&mut member, &member_names, parameters, digest)?;
                (digest, status)
            }
            Input::Intersection(_) => (None, PreviousStatus::NotUsed),
        };
        let mode = self.select_mode(absent_names, &previous_status)?;
        let Self { schema, options, limits, .. } = self;
        let mut context =
            Context::new(member, &member_names, parameters, *schema, options, limits, progress);
        #[cfg(test)]
        {
            let Overrides { max_tag_bits, min_filtered_batch_len, .. } = self.overrides;
            context.tag_counter = self.overrides.tag_counter;
            context.budget.max_tag_bits = max_tag_bits.unwrap_or(context.budget.max_tag_bits);
            context.min_filtered_batch_len =
                min_filtered_batch_len.unwrap_or(context.min_filtered_batch_len);
        }
        let previous_counts = match &self.input {
            Input::Union(input) => input.open_union(&mut context, mode),
            Input::Intersection(input) => input
                .open_intersection(&mut context, &parameters.item_counts, limits)
                .map(|()| Vec::new()),
        };
        context.progress.is_released |= context.member.get_opening_count() > 0;
        // After a contradiction in opened values too: the echoes tell whether all members saw it,
        // and they let each member reach its own error before any aborts.
        if matches!(previous_counts, Ok(_) | Err(Error::Group(_))) {
            context.member.check_echoes()?;
        }
        let digest = context.compute_result_digest(previous_digest.filter(|_| mode != Mode::Full));
        Ok((
            Opened { result: context.result, previous_counts: previous_counts?, previous_status },
            digest,
        ))
    }

    fn assemble_output(
        &self,
        result: SetBuilder,
        previous_counts: &[u8],
        member_names: &[String],
    ) -> Result<UnionOutput> {
        match &self.input {
            Input::Union(input) => input.assemble_output(
                result,
                previous_counts,
                member_names,
                &self.options,
                &self.limits,
            ),
            Input::Intersection(input) => Ok(UnionOutput {
                all: input.assemble_output(result, member_names)?,
                added: ResultSet::create_empty(self.schema),
                removed: ResultSet::create_empty(self.schema),
                inspector: UnionInspector::default(),
            }),
        }
    }

    fn describe_run(&self, group: &Group, progress: &Progress) -> Report {
        let mut disclosed = Vec::from_iter(
            progress.has_sent_settings.then(|| "the settings of the run".to_owned()),
        );
        disclosed.extend(match &self.input {
            Input::Union(input) => {
                progress.describe_union(input.has_previous(), self.options.with_counts)
            }
            Input::Intersection(input) => progress
                .describe_intersection(input.get_announced_count(), self.options.pad_to.is_some()),
        });
        Report {
            shards: Some(progress.part_count.max(1)),
            post_quantum: progress.post_quantum,
            released: progress.is_released,
            disclosed,
            members: Some(group.member_names().to_vec()),
            absent_members: Some(group.absent_names().to_vec()),
            opened_items: Some(progress.opened_item_count),
            ..self.create_report()
        }
    }
}

/// Runs 2 to 32 jobs with each other in this process, without a network.
pub fn run_locally(jobs: &[&GroupJob]) -> Vec<Result<GroupOutcome, Failure>> {
    if !MEMBER_COUNTS.contains(&jobs.len()) {
        let error = Error::from(GroupError::MemberCount { member_count: jobs.len() });
        return jobs
            .iter()
            .map(|job| Err(Failure::new(error.clone(), job.create_report())))
            .collect();
    }
    run_in_groups(jobs, Group::create_in_memory(jobs.len()))
}

/// Runs each of `jobs` over its element of `groups`, on a thread of its own.
pub(super) fn run_in_groups(
    jobs: &[&GroupJob],
    groups: Vec<Group>,
) -> Vec<Result<GroupOutcome, Failure>> {
    std::thread::scope(|scope| {
        let threads = jobs
            .iter()
            .zip(groups)
            .map(|(job, mut group)| scope.spawn(move || job.run(&mut group)));
        let threads = Vec::from_iter(threads).into_iter();
        threads
            .map(|thread| thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
            .collect()
    })
}

/// Replaces the member index in a building block's error by that member's name.
fn name_member(group: &Group, error: Error) -> Error {
    let Error::Block(veilset_blocks::Error::InvalidMemberMessage { member_index, defect }) = error
    else {
        return error;
    };
    match defect {
        InvalidMessage::TranscriptMismatch => handshake::create_equivocation(group, member_index),
        _ => handshake::create_violation(group, member_index, defect),
    }
}

/// Tells the other members whom to name for `error`.
fn abort_run(group: &mut Group, error: &Error) {
    let (culprit, fault) = match error {
        Error::Group(GroupError::SettingMismatch { values, .. }) => {
            (values.last().and_then(|(_, names)| names.first()), MemberFault::SettingsMismatch)
        }
        Error::Group(GroupError::RosterMismatch { member }) => {
            (Some(member), MemberFault::SettingsMismatch)
        }
        Error::Group(
            GroupError::InvalidMessage { member, .. }
            | GroupError::Equivocation { opener: member, .. }
            | GroupError::Inconsistent { opener: member, .. },
        ) => (Some(member), MemberFault::ProtocolViolation),
        _ => (None, MemberFault::Stopped),
    };
    match group.member_names().iter().position(|name| Some(name) == culprit) {
        Some(index) => group.abort(PartyId(index), fault),
        None => group.abort_with_first_fault(),
    }
}
