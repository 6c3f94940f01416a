use super::*;

fn file(name: &str, offset: u64) -> Position {
    position(name, offset, Gtids::Off)
}

/// Whether a replica whose file position is still behind has reached a sample by its GTIDs.
fn reached(replica: Gtids, sample: Gtids) -> bool {
    position("log.1", 1, replica).has_reached(&position("log.1", 2, sample))
}

#[test]
fn files_are_ordered_by_number_and_then_offset() {
    let order = [
        file("a.b.000009", 4),
        file("a.b.000009", 10),
        file("a.b.999999", 9),
        file("a.b.1000000", 4),
    ];
    for (i, one) in order.iter().enumerate() {
        for (j, other) in order.iter().enumerate() {
            assert_eq!(one.has_reached(other), i >= j, "{one:?} {other:?}");
            assert_eq!(one.is_beyond(other), i > j, "{one:?} {other:?}");
        }
    }
}

#[test]
fn positions_in_different_or_unknown_logs_prove_nothing() {
    for other in [file("new.000001", 4), Position::default()] {
        let known = file("old.000009", 4);
        assert!(!known.has_reached(&other) && !other.has_reached(&known));
        assert!(!known.is_beyond(&other) && !other.is_beyond(&known));
    }
    assert!(!Position::default().has_reached(&Position::default()));
}

#[test]
fn malformed_positions_are_refused() {
    for (name, offset) in [("", "4"), ("log", "4"), ("log.x", "4"), ("log.1", ""), ("log.1", "-1")]
    {
        assert_eq!(FilePosition::parse(name, offset), None, "{name} {offset}");
    }
    for text in ["u:1-", "u:1-x", "u:1x", "u:1-2-3"] {
        assert_eq!(Gtids::parse_set(text), None, "{text}");
    }
    for text in ["7", "x-1-2", "0-1-", "0-1-2,y"] {
        assert_eq!(Gtids::parse_domains(text), None, "{text}");
    }
}

#[test]
fn a_gtid_set_must_hold_every_transaction_of_the_sample() {
    for (replica, sample, expected) in [
        ("u:1-16", "u:1-16", true),
        ("u:1-16", "u:1-14:16", true),
        ("u:1-14:16", "u:1-14:16", true),
        ("u:1-14:16", "u:1-15", false),
        ("u:1-14:16", "u:1-16", false),
        ("u:2-16", "u:1-16", false),
        ("u:1-5,\nv:1-2", "v:1-2", true),
        ("u:1-5", "u:1-5,\nv:1", false),
        ("", "u:1", false),
        ("u:1-9:night:1-2", "u:1-9:night:2", true),
        ("u:1-9", "u:1-9:night:1", false),
        ("u:night:1-9", "u:1", false),
        ("u:day:1-9:night:1", "u:night:1-2", false),
        ("u:night:1,v:1", "v:night:1", false),
    ] {
        assert_eq!(reached(set(replica), set(sample)), expected, "{replica} and {sample}");
    }
}

#[test]
fn gtids_prove_nothing_unless_both_sides_have_them() {
    assert!(!reached(set("u:1-9"), Gtids::Off));
    assert!(!reached(Gtids::Off, set("")));
}

#[test]
fn the_file_position_gets_past_gtids_that_never_replicate() {
    let sample = position("log.1", 9, set("u:1-5,purged:1-3"));
    assert!(position("log.1", 9, set("u:1-5")).has_reached(&sample));
}

#[test]
fn a_mariadb_sequence_number_is_not_enough() {
    assert!(!reached(domains("0-1-99"), domains("0-1-5")));
    let sample = position("log.1", 9, domains("0-1-5"));
    assert!(position("log.1", 9, domains("0-1-5")).has_reached(&sample));
}

#[test]
fn every_mariadb_domain_must_have_been_applied() {
    let sample = position("log.1", 9, domains("0-1-5,1-1-3"));
    let reached = |offset, gtids| position("log.1", offset, gtids).has_reached(&sample);
    assert!(reached(9, domains("1-1-3,0-1-5")));
    assert!(!reached(9, domains("0-1-6,1-1-2")));
    assert!(!reached(9, domains("0-1-6")));
    assert!(!reached(8, domains("0-1-5,1-1-3")));
    // Without GTIDs the replica applies the log in order.
    assert!(reached(9, Gtids::Off));
}

#[test]
fn domain_newer_than_the_sample_does_not_hide_an_unapplied_transaction() {
    let sample = position("log.1", 9, domains("0-1-5"));
    assert!(!position("log.1", 12, domains("0-1-4,1-1-1")).has_reached(&sample));
    // The server reads its GTID position before its file position.
    assert!(!position("log.1", 12, domains("0-1-4")).has_reached(&sample));
    assert!(position("log.1", 12, domains("0-1-5,1-1-1")).has_reached(&sample));
}

#[test]
fn a_range_that_runs_backwards_is_no_set() {
    assert_eq!(Gtids::parse_set("u:9-4"), None);
}
