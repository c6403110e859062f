//! The outputs of a run's public-key OTs, from which all later base OTs derive.

use std::sync::Arc;

use zeroize::Zeroizing;

use crate::{Block, Buffer};

/// The number of base OTs that one OT extension needs.
pub const BASE_OT_COUNT: usize = 128;

/// One party's secret outputs of 128 random OTs.
#[derive(Clone)]
pub struct RootOts(pub(crate) Arc<RootPads>);

pub(crate) enum RootPads {
    Sender(Buffer<[Block; 2]>),
    Receiver { choices: Zeroizing<Block>, pads: Buffer<Block> },
}

impl From<RootPads> for RootOts {
    fn from(pads: RootPads) -> Self {
        Self(Arc::new(pads))
    }
}

impl RootOts {
    /// Returns the secrets as bytes, for this party's other processes.
    pub fn expose_secret(&self) -> Zeroizing<Vec<u8>> {
        Zeroizing::new(match &*self.0 {
            RootPads::Sender(pads) => pads.as_bytes().to_vec(),
            RootPads::Receiver { choices, pads } => {
                [bytemuck::bytes_of(&**choices), pads.as_bytes()].concat()
            }
        })
    }

    /// Reads the bytes of [`Self::expose_secret`], whose length shows the role.
    pub fn from_bytes(bytes: &[u8]) -> Option<Self> {
        let (blocks, []) = bytes.as_chunks() else { return None };
        let blocks = Buffer::collect(blocks.iter().copied().map(Block::from_ne_bytes));
        match &blocks[..] {
            [choices, pads @ ..] if pads.len() == BASE_OT_COUNT => {
                Some(RootPads::Receiver { choices: (*choices).into(), pads: pads.into() }.into())
            }
            pads if pads.len() == 2 * BASE_OT_COUNT => {
                Some(RootPads::Sender(pads.as_chunks().0.into()).into())
            }
            _ => None,
        }
    }
}
