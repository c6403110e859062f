//! A peer with any settings and any announced sizes, which then disconnects, causes an error
//! quickly and within the job's memory limit.
#![no_main]

use veilset::channel::{Channel, Error};
use veilset_fuzz::peer::{JobPair, corrupt_bytes};

/// Each of the five announced numbers is a byte shifted by another, and 0 leaves it as it is.
fn send_handshake(
    mut channel: Channel,
    [numbers @ .., [flags, offset]]: [[u8; 2]; 6],
    mask: &[u8],
    hello: &[u8],
) -> Result<(), Error> {
    let mut hello = hello.to_vec();
    corrupt_bytes(&mut hello, offset.into(), mask);
    channel.recv_at_most(usize::MAX)?;
    channel.send(&hello)?;

    let mut parameters: [u64; 10] = channel.recv_value()?;
    for (parameter, [digits, shift]) in parameters.iter_mut().zip(numbers) {
        if digits != 0 {
            *parameter = u64::from(digits).rotate_left(shift.into());
        }
    }
    parameters[5] = flags.into();
    parameters[6] ^= 1;
    channel.send(&parameters)?;

    // Echoing the resources and the plan's digest lets the run start with those parameters.
    for _ in 0..2 {
        let message = channel.recv_at_most(usize::MAX)?;
        channel.send(&message)?;
    }
    Ok(())
}

libfuzzer_sys::fuzz_target!(|input: ([u8; 4], [[u8; 2]; 6], &[u8])| {
    let (setting, parameters, mask) = input;
    let pair = JobPair::new(setting);
    let Some([job, peer_job]) = pair.create_jobs() else { return };

    let (mut own, mut other) = Channel::pair();
    other.send(b"no handshake").unwrap();
    peer_job.run(&mut own).unwrap_err();
    let hello = other.recv_at_most(usize::MAX).unwrap();

    let (mut own, other) = Channel::pair();
    std::thread::scope(|scope| {
        scope.spawn(|| send_handshake(other, parameters, mask, &hello));
        let message = job.run(&mut own).unwrap_err().to_string();
        assert!(!message.contains(char::is_control), "{message:?}");
        drop(own);
    });
});
