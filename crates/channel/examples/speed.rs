//! Measures channels over loopback TLS, with all parties in this process.
//!
//! - `speed stream BYTES` transfers 2 GiB in messages of that size; `time` shows the CPU cost.
//! - `speed latency` times a small round trip, and a whole connection.
//! - `speed group MEMBERS MIB` times a group's setup, a round of small messages, and the transfer
//!   of that many MiB in total, all through a relay.

use std::error::Error;
use std::num::NonZeroUsize;
use std::thread;
use std::time::Instant;

use veilset_channel::group::{Group, GroupConfig, GroupFile};
use veilset_channel::relay::{self, RelayOptions};
use veilset_channel::{
    Channel, ConnectionOptions, Credentials, Identity, Listener, Result, Secret, connect,
};

const STREAM_BYTES: usize = 2 << 30;
const ROUND_TRIP_COUNT: u32 = 20_000;
const CONNECTION_COUNT: u32 = 200;
const GROUP_ROUND_COUNT: u32 = 200;
const GROUP_MESSAGE_BYTES: usize = 256 << 10;

type Party<'a> = &'a (dyn Fn(&mut Channel) -> Result<()> + Sync);

fn main() -> Result<(), Box<dyn Error>> {
    let credentials = Credentials::from_secret(&Secret::generate()?);
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    match arguments.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        ["stream", bytes] => measure_stream(&credentials, bytes.parse::<NonZeroUsize>()?.get())?,
        ["latency"] => measure_latency(&credentials)?,
        ["group", members, mebibytes] => measure_group(members.parse()?, mebibytes.parse()?)?,
        _ => Err("usage: speed stream BYTES | speed latency | speed group MEMBERS MIB")?,
    }
    Ok(())
}

fn measure_stream(credentials: &Credentials, message_bytes: usize) -> Result<()> {
    let message_count = STREAM_BYTES.div_ceil(message_bytes);
    let send = |channel: &mut Channel| {
        let message = vec![7u8; message_bytes];
        (0..message_count)
            .try_for_each(|_| channel.send(&message).and_then(|()| channel.wait_for_capacity()))
    };
    let receive = |channel: &mut Channel| {
        let mut message = vec![0u8; message_bytes];
        (0..message_count).try_for_each(|_| channel.recv_into(&mut message))
    };
    let start_time = Instant::now();
    run_pair(credentials, &send, &receive)?;
    let gibibytes = (message_count * message_bytes) as f64 / f64::from(1 << 30);
    println!("{:.2} GiB/s", gibibytes / start_time.elapsed().as_secs_f64());
    Ok(())
}

fn measure_latency(credentials: &Credentials) -> Result<()> {
    let send_requests = |channel: &mut Channel| {
        (0..ROUND_TRIP_COUNT).try_for_each(|number| {
            channel.send_value(&number)?;
            channel.recv_value::<u32>().map(drop)
        })
    };
    let send_replies = |channel: &mut Channel| {
        (0..ROUND_TRIP_COUNT).try_for_each(|_| {
            let number: u32 = channel.recv_value()?;
            channel.send_value(&number)
        })
    };
    let start_time = Instant::now();
    run_pair(credentials, &send_requests, &send_replies)?;
    println!("round trip: {:.1?}", start_time.elapsed() / ROUND_TRIP_COUNT);

    let start_time = Instant::now();
    (0..CONNECTION_COUNT).try_for_each(|_| run_pair(credentials, &|_| Ok(()), &|_| Ok(())))?;
    println!("bind, connect and close: {:.1?}", start_time.elapsed() / CONNECTION_COUNT);
    Ok(())
}

fn run_pair(credentials: &Credentials, connecting: Party, listening: Party) -> Result<()> {
    let run_party = |party: Party, mut channel: Channel| {
        party(&mut channel)?;
        channel.shutdown()
    };
    let (listener, options) = (Listener::bind("127.0.0.1:0")?, ConnectionOptions::default());
    thread::scope(|scope| {
        let peer = scope.spawn(|| run_party(listening, listener.accept(credentials, &options)?));
        run_party(connecting, connect(listener.local_addr(), credentials, &options)?)?;
        peer.join().expect("the listening side does not panic")
    })
}

fn measure_group(member_count: usize, mebibytes: usize) -> Result<(), Box<dyn Error>> {
    let listener = Listener::bind("127.0.0.1:0")?;
    let address = listener.local_addr();
    thread::spawn(move || relay::serve(&listener, &RelayOptions::default()));
    let identities =
        (0..member_count).map(|_| Identity::generate()).collect::<Result<Vec<_>, _>>()?;
    let names = (0..).map(|index: usize| index.to_string());
    let file = GroupFile::new(names.zip(identities.iter().map(Identity::public_key)))?;

    let start_time = Instant::now();
    let mut groups = run_members(identities, |identity| {
        GroupConfig::new(file.clone(), identity, None)?
            .connect(address, &ConnectionOptions::default())
    })?;
    println!("setup: {:.1?}", start_time.elapsed());

    let start_time = Instant::now();
    run_members(&mut groups, |group| exchange_messages(group, 16, GROUP_ROUND_COUNT as usize))?;
    println!("round among all pairs: {:.1?}", start_time.elapsed() / GROUP_ROUND_COUNT);

    let round_bytes = member_count * (member_count - 1) * GROUP_MESSAGE_BYTES;
    let (round_count, start_time) = ((mebibytes << 20).div_ceil(round_bytes), Instant::now());
    run_members(&mut groups, |group| {
        exchange_messages(group, GROUP_MESSAGE_BYTES, round_count)?;
        group.shutdown()
    })?;
    println!("{} MiB: {:.2?}", (round_count * round_bytes) >> 20, start_time.elapsed());
    Ok(())
}

fn exchange_messages(group: &mut Group, message_bytes: usize, round_count: usize) -> Result<()> {
    let mut message = vec![7u8; message_bytes];
    (0..round_count).try_for_each(|_| {
        group.broadcast(&message)?;
        group.channels_mut().try_for_each(|(_, channel)| channel.recv_into(&mut message))
    })
}

fn run_members<T: Send, R: Send>(
    members: impl IntoIterator<Item = T>,
    run_member: impl Fn(T) -> Result<R> + Sync,
) -> Result<Vec<R>> {
    thread::scope(|scope| {
        let threads =
            Vec::from_iter(members.into_iter().map(|member| scope.spawn(|| run_member(member))));
        threads.into_iter().map(|thread| thread.join().expect("no member panics")).collect()
    })
}
