//! Loading the next batch while the last one is in use.

use std::sync::mpsc;
use std::thread::Scope;

/// The same batches. If `is_enabled`, each is produced on another thread while the
/// caller works on the one before.
pub fn read_ahead<'scope, T: Send + 'scope>(
    scope: &'scope Scope<'scope, '_>,
    mut batches: impl Iterator<Item = T> + Send + 'scope,
    is_enabled: bool,
) -> Box<dyn Iterator<Item = T> + 'scope> {
    if !is_enabled {
        return Box::new(batches);
    }
    let (sender, receiver) = mpsc::sync_channel(0);
    scope.spawn(move || batches.all(|batch| sender.send(batch).is_ok()));
    Box::new(receiver.into_iter())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn gives_the_batches_in_order_and_stops_with_its_reader() {
        for is_enabled in [false, true] {
            let first = std::thread::scope(|scope| {
                Vec::from_iter(read_ahead(scope, 0u64.., is_enabled).take(4))
            });
            assert_eq!(first, [0, 1, 2, 3]);
        }
    }
}
