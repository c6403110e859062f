//! Two parties take the union of their lists over TLS. Here they are two threads; in practice each
//! half runs at its own organisation.

use veilset::channel::{Credentials, Listener, Secret, connect};
use veilset::lists::{ItemSet, Kind};
use veilset::{Job, Operation, OperationOutput, Options, Recipient};

type Result<T> = std::result::Result<T, Box<dyn std::error::Error + Send + Sync>>;

fn main() -> Result<()> {
    let credentials = Credentials::from_secret(&Secret::generate()?);
    let listener = Listener::bind("127.0.0.1:0")?;

    let peer = std::thread::spawn({
        let (credentials, address) = (credentials.clone(), listener.local_addr());
        move || -> Result<()> {
            let list = ItemSet::parse(Kind::Domain, ["ads.example", "Tracker.Example."])?;
            let job = Job::new(Operation::Union, &list, Options::new(Recipient::Peer))?;
            let mut channel = connect(address, &credentials, &Default::default())?;
            job.run(&mut channel)?;
            Ok(())
        }
    });

    let list = ItemSet::parse(Kind::Domain, ["ads.example", "malware.example"])?;
    let job = Job::new(Operation::Union, &list, Options::new(Recipient::Me))?;
    let mut channel = listener.accept(&credentials, &Default::default())?;
    let outcome = job.run(&mut channel)?;
    peer.join().expect("the peer's thread does not panic")?;

    let OperationOutput::Union(union) = outcome.output else {
        unreachable!("this side asked for the union")
    };
    println!("The peer added {:?}.", union.added.to_strings());
    println!("It learned {}.", outcome.summary.report.disclosed.join(", and "));
    assert_eq!(union.all.to_strings(), ["ads.example", "malware.example", "tracker.example"]);
    Ok(())
}

#[test]
fn runs() -> Result<()> {
    main()
}
