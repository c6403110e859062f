//! The handshake between a server and a client. The server sends nothing that depends on its list,
//! not even its size, until it admits the client.

use veilset_channel::Channel;

use super::parameters::{self, INITIAL_MEMORY_CAP, ParametersMessage, SessionParameters};
use super::settings;
use crate::error::{Error, Mismatch, PeerViolation, Rejection, Result};
use crate::planner;
use crate::protocol::descriptor::TableSeed;
use crate::spec::{JobSpec, Parties, PartyParameters};
use crate::types::Recipient;

/// The phase in which a client waits for its turn.
const QUEUE_PHASE: &str = "queue";

/// The status code that is not a [`Rejection`].
const ADMITTED: u8 = 0;

/// A client's request that the server has not answered yet.
pub struct AdmissionRequest {
    messages: [ParametersMessage; 2],
    batch_size: usize,
}

/// Tells the client why there is no run, and returns the error that the client will show.
pub fn send_rejection(channel: &mut Channel, rejection: Rejection) -> Error {
    // A client that has disconnected needs no reason.
    channel.send_value(&(rejection as u8)).ok();
    rejection.into()
}

impl AdmissionRequest {
    /// At the server: compares the settings, states `batch_size` and reads the client's parameters.
    pub fn receive(channel: &mut Channel, spec: &JobSpec, batch_size: usize) -> Result<Self> {
        if settings::exchange_settings(channel, spec, Some(batch_size))?.is_some() {
            return Err(PeerViolation::UnexpectedBatchSize.into());
        }
        let peer = ParametersMessage::receive(channel).map_err(|error| match error {
            Error::Channel(veilset_channel::Error::Closed) => {
                Mismatch::ClientExceedsBatch { batch_size }.into()
            }
            error => error,
        })?;
        let messages = [ParametersMessage::new(spec, spec.get_parameters(), false)?, peer];
        let Parties { mut sender, mut receiver } = SessionParameters::new(spec, messages)?.parties;
        if sender.item_count != batch_size {
            let item_count = sender.item_count;
            return Err(PeerViolation::BatchSizeIgnored { item_count, batch_size }.into());
        }
        // A client that announces the cap may have any amount above it.
        if sender.memory_bytes >= INITIAL_MEMORY_CAP {
            sender.memory_bytes = u64::MAX;
        }
        receiver.memory_bytes = spec.memory_limit;
        let parties = Parties { sender, receiver };
        if planner::select_plan(spec, &parties).find_shortage(spec, &parties).is_some() {
            return Err(send_rejection(channel, Rejection::Memory));
        }
        channel.start_phase(QUEUE_PHASE);
        Ok(Self { messages, batch_size })
    }

    /// At the server: admits the client. `table_seed` is that of the prepared table, if any.
    pub fn admit(
        self,
        channel: &mut Channel,
        spec: &JobSpec,
        table_seed: Option<TableSeed>,
    ) -> Result<SessionParameters> {
        channel.send_value(&ADMITTED)?;
        channel.send(self.messages[0].as_bytes())?;
        let session = parameters::agree_on_resources(channel, spec, self.messages)?;
        let table_seed = table_seed.filter(|_| session.uses_table());
        table_seed.map(|seed| channel.send_value(&seed)).transpose()?;
        Ok(SessionParameters { batch_size: Some(self.batch_size), table_seed, ..session })
    }
}

/// At the client: the rest of the handshake, after a server has stated its `batch_size`.
pub(super) fn request_admission(
    channel: &mut Channel,
    spec: &JobSpec,
    batch_size: usize,
    is_dialer: bool,
) -> Result<SessionParameters> {
    if !spec.operation.adds_peer_items || spec.options.result != Recipient::Peer {
        return Err(PeerViolation::UnexpectedBatchSize.into());
    }
    let sizes = [(spec.list.item_count, false), (spec.options.pad_to.unwrap_or(0), true)];
    if let Some((item_count, is_padded)) = sizes.into_iter().find(|size| size.0 > batch_size) {
        return Err(Mismatch::BatchTooSmall { batch_size, item_count, is_padded }.into());
    }
    let padded = PartyParameters { item_count: batch_size, ..spec.get_parameters() };
    let local = ParametersMessage::new(spec, padded, is_dialer)?;
    channel.send(local.as_bytes())?;
    channel.start_phase(QUEUE_PHASE);
    let code: u8 = channel.recv_value()?;
    if code != ADMITTED {
        let unknown = PeerViolation::UnknownStatus { code };
        return Err(Rejection::from_repr(code).map_or(unknown.into(), Error::from));
    }
    let messages = [local, ParametersMessage::receive(channel)?];
    let session = parameters::agree_on_resources(channel, spec, messages)?;
    let table_seed = session.uses_table().then(|| channel.recv_value()).transpose()?;
    Ok(SessionParameters { batch_size: Some(batch_size), table_seed, ..session })
}
