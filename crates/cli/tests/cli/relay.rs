//! A loopback relay for one connection, with the faults of real ones.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{Shutdown, SocketAddr, TcpListener, TcpStream};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::mpsc::{self, Receiver, Sender};
use std::time::Duration;

/// A TLS record's header, then a close frame, its content type and its tag.
const CLOSE_RECORD_BYTES: usize = 5 + 12 + 1 + 16;
/// Well past the handshakes, and well before the end of a run on 1,000 items.
const MID_RUN_BYTES: usize = 10_000;

#[derive(Clone, Copy, PartialEq)]
pub enum Behaviour {
    Plain,
    /// Expects an HTTP `CONNECT` first.
    Proxy,
    /// Disconnects after this long without a byte.
    DropsIdle(Duration),
    /// Passes on nothing more from the middle of the run, except a disconnect.
    StopsForwarding,
    /// Disconnects in place of passing on a close frame.
    DropsCloseFrame,
}

pub struct Relay {
    pub address: SocketAddr,
    /// Hears when the link has fallen silent.
    pub silent: Receiver<()>,
}

pub fn spawn_relay(target: SocketAddr, behaviour: Behaviour) -> Relay {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let (address, (sender, silent)) = (listener.local_addr().unwrap(), mpsc::channel());
    std::thread::spawn(move || {
        let (client, upstream) =
            (listener.accept().unwrap().0, TcpStream::connect(target).unwrap());
        if behaviour == Behaviour::Proxy {
            let lines = BufReader::new(&client).lines().map(Result::unwrap);
            let request = Vec::from_iter(lines.take_while(|line| !line.is_empty()));
            assert!(request[0].starts_with("CONNECT localhost:"), "{request:?}");
            (&client).write_all(b"HTTP/1.1 200 OK\r\n\r\n").unwrap();
        }
        let passed = &AtomicUsize::new(0);
        std::thread::scope(|scope| {
            for (from, to) in [(&client, &upstream), (&upstream, &client)] {
                let sender = &sender;
                scope.spawn(move || {
                    forward_records(from, to, behaviour, passed, sender).ok();
                    let how = if behaviour == Behaviour::DropsCloseFrame {
                        Shutdown::Both
                    } else {
                        Shutdown::Write
                    };
                    to.shutdown(how).ok();
                });
            }
        });
    });
    Relay { address, silent }
}

/// Passes on TLS records, one at a time. `passed` counts the bytes of both directions.
fn forward_records(
    mut from: &TcpStream,
    mut to: &TcpStream,
    behaviour: Behaviour,
    passed: &AtomicUsize,
    silent: &Sender<()>,
) -> io::Result<()> {
    to.set_nodelay(true)?;
    if let Behaviour::DropsIdle(idle_timeout) = behaviour {
        from.set_read_timeout(Some(idle_timeout))?;
    }
    loop {
        let mut record = vec![0; 5];
        from.read_exact(&mut record)?;
        record.resize(5 + usize::from(u16::from_be_bytes([record[3], record[4]])), 0);
        from.read_exact(&mut record[5..])?;
        let passed = passed.fetch_add(record.len(), Ordering::Relaxed);
        match behaviour {
            Behaviour::StopsForwarding if passed > MID_RUN_BYTES => silent.send(()).unwrap_or(()),
            Behaviour::DropsCloseFrame if record.len() == CLOSE_RECORD_BYTES => return Ok(()),
            _ => to.write_all(&record)?,
        }
    }
}
