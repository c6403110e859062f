//! The framework of Zhang et al. (USENIX Security 2023, figure 7): membership from encryption.
//!
//! The receiver stores a ciphertext of "member" under each of its items, in an OKVS that looks
//! random. The sender decodes its own items there, and so has such a ciphertext for a member and a
//! random one else. Oblivious decryption-then-matching tells the receiver which, in a random order.

use veilset_blocks::okvs::Okvs;
use veilset_blocks::{Block, Buffer, Party, Result};

use super::descriptor::{MembershipBits, MembershipInput, MembershipProtocol, OutputKind};

/// A membership encryption, with its way to decrypt and match obliviously.
pub trait Scheme {
    /// The receiver's secret.
    type Key;
    /// What the sender keeps for one item.
    type Ciphertext: bytemuck::Pod;

    /// The receiver draws a key, and sends the store of its digests.
    fn send_store(party: &mut Party, okvs: &Okvs, digests: &[Block]) -> Result<Self::Key>;

    /// The sender receives the store, and decodes its digests.
    fn decode_store(
        party: &mut Party,
        okvs: &Okvs,
        digests: &[Block],
    ) -> Result<Buffer<Self::Ciphertext>>;

    /// The sender's side of decryption-then-matching.
    fn send_ciphertexts(party: &mut Party, ciphertexts: &[Self::Ciphertext]) -> Result<()>;

    /// The receiver's side, which returns a bit for each ciphertext.
    fn find_members(party: &mut Party, key: &Self::Key, count: usize) -> Result<Buffer<u64>>;
}

/// The membership test that a scheme gives.
pub const fn create_output_kind<S: Scheme>() -> OutputKind {
    OutputKind::OpenBits(MembershipProtocol {
        run_sender: run_sender::<S>,
        run_receiver: run_receiver::<S>,
    })
}

fn run_sender<S: Scheme>(party: &mut Party, input: &MembershipInput) -> Result<MembershipBits> {
    let okvs = Okvs::new(party, input.sizes.receiver, 1);
    let order = party.rng.random_permutation(input.digests.len());
    party.channel.start_phase("okvs");
    let ciphertexts = S::decode_store(party, &okvs, &Buffer::gather(input.digests, &order))?;
    party.channel.start_phase("decrypt");
    S::send_ciphertexts(party, &ciphertexts)?;
    Ok(MembershipBits::from_open_slots(order))
}

fn run_receiver<S: Scheme>(party: &mut Party, input: &MembershipInput) -> Result<MembershipBits> {
    let okvs = Okvs::new(party, input.sizes.receiver, 1);
    party.channel.start_phase("okvs");
    let key = S::send_store(party, &okvs, input.digests)?;
    party.channel.start_phase("decrypt");
    Ok(MembershipBits::from_receiver_shares(
        input.sizes.sender,
        S::find_members(party, &key, input.sizes.sender)?,
    ))
}
