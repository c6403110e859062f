//! A server and its clients.

use std::collections::HashSet;
use std::num::NonZeroUsize;
use std::sync::{Arc, Mutex};

use veilset::channel::{Channel, InterceptAction};
use veilset::lists::{ItemSet, Kind};
use veilset::server::Server;
use veilset::{
    Error, Failure, Job, Operation, OperationOutput, Options, Protocol, Recipient, Report, Union,
};

use crate::support::*;

fn get_table_protocol() -> Protocol {
    "pir-elgamal".parse().unwrap()
}

pub fn create_server<'a>(
    list: &'a ItemSet,
    batch: usize,
    options: &Options,
) -> Result<Server<'a>, Error> {
    Server::new(Job::new(Operation::Union, list, options.clone())?, batch, NonZeroUsize::MIN)
}

/// The server's outcome and the client's, and the messages that each sent.
pub fn run_client(
    server: &Server,
    list: &ItemSet,
    options: &Options,
) -> (Outcomes, [Vec<Vec<u8>>; 2]) {
    let options = Options { result: Recipient::Peer, ..options.clone() };
    let client = Job::new(Operation::Union, list, options).unwrap();
    let messages = Arc::new(Mutex::new([Vec::new(), Vec::new()]));
    let log = messages.clone();
    let (mut near, mut far) = Channel::pair_with_interceptor(move |direction, message| {
        log.lock().unwrap()[get_party_index(direction)].push(message.clone());
        InterceptAction::Deliver
    });
    let outcomes = std::thread::scope(|scope| {
        let served = scope.spawn(move || {
            server
                .negotiate(&mut near)
                .map_err(|error| Failure::new(error, Report::new("union")))?
                .run(&mut near)
        });
        let called = scope.spawn(move || client.run(&mut far));
        [served, called].map(|side| side.join().unwrap())
    });
    (outcomes, messages.lock().unwrap().clone())
}

pub fn get_union([served, called]: Outcomes) -> Union {
    assert!(matches!(called.unwrap().output, OperationOutput::Nothing));
    let OperationOutput::Union(union) = served.unwrap().output else { panic!("not a union") };
    union
}

/// Two clients have the same list, so a key, target, OT or mask that served twice would show as
/// bytes that come twice.
#[test]
fn only_the_table_serves_twice() {
    let (list, offered) = (create_numbered_set(0..200), create_numbered_set(195..205));
    for protocol in
        list_protocols_for(Operation::Union).filter(|protocol| protocol.is_all_or_nothing())
    {
        let options = create_options(protocol, Recipient::Me);
        let server = create_server(&list, 16, &options).unwrap();
        let [first, second] = [(); 2].map(|()| {
            let (outcomes, [sent, _]) = run_client(&server, &offered, &options);
            assert_eq!(get_numbers(&get_union(outcomes).all), Vec::from_iter(0..205), "{protocol}");
            // Of the handshake, only the table's seed is kept.
            let end = count_handshake_messages(&sent);
            [&sent[end - 1 - usize::from(server.has_table())..end - 1], &sent[end..]].concat()
        });
        let known: HashSet<_> =
            first.iter().flat_map(|message| message.as_chunks::<16>().0).collect();
        let repeats = |message: &&Vec<u8>| {
            message
                .as_chunks::<16>()
                .0
                .iter()
                .any(|piece| *piece != [0; 16] && known.contains(piece))
        };
        let repeated = Vec::from_iter(second.iter().filter(repeats));
        assert_eq!(server.has_table(), protocol == get_table_protocol());
        // The table's seed, dense cells, public key and cells, which at this size are sent whole.
        let table = if server.has_table() { &first[..4] } else { &[] };
        assert!(repeated.iter().copied().eq(table), "{protocol}: {} repeat", repeated.len());
    }
}

#[test]
fn each_server_has_its_own_table_and_every_client_looks_alike() {
    let (list, options) =
        (create_numbered_set(0..20_000), create_options(get_table_protocol(), Recipient::Me));
    let [first, second] = [(); 2].map(|()| create_server(&list, 8, &options).unwrap());
    let offers = [(&first, 19_996..20_004), (&first, 20_000..20_000), (&second, 30_000..30_001)];
    let [full, empty, elsewhere] = offers.map(|(server, offered)| {
        let (outcomes, messages) =
            run_client(server, &create_numbered_set(offered.clone()), &options);
        let added = Vec::from_iter(offered.filter(|&number| number >= 20_000));
        assert_eq!(get_numbers(&get_union(outcomes).added), added);
        messages
    });
    let lengths = |sent: &[Vec<Vec<u8>>; 2]| Vec::from_iter(sent.iter().flatten().map(Vec::len));
    assert!(lengths(&full) == lengths(&empty) && lengths(&full) == lengths(&elsewhere));
    // The seed comes before the confirmation, and the dense cells and the public key after it.
    let end = count_handshake_messages(&full[0]);
    assert!(
        [end - 2, end, end + 1]
            .into_iter()
            .all(|i| full[0][i] == empty[0][i] && full[0][i] != elsewhere[0][i])
    );
}

#[test]
fn auto_prepares_the_table_only_where_it_would_read_it() {
    let (list, offered) = (create_numbered_set(0..100_000), create_numbered_set(99_999..100_001));
    let at =
        |rate: &str| Options { bandwidth: rate.parse().unwrap(), ..Options::new(Recipient::Me) };
    let slow = create_server(&list, 16, &at("10mbit")).unwrap();
    let like_sized = create_server(&offered, 16, &at("10gbit")).unwrap();
    assert!(slow.has_table() && !like_sized.has_table());
    for (server, rate, added) in [(&slow, "1gbit", 1), (&like_sized, "1mbit", 0)] {
        let (outcomes, _) = run_client(server, &offered, &at(rate));
        let [served, called] = outcomes
            .each_ref()
            .map(|side| side.as_ref().unwrap().summary.report.protocol.as_deref().unwrap());
        assert!(served == called && (served == "pir-elgamal" || !server.has_table()));
        assert_eq!(get_union(outcomes).added.len(), added);
    }
}

#[test]
fn a_table_covers_and_may_be_padded() {
    let cases = [
        (Kind::Cidr, ["10.0.0.0/8", "10.1.0.0/16", "192.0.2.0/24"]),
        (Kind::Domain, ["example.com", "www.example.com", "example.org"]),
    ];
    for (kind, [own, covered, new]) in cases {
        let options = Options {
            subdomains: kind == Kind::Domain,
            ..create_options(get_table_protocol(), Recipient::Me)
        };
        let list = parse_set(kind, &[own]);
        let server =
            create_server(&list, 4, &Options { pad_to: Some(9), ..options.clone() }).unwrap();
        let (outcomes, _) = run_client(&server, &parse_set(kind, &[covered, new]), &options);
        assert!(
            server.has_table()
                && outcomes[1].as_ref().unwrap().summary.report.peer_items == Some(9)
        );
        assert_eq!(get_union(outcomes).added.to_strings(), [new]);
    }
}

#[test]
fn a_client_that_does_not_fit_announces_nothing_and_hears_no_size() {
    let (list, options) = (create_numbered_set(0..100), Options::new(Recipient::Me));
    let server = create_server(&list, 4, &options).unwrap();
    for (items, pad_to, problem) in [(5, None, "has 5 distinct"), (1, Some(5), "pad_to is 5")] {
        let (outcomes, messages) = run_client(
            &server,
            &create_numbered_set(0..items),
            &Options { pad_to, ..options.clone() },
        );
        let [served, called] = outcomes.map(|side| side.unwrap_err().to_string());
        assert!(called.contains(problem) && served.contains("more than 4 items"), "{called}");
        assert_eq!(messages.map(|sent| sent.len()), [1, 1]);
    }
}

#[test]
fn a_server_rejects_what_it_cannot_serve() {
    let list = create_numbered_set(0..100);
    let rejection =
        |batch, options| create_server(&list, batch, &options).err().unwrap().to_string();
    let ordinary = Options::new(Recipient::Me);
    assert!(
        rejection(4, create_options("dh".parse().unwrap(), Recipient::Me)).contains("cannot hide")
    );
    assert!(rejection(4, Options::new(Recipient::Both)).contains("alone"));
    assert!(rejection(0, ordinary.clone()).contains("batch is from 1"));
    assert!(
        rejection(1 << 30, Options { memory: Some(1 << 30), ..ordinary }).contains("at_once=1")
    );
}
