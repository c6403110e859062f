//! One member's channels to all other members, and the attribution of failures.

use std::fmt;
use std::sync::{Arc, Mutex, OnceLock};

use bytemuck::Pod;

use super::host::HostedRelay;
use crate::cancel::CancellationToken;
use crate::channel::Channel;
use crate::error::{Error, MemberFault, Result};
use crate::meter::Meter;
use crate::progress::ProgressEvent;
use crate::system::lock;
use crate::transport::memory::{Direction, InterceptAction, Interceptor, create_pair};

/// The index of a member among those that take part in a run. All members use the same order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct PartyId(pub usize);

/// One member's view of a run: a [`Channel`] to each other member.
///
/// The channels' errors name the member that caused them. Finish with [`shutdown`](Self::shutdown).
/// Dropping the group instead [aborts](Self::abort) the run, and names the member whose channel
/// failed first or, if none did, this member.
pub struct Group {
    own_id: PartyId,
    member_names: Vec<String>,
    absent_names: Vec<String>,
    /// In the order of their peers' IDs.
    channels: Vec<Channel>,
    /// The name and the fault of the member behind the first error of any channel.
    first_fault: Arc<OnceLock<(String, MemberFault)>>,
    hosted_relay: Option<HostedRelay>,
}

type GroupInterceptor = dyn FnMut(PartyId, PartyId, &mut Vec<u8>) -> InterceptAction + Send;

impl Group {
    pub(super) fn new(
        own_id: PartyId,
        member_names: Vec<String>,
        absent_names: Vec<String>,
        mut channels: Vec<Channel>,
        hosted_relay: Option<HostedRelay>,
    ) -> Self {
        let first_fault = Arc::new(OnceLock::new());
        for (peer_id, channel) in list_peer_ids(own_id, member_names.len()).zip(&mut channels) {
            let (name, first_fault) = (member_names[peer_id.0].clone(), first_fault.clone());
            channel.error_mapper = Some(Box::new(move |error| {
                let error = error.attribute_to_member(&name);
                if let Some((member, fault)) = error.find_member_fault() {
                    first_fault.get_or_init(|| (member.to_owned(), fault));
                }
                error
            }));
        }
        channels[1..].iter_mut().for_each(|channel| channel.reporter.is_disabled = true);
        Self { own_id, member_names, absent_names, channels, first_fault, hosted_relay }
    }

    /// Creates a group of two from an established channel, which keeps its observer.
    ///
    /// # Panics
    /// If `own_id` is not 0 or 1.
    pub fn from_channel(channel: Channel, own_id: PartyId, member_names: [&str; 2]) -> Self {
        assert!(own_id.0 < 2, "own_id {} is out of range for two members", own_id.0);
        Self::new(own_id, member_names.map(String::from).into(), Vec::new(), vec![channel], None)
    }

    /// Creates the groups of `member_count` members named `member-1`, `member-2` and so on,
    /// connected in memory.
    ///
    /// # Panics
    /// If `member_count` is less than 2.
    pub fn create_in_memory(member_count: usize) -> Vec<Self> {
        Self::connect_in_memory(member_count, None)
    }

    /// Like [`create_in_memory`](Self::create_in_memory), with an `interceptor` that receives the
    /// sender, the recipient and the bytes of each message. For tests.
    pub fn create_in_memory_with_interceptor(
        member_count: usize,
        interceptor: impl FnMut(PartyId, PartyId, &mut Vec<u8>) -> InterceptAction + Send + 'static,
    ) -> Vec<Self> {
        Self::connect_in_memory(member_count, Some(Arc::new(Mutex::new(interceptor))))
    }

    fn connect_in_memory(
        member_count: usize,
        interceptor: Option<Arc<Mutex<GroupInterceptor>>>,
    ) -> Vec<Self> {
        assert!(member_count >= 2, "member_count {member_count} is less than 2");
        let tokens = Vec::from_iter((0..member_count).map(|_| CancellationToken::new()));
        let mut channels = Vec::from_iter((0..member_count).map(|_| Vec::new()));
        for second in 0..member_count {
            for first in 0..second {
                let pair_interceptor = interceptor.clone().map(|interceptor| {
                    Arc::new(Mutex::new(move |direction, message: &mut Vec<u8>| {
                        let (sender, recipient) = match direction {
                            Direction::FirstToSecond => (first, second),
                            Direction::SecondToFirst => (second, first),
                        };
                        lock(&interceptor)(PartyId(sender), PartyId(recipient), message)
                    })) as Interceptor
                });
                let pair_tokens = [first, second].map(|index| tokens[index].clone());
                let (first_channel, second_channel) = create_pair(pair_tokens, pair_interceptor);
                channels[first].push(first_channel);
                channels[second].push(second_channel);
            }
        }
        let names = Vec::from_iter((1..=member_count).map(|number| format!("member-{number}")));
        let create_group = |(index, channels)| {
            Self::new(PartyId(index), names.clone(), Vec::new(), channels, None)
        };
        channels.into_iter().enumerate().map(create_group).collect()
    }

    /// Declares the members of the group file that do not take part, for a group in memory.
    pub fn with_absent_names(mut self, absent_names: Vec<String>) -> Self {
        self.absent_names = absent_names;
        self
    }

    /// This member's ID.
    pub fn own_id(&self) -> PartyId {
        self.own_id
    }

    /// The number of members in the run, including this one.
    pub fn member_count(&self) -> usize {
        self.member_names.len()
    }

    /// The name of the member `id`.
    pub fn member_name(&self, id: PartyId) -> &str {
        &self.member_names[id.0]
    }

    /// The names of the members in the run, indexed by ID.
    pub fn member_names(&self) -> &[String] {
        &self.member_names
    }

    /// The names of the members of the group file that do not take part in this run.
    pub fn absent_names(&self) -> &[String] {
        &self.absent_names
    }

    /// The IDs of all other members, in ascending order.
    pub fn peer_ids(&self) -> impl Iterator<Item = PartyId> + Clone + use<> {
        list_peer_ids(self.own_id, self.member_count())
    }

    /// The channel to `peer_id`.
    ///
    /// # Panics
    /// If `peer_id` is this member's own ID or out of range.
    pub fn channel_mut(&mut self, peer_id: PartyId) -> &mut Channel {
        assert_ne!(peer_id, self.own_id, "a member has no channel to itself");
        &mut self.channels[peer_id.0 - usize::from(peer_id > self.own_id)]
    }

    /// Every other member's ID and channel, in ascending order of ID.
    pub fn channels_mut(&mut self) -> impl Iterator<Item = (PartyId, &mut Channel)> {
        self.peer_ids().zip(&mut self.channels)
    }

    /// Sends `values` as one message to every other member.
    pub fn broadcast<T: Pod>(&mut self, values: &[T]) -> Result<()> {
        // A failed channel must not keep the message from the remaining members.
        self.channels.iter_mut().map(|channel| channel.send(values)).fold(Ok(()), Result::and)
    }

    /// Starts a phase on every channel. See [`Channel::start_phase`].
    pub fn start_phase(&mut self, name: &'static str) {
        self.channels.iter_mut().for_each(|channel| channel.start_phase(name));
    }

    /// Reports to the observer that `done` of the current phase's `total` units are finished.
    pub fn report_progress(&mut self, done: u64, total: u64) {
        self.channels[0].report_progress(done, total);
    }

    /// Calls `observer` for each phase and progress report of the group or of its first channel.
    pub fn set_observer(&mut self, observer: Box<dyn FnMut(ProgressEvent) + Send>) {
        self.channels[0].set_observer(observer);
    }

    /// The traffic summed over all channels. A phase's rounds are the maximum over the channels.
    pub fn meter(&self) -> Meter {
        self.channels.iter().map(Channel::meter).fold(Meter::default(), Meter::merge_concurrent)
    }

    /// The token that cancels all of this member's channels.
    pub fn cancellation_token(&self) -> CancellationToken {
        self.channels[0].cancellation_token()
    }

    /// Ends the run, and makes the other members fail with an [`Error::Aborted`] that names
    /// `culprit` and its `fault`. Messages that are already queued are delivered first.
    pub fn abort(&mut self, culprit: PartyId, fault: MemberFault) {
        self.close_with_fault(self.member_name(culprit).into(), fault);
    }

    /// Like [`abort`](Self::abort), and names the member whose channel failed first or, if none
    /// did, this member.
    pub fn abort_with_first_fault(&mut self) {
        let own_fault = || (self.member_name(self.own_id).into(), MemberFault::Stopped);
        let (member, fault) = self.first_fault.get().cloned().unwrap_or_else(own_fault);
        self.close_with_fault(member, fault);
    }

    /// Shuts down every channel, and returns the first error. See [`Channel::shutdown`].
    ///
    /// A member that forwards for the others also waits until they have disconnected.
    pub fn shutdown(&mut self) -> Result<()> {
        self.channels.iter().for_each(|channel| channel.close_queues(Error::Closed));
        let result = self.channels.iter_mut().map(Channel::shutdown).fold(Ok(()), Result::and);
        if let Some(relay) = self.hosted_relay.take() {
            relay.wait_for_exit();
        }
        result
    }

    fn close_with_fault(&self, member: String, fault: MemberFault) {
        let reporter = self.member_name(self.own_id).into();
        let reason = Error::Aborted { reporter, member, fault };
        self.channels.iter().for_each(|channel| channel.close_queues(reason.clone()));
    }
}

impl Drop for Group {
    // Has no effect after `shutdown` or `abort`, since a queue keeps its first close reason.
    fn drop(&mut self) {
        self.abort_with_first_fault();
        self.channels.clear();
        if let Some(relay) = &self.hosted_relay {
            relay.linger_after_abort();
        }
    }
}

impl fmt::Debug for Group {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields = formatter.debug_struct("Group");
        fields.field("own_id", &self.own_id).field("member_names", &self.member_names);
        fields.finish_non_exhaustive()
    }
}

fn list_peer_ids(own_id: PartyId, member_count: usize) -> impl Iterator<Item = PartyId> + Clone {
    (0..member_count).map(PartyId).filter(move |&id| id != own_id)
}
