use super::*;

/// Where reads go when each ends before the next starts.
fn in_turn(balancer: &mut Balancer, among: &[usize], reads: usize) -> Vec<usize> {
    let read = |_| {
        let replica = balancer.start(set(among)).unwrap();
        balancer.finish(replica);
        replica
    };
    (0..reads).map(read).collect()
}

fn shares(reads: &[usize]) -> [usize; 3] {
    [0, 1, 2].map(|replica| reads.iter().filter(|&&read| read == replica).count())
}

#[test]
fn idle_replicas_take_turns_by_weight() {
    let reads = in_turn(&mut Balancer::new([1, 2, 5].into_iter()), &[0, 1, 2], 80);
    assert!(reads.chunks(8).all(|round| shares(round) == [1, 2, 5]), "{reads:?}");
}

#[test]
fn running_reads_are_spread_by_weight() {
    let mut balancer = Balancer::new([1, 2, 5].into_iter());
    let reads: Vec<_> = (0..80).flat_map(|_| balancer.start(set(&[0, 1, 2]))).collect();
    assert_eq!(shares(&reads), [10, 20, 50]);
}

#[test]
fn a_slow_replica_is_passed_over_until_it_answers() {
    let mut balancer = Balancer::new([1, 1].into_iter());
    assert_eq!(balancer.start(set(&[0])), Some(0));
    assert_eq!(in_turn(&mut balancer, &[0, 1], 4), [1; 4]);
    balancer.finish(0);
    assert_eq!(shares(&in_turn(&mut balancer, &[0, 1], 4)), [2, 2, 0]);
}

#[test]
fn a_replica_that_returns_is_not_flooded() {
    let mut balancer = Balancer::new([1, 1, 1].into_iter());
    assert_eq!(shares(&in_turn(&mut balancer, &[0, 2], 100)), [50, 0, 50]);
    assert_eq!(shares(&in_turn(&mut balancer, &[0, 1, 2], 6)), [2, 2, 2]);
    assert_eq!(balancer.start(set(&[])), None);
}
