//! Decides which waiting clients form a run. A state machine without I/O.

use std::collections::BTreeMap;

use mio::Token;
use rustls::pki_types::{CertificateDer, UnixTime};

use super::hello::{Claim, TopicDigest};
use super::packet::{MemberMask, RejectionCode};
use crate::identity::PublicKey;
use crate::tls::verify::{CertificateVerifier, TlsRole};

/// The waiting clients whose chains are verified for one new client, newest first.
const MAX_CERTIFICATE_CANDIDATES: usize = 8;

/// What the server must do for its clients.
#[derive(Debug, PartialEq)]
pub(super) enum Action {
    SendPresence {
        client: Token,
        mask: MemberMask,
    },
    SendGroupMismatch {
        client: Token,
        member_index: u8,
    },
    DenyStart {
        client: Token,
        required_count: u8,
    },
    Reject {
        client: Token,
        code: RejectionCode,
    },
    /// Starts a run of these clients, each with its index. In a pair, the lower index is the TLS client.
    StartRun {
        members: Vec<(u8, Token)>,
    },
}

struct GroupClient {
    keys: Vec<PublicKey>,
    topic: TopicDigest,
    own_index: u8,
    min_members: u8,
}

struct CertificateClient {
    chain: Vec<CertificateDer<'static>>,
    verifier: CertificateVerifier,
}

/// The authenticated clients whose run has not started.
#[derive(Default)]
pub(super) struct Matcher {
    /// If not empty, the sorted key lists of the only groups that are served.
    allowed_groups: Vec<Vec<PublicKey>>,
    group_clients: BTreeMap<Token, GroupClient>,
    secret_clients: BTreeMap<Token, PublicKey>,
    certificate_clients: BTreeMap<Token, CertificateClient>,
}

impl Matcher {
    pub fn new(mut allowed_groups: Vec<Vec<PublicKey>>) -> Self {
        allowed_groups.iter_mut().for_each(|keys| keys.sort_unstable());
        Self { allowed_groups, ..Self::default() }
    }

    pub fn add_client(&mut self, client: Token, claim: Claim) -> Vec<Action> {
        let reject = |code| vec![Action::Reject { client, code }];
        let members = match claim {
            Claim::Group { keys, topic, own_index, min_members } => {
                return self
                    .add_group_client(client, GroupClient { keys, topic, own_index, min_members });
            }
            _ if !self.allowed_groups.is_empty() => return reject(RejectionCode::NotAllowed),
            Claim::Secret { key } => self.match_secret(client, key),
            Claim::Certificate { chain, trusted, peer_name } => {
                let Ok(verifier) = CertificateVerifier::new(trusted, peer_name) else {
                    return reject(RejectionCode::InvalidRequest);
                };
                self.match_certificate(client, CertificateClient { chain, verifier })
            }
        };
        match members {
            Some([first, second]) => {
                vec![Action::StartRun { members: vec![(0, first), (1, second)] }]
            }
            None => self.announce_unmatched_client(client),
        }
    }

    /// Tells two-party clients that another is waiting, which may be their peer with wrong credentials.
    fn announce_unmatched_client(&self, new_client: Token) -> Vec<Action> {
        let clients = self.secret_clients.keys().chain(self.certificate_clients.keys());
        let announce = |client, mask| Action::SendPresence { client, mask };
        match Vec::from_iter(clients.take(3))[..] {
            [_] => vec![announce(new_client, 0)],
            [&first, &second] => vec![announce(first, 1), announce(second, 1)],
            // Each of the others has received the mask 1 already.
            _ => vec![announce(new_client, 1)],
        }
    }

    /// Forgets `client`, if it is waiting.
    pub fn remove_client(&mut self, client: Token) -> Vec<Action> {
        self.secret_clients.remove(&client);
        self.certificate_clients.remove(&client);
        let removed = self.group_clients.remove(&client);
        removed.map(|removed| announce_presence(&self.find_members(&removed))).unwrap_or_default()
    }

    /// Starts the run of `client` if every present member accepts their number, or else removes it.
    pub fn request_start(&mut self, client: Token) -> Vec<Action> {
        let mut required_count = 2;
        if let Some(requester) = self.group_clients.get(&client) {
            let members = self.find_members(requester);
            let minimums = members.iter().map(|(_, member)| self.group_clients[member].min_members);
            required_count = minimums.fold(required_count, u8::max);
            if members.len() >= required_count.into() {
                return vec![self.start_group_run(members)];
            }
        }
        let mut actions = self.remove_client(client);
        actions.push(Action::DenyStart { client, required_count });
        actions
    }

    fn add_group_client(&mut self, client: Token, new: GroupClient) -> Vec<Action> {
        let mut actions = self.find_group_mismatches(client, &new);
        if !self.allowed_groups.is_empty() && !self.allowed_groups.contains(&new.keys) {
            actions.push(Action::Reject { client, code: RejectionCode::NotAllowed });
            return actions;
        }
        let mut members = self.find_members(&new);
        // The older connection of a member is probably dead, so the newer one replaces it.
        for (_, replaced) in members.extract_if(.., |(index, _)| *index == new.own_index) {
            self.group_clients.remove(&replaced);
            actions.push(Action::Reject { client: replaced, code: RejectionCode::Replaced });
        }
        members.push((new.own_index, client));
        let is_complete = members.len() == new.keys.len();
        self.group_clients.insert(client, new);
        actions.extend(announce_presence(&members));
        if is_complete {
            actions.push(self.start_group_run(members));
        }
        actions
    }

    /// Tells clients that list each other's keys, but not the same keys overall, about each other.
    fn find_group_mismatches(&self, client: Token, new: &GroupClient) -> Vec<Action> {
        let mut actions = Vec::new();
        for (&other_client, other) in &self.group_clients {
            if other.keys != new.keys
                && other.topic == new.topic
                && let Some(index_of_other) = new.find_index_of(other)
                && let Some(index_of_new) = other.find_index_of(new)
            {
                actions.push(Action::SendGroupMismatch { client, member_index: index_of_other });
                actions.push(Action::SendGroupMismatch {
                    client: other_client,
                    member_index: index_of_new,
                });
            }
        }
        actions
    }

    /// The waiting clients with the keys and the topic of `client`.
    fn find_members(&self, client: &GroupClient) -> Vec<(u8, Token)> {
        let members = self
            .group_clients
            .iter()
            .filter(|(_, member)| member.keys == client.keys && member.topic == client.topic);
        members.map(|(&client, member)| (member.own_index, client)).collect()
    }

    fn start_group_run(&mut self, members: Vec<(u8, Token)>) -> Action {
        for (_, client) in &members {
            self.group_clients.remove(client);
        }
        Action::StartRun { members }
    }

    fn match_secret(&mut self, client: Token, key: PublicKey) -> Option<[Token; 2]> {
        let peer = self.secret_clients.extract_if(.., |_, other_key| *other_key == key).next();
        if peer.is_none() {
            self.secret_clients.insert(client, key);
        }
        peer.map(|(peer, _)| [peer, client])
    }

    /// Returns the TLS client and the TLS server, if a waiting client and `new` accept each other.
    fn match_certificate(&mut self, client: Token, new: CertificateClient) -> Option<[Token; 2]> {
        let candidates = self.certificate_clients.iter().rev().filter(|(_, other)| {
            new.verifier.verify_name(&other.chain[0]).is_ok()
                && other.verifier.verify_name(&new.chain[0]).is_ok()
        });
        let found = candidates.take(MAX_CERTIFICATE_CANDIDATES).find_map(|(&peer, other)| {
            // A certificate may allow only one of the two roles.
            (other.can_connect_to(&new).then_some((peer, [peer, client])))
                .or_else(|| new.can_connect_to(other).then_some((peer, [client, peer])))
        });
        match found {
            Some((peer, _)) => self.certificate_clients.remove(&peer),
            None => self.certificate_clients.insert(client, new),
        };
        found.map(|(_, members)| members)
    }
}

impl GroupClient {
    /// The index of `other`'s own key among this client's keys.
    fn find_index_of(&self, other: &Self) -> Option<u8> {
        let index = self.keys.binary_search(&other.keys[usize::from(other.own_index)]);
        index.ok().map(|index| index as u8)
    }
}

impl CertificateClient {
    fn can_connect_to(&self, server: &Self) -> bool {
        let is_accepted = |subject: &Self, role, by: &Self| {
            by.verifier
                .verify_peer(role, &subject.chain[0], &subject.chain[1..], UnixTime::now())
                .is_ok()
        };
        is_accepted(server, TlsRole::Server, self) && is_accepted(self, TlsRole::Client, server)
    }
}

pub(super) fn create_mask(members: &[(u8, Token)]) -> MemberMask {
    members.iter().fold(0, |mask, (index, _)| mask | 1 << index)
}

fn announce_presence(members: &[(u8, Token)]) -> Vec<Action> {
    let mask = create_mask(members);
    members.iter().map(|&(_, client)| Action::SendPresence { client, mask }).collect()
}
