//! Two channels connected in memory: the outgoing queue of one is the incoming queue of the other.

use std::sync::{Arc, Mutex};

use crate::cancel::CancellationToken;
use crate::channel::{Channel, Transport};
use crate::error::{Error, Result};
use crate::queue::FrameQueues;
use crate::system::lock;

/// The direction of a message between the channels of [`Channel::pair_with_interceptor`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Direction {
    /// From the first channel of the pair to the second.
    FirstToSecond,
    /// From the second channel of the pair to the first.
    SecondToFirst,
}

/// What an interceptor does with a message.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum InterceptAction {
    /// Deliver the message, with any changes that the interceptor made.
    Deliver,
    /// Drop this message and all later ones in both directions. Earlier ones still arrive, and
    /// this send still succeeds; later calls fail with [`Error::Closed`].
    Disconnect,
}

pub(crate) type Interceptor =
    Arc<Mutex<dyn FnMut(Direction, &mut Vec<u8>) -> InterceptAction + Send>>;

impl Channel {
    /// Creates two channels connected in memory.
    pub fn pair() -> (Self, Self) {
        create_pair(Default::default(), None)
    }

    /// Like [`pair`](Self::pair), with an `interceptor` that sees each complete message as it is
    /// sent and may record it, modify it, or disconnect the pair. For tests.
    pub fn pair_with_interceptor(
        interceptor: impl FnMut(Direction, &mut Vec<u8>) -> InterceptAction + Send + 'static,
    ) -> (Self, Self) {
        create_pair(Default::default(), Some(Arc::new(Mutex::new(interceptor))))
    }
}

pub(crate) fn create_pair(
    [first_token, second_token]: [CancellationToken; 2],
    interceptor: Option<Interceptor>,
) -> (Channel, Channel) {
    let first = FrameQueues::default();
    let FrameQueues { outgoing: incoming, incoming: outgoing, pool } = first.clone();
    let second = FrameQueues { outgoing, incoming, pool };
    let create_channel = |queues: FrameQueues, direction, token| {
        let transport =
            MemoryTransport { queues: queues.clone(), direction, interceptor: interceptor.clone() };
        let mut channel = Channel::new(queues, Arc::new(transport), token);
        channel.is_responder = direction == Direction::SecondToFirst;
        channel
    };
    (
        create_channel(first, Direction::FirstToSecond, first_token),
        create_channel(second, Direction::SecondToFirst, second_token),
    )
}

struct MemoryTransport {
    queues: FrameQueues,
    direction: Direction,
    interceptor: Option<Interceptor>,
}

impl Transport for MemoryTransport {
    fn send_message(&self, message: &[u8]) -> Result<()> {
        let Some(interceptor) = &self.interceptor else {
            return self.queues.enqueue_message(message);
        };
        // Held until the message is queued, so that a disconnect never splits one.
        let mut interceptor = lock(interceptor);
        self.queues.outgoing.check_open()?;
        let mut message = message.to_vec();
        match interceptor(self.direction, &mut message) {
            InterceptAction::Deliver => return self.queues.enqueue_message(&message),
            InterceptAction::Disconnect => self.queues.close(Error::Closed),
        }
        Ok(())
    }

    fn wait_for_delivery(&self) -> Result<()> {
        Ok(())
    }

    fn disconnect(&self) {}

    fn interrupt(&self) {}

    fn wire_bytes(&self) -> Option<(u64, u64)> {
        None
    }
}
