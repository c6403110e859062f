//! The state that a party keeps between an exchange and the release.

use std::collections::VecDeque;

use bytemuck::Pod;
use veilset_blocks::{Block, Buffer};

/// The serialised form of a typed state: its arrays, in the order of its fields, and then the
/// shares of the overlap for the release policies.
#[derive(Default)]
pub struct Checkpoint(VecDeque<Buffer<u8>>);

/// A state that converts to and from a [`Checkpoint`] without copying its arrays.
pub trait State: Sized {
    fn save(self, checkpoint: &mut Checkpoint);

    /// Returns `None` if the checkpoint was not made from this type.
    fn restore(checkpoint: &mut Checkpoint) -> Option<Self>;
}

impl<T: Pod> State for Buffer<T> {
    fn save(self, checkpoint: &mut Checkpoint) {
        checkpoint.0.push_back(self.cast());
    }

    fn restore(checkpoint: &mut Checkpoint) -> Option<Self> {
        let bytes = checkpoint.0.pop_front()?;
        bytes.len().is_multiple_of(size_of::<T>()).then(|| bytes.cast())
    }
}

/// Declares a struct whose fields are all [`State`], and implements that trait for it.
macro_rules! define_state {
    ($(#[$meta:meta])* pub struct $name:ident {
        $($(#[$field_meta:meta])* $visibility:vis $field:ident: $type:ty,)+
    }) => {
        $(#[$meta])*
        #[derive(Default)]
        pub struct $name {
            $($(#[$field_meta])* $visibility $field: $type,)+
        }

        impl $crate::checkpoint::State for $name {
            fn save(self, checkpoint: &mut $crate::checkpoint::Checkpoint) {
                $($crate::checkpoint::State::save(self.$field, checkpoint);)+
            }

            fn restore(checkpoint: &mut $crate::checkpoint::Checkpoint) -> Option<Self> {
                Some(Self { $($field: $crate::checkpoint::State::restore(checkpoint)?,)+ })
            }
        }
    };
}
pub(crate) use define_state;

impl Checkpoint {
    pub fn from_state(state: impl State, overlap_shares: Buffer<Block>) -> Self {
        let mut checkpoint = Self::default();
        state.save(&mut checkpoint);
        overlap_shares.save(&mut checkpoint);
        checkpoint
    }

    pub fn into_overlap_shares(mut self) -> Buffer<Block> {
        self.0.pop_back().unwrap_or_default().cast()
    }

    pub fn into_state<S: State>(mut self) -> crate::error::Result<S> {
        S::restore(&mut self).ok_or(crate::error::Error::InvalidCheckpoint)
    }

    /// Passes `write` the slices of the stored form, in which each array follows its length.
    pub fn write_slices<R>(&self, write: impl FnOnce(&[&[u8]]) -> R) -> R {
        let lengths = Vec::from_iter(self.0.iter().map(|array| (array.len() as u64).to_le_bytes()));
        let arrays = lengths.iter().zip(&self.0);
        write(&Vec::from_iter(arrays.flat_map(|(length, array)| [length.as_slice(), array])))
    }

    pub fn from_bytes(mut bytes: &[u8]) -> Option<Self> {
        let mut checkpoint = Self::default();
        while !bytes.is_empty() {
            let length: u64 = bytemuck::pod_read_unaligned(bytes.split_off(..8)?);
            checkpoint.0.push_back(bytes.split_off(..length as usize)?.into());
        }
        Some(checkpoint)
    }
}

impl Clone for Checkpoint {
    fn clone(&self) -> Self {
        Self(self.0.iter().map(|array| Buffer::from(&**array)).collect())
    }
}

impl State for Checkpoint {
    fn save(mut self, checkpoint: &mut Checkpoint) {
        checkpoint.0.append(&mut self.0);
    }

    fn restore(checkpoint: &mut Checkpoint) -> Option<Self> {
        Some(std::mem::take(checkpoint))
    }
}
