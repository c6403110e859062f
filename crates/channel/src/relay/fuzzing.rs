//! Entry points for fuzzing the relay's parsers. They are not part of the stable API.

use mio::Token;

use super::hello::Hello;
use super::matcher::{Action, Matcher};
use super::packet::{Packet, PacketBuffer, PacketKind};

/// Reads `input` as packets in reads of `read_bytes`, and passes them to a relay's matcher as if
/// each had a valid signature and came from the client in its index byte.
///
/// # Panics
/// If a packet or a hello does not survive re-encoding, or a run has a duplicate member.
pub fn check_packets(input: &[u8], read_bytes: usize) {
    let (mut buffer, mut matcher) = (PacketBuffer::default(), Matcher::default());
    let (mut remaining, mut encoded) = (input, Vec::new());
    loop {
        match buffer.pop_packet() {
            Ok(Some(packet)) => {
                packet.append_to(&mut encoded);
                apply_packet(&mut matcher, packet).iter().for_each(check_action);
            }
            Ok(None) if !remaining.is_empty() => {
                let byte_count =
                    buffer.read_from(&remaining[..read_bytes.clamp(1, remaining.len())]);
                remaining = &remaining[byte_count.expect("reading from memory does not fail")..];
            }
            _ => break,
        }
    }
    assert!(input.starts_with(&encoded));
    assert!(!matches!(Packet::parse(&input[encoded.len()..]), Ok(Some(_))));
}

fn apply_packet(matcher: &mut Matcher, packet: Packet) -> Vec<Action> {
    let client = Token(packet.index.into());
    if packet.kind == PacketKind::StartRequest {
        return matcher.request_start(client);
    }
    let mut actions = matcher.remove_client(client);
    Hello::verify_payload(packet.payload, &[]);
    if let Some(hello) = Hello::parse_body(packet.payload) {
        if let Ok(body) = hello.encode_body() {
            assert_eq!(Hello::parse_body(&body).as_ref(), Some(&hello));
        }
        actions.extend(matcher.add_client(client, hello.claim));
    }
    actions
}

fn check_action(action: &Action) {
    if let Action::StartRun { members } = action {
        assert!(members.len() >= 2);
        for (position, (index, client)) in members.iter().enumerate() {
            assert!(
                members[..position].iter().all(|other| other.0 != *index && other.1 != *client)
            );
        }
    }
}
