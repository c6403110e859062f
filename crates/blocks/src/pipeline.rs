//! A software pipeline, which keeps both directions of the link and both parties busy.
//!
//! A protocol is written once, as straight-line code for one batch of its input, with
//! [`Stage::advance`] wherever the sender would wait for the receiver. Both parties interleave the
//! batches in the same fixed order on one thread, so the messages need no tags.
//!
//! The *leader* may send to the *follower* within a stage. What the follower sends is received in
//! the batch's next stage, so the leader can run `LAG` batches ahead. Only the first stage of the
//! first batch, when nothing is in flight, may have any other exchange.

use std::cell::{RefCell, RefMut};
use std::future::poll_fn;
use std::ops::{Deref, DerefMut};
use std::task::{Context, Poll, Waker};

use crate::{OptimizationGoal, Party, Result};

/// The number of batches between consecutive stages. Their messages must cover a round trip.
const LAG: usize = 3;

/// A batch's access to the [`Party`], which the other batches get between its stages.
pub struct Stage<'cell, 'party, 'channel> {
    shared_party: &'cell RefCell<&'party mut Party<'channel>>,
    party: Option<RefMut<'cell, &'party mut Party<'channel>>>,
    phase: Option<&'static str>,
}

impl Stage<'_, '_, '_> {
    /// Starts a phase of the channel, which also applies to this batch's later stages.
    pub fn start_phase(&mut self, name: &'static str) {
        self.phase = Some(name);
        self.channel.start_phase(name);
    }

    /// Ends this stage, and returns when the batch's next stage begins.
    pub async fn advance(&mut self) {
        self.party = None;
        let mut has_yielded = false;
        poll_fn(|_| {
            if std::mem::replace(&mut has_yielded, true) { Poll::Ready(()) } else { Poll::Pending }
        })
        .await;
        self.party = Some(self.shared_party.borrow_mut());
        if let Some(name) = self.phase {
            self.channel.start_phase(name);
        }
    }
}

impl<'channel> Deref for Stage<'_, '_, 'channel> {
    type Target = Party<'channel>;

    fn deref(&self) -> &Self::Target {
        self.party.as_ref().expect("a running stage has the party")
    }
}

impl DerefMut for Stage<'_, '_, '_> {
    fn deref_mut(&mut self) -> &mut Self::Target {
        self.party.as_mut().expect("a running stage has the party")
    }
}

/// Returns the goal of the batch with this index, in a pipeline with `goal`.
pub fn select_batch_goal(goal: OptimizationGoal, batch_index: usize) -> OptimizationGoal {
    match goal {
        OptimizationGoal::Balanced if batch_index % 3 == 1 => OptimizationGoal::Time,
        OptimizationGoal::Balanced => OptimizationGoal::Bytes,
        goal => goal,
    }
}

/// Runs `run_batch` on each batch, and returns the results in order. Stage s of batch b runs in
/// step b + s * `LAG`.
pub fn run_pipeline<B, T>(
    party: &mut Party,
    batches: impl IntoIterator<Item = B>,
    run_batch: impl AsyncFn(&mut Stage, B) -> Result<T>,
) -> Result<Vec<T>> {
    let (shared_party, run_batch) = (&RefCell::new(party), &run_batch);
    let mut futures = Vec::from_iter(batches.into_iter().map(|batch| {
        Box::pin(async move {
            let party = Some(shared_party.borrow_mut());
            run_batch(&mut Stage { shared_party, party, phase: None }, batch).await
        })
    }));
    let mut results = Vec::from_iter(futures.iter().map(|_| None));
    let (mut context, mut first_unfinished) = (Context::from_waker(Waker::noop()), 0);
    let replace_pending_round =
        |is_pending| shared_party.borrow_mut().channel.replace_pending_round(is_pending);
    let (mut step, mut is_round_pending) = (0, false);
    while first_unfinished < futures.len() {
        for index in (first_unfinished..futures.len().min(step + 1)).rev() {
            if !(step - index).is_multiple_of(LAG) || results[index].is_some() {
                continue;
            }
            // Only the last batch's round trips are not hidden behind other batches.
            let is_last = index + 1 == futures.len();
            if step > 0 {
                replace_pending_round(is_last && is_round_pending);
            }
            if let Poll::Ready(result) = futures[index].as_mut().poll(&mut context) {
                results[index] = Some(result?);
            }
            if is_last {
                is_round_pending = replace_pending_round(false);
            }
        }
        first_unfinished += results[first_unfinished..].iter().take_while(|r| r.is_some()).count();
        step += 1;
    }
    replace_pending_round(is_round_pending);
    Ok(results.into_iter().flatten().collect())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{OptimizationGoal, run_pair};

    /// The leader has one stage more than the follower, and every message names its batch.
    fn exchange_messages(batch_count: u32) -> (Vec<u32>, u64) {
        let lead = |party: &mut Party| {
            let sums = run_pipeline(party, 0..batch_count, async |stage, batch| {
                let mut sum = 0;
                for round in 0..3 {
                    stage.send(&[batch, round])?;
                    stage.advance().await;
                    sum += stage.recv::<u32>(1)?[0];
                }
                Ok(sum)
            })?;
            Ok((sums, party.channel.meter().rounds))
        };
        let follow = |party: &mut Party| {
            run_pipeline(party, 0..batch_count, async |stage, batch| {
                for round in 0..3 {
                    if round > 0 {
                        stage.advance().await;
                    }
                    assert_eq!(*stage.recv::<u32>(2)?, [batch, round]);
                    stage.send(&[batch * 10 + round])?;
                }
                Ok(())
            })
        };
        run_pair(OptimizationGoal::Time, lead, follow).unwrap().0
    }

    #[test]
    fn each_batch_gets_its_own_messages_and_adds_no_round() {
        for batch_count in [1, 2, 3, 4, 7, 20] {
            let (sums, rounds) = exchange_messages(batch_count);
            assert_eq!(sums, Vec::from_iter((0..batch_count).map(|batch| batch * 30 + 3)));
            assert_eq!(rounds, 3, "{batch_count} batches");
        }
    }

    #[test]
    fn the_leader_sends_several_batches_before_it_first_waits() {
        let count_early_batches = |party: &mut Party| {
            let started_count = std::cell::Cell::new(0);
            run_pipeline(party, 0..10, async |stage, _| {
                started_count.update(|count| count + 1);
                stage.advance().await;
                Ok(started_count.get())
            })
        };
        let (counts, ()) =
            run_pair(OptimizationGoal::Time, count_early_batches, |_| Ok(())).unwrap();
        assert_eq!(counts[0], LAG + 1);
    }
}
