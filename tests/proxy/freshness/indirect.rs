//! Writes that reach a table through a view, a trigger, a cascade or a routine.

use super::*;

#[test]
fn writes_are_seen_through_views_in_both_directions() {
    let views = "CREATE VIEW near AS SELECT * FROM item; CREATE VIEW far AS SELECT * FROM near";
    let lab = lab(views, PATIENT);
    assert_seen_alone(&lab, "SELECT n FROM far", 1, &[BUMP]);
    assert_seen_alone(&lab, ITEM, 2, &["UPDATE far SET n = 2"]);
}

#[test]
fn writes_by_a_chain_of_triggers_are_seen() {
    let triggers = format!(
        "CREATE TRIGGER one AFTER INSERT ON head FOR EACH ROW UPDATE middle SET n = n + 1;
         CREATE TRIGGER two AFTER UPDATE ON middle FOR EACH ROW {BUMP}"
    );
    let lab = lab(&(tables("head middle") + &triggers), PATIENT);
    assert_seen_alone(&lab, ITEM, 1, &["INSERT INTO head VALUES (2, 0)"]);
}

#[test]
fn writes_by_cascading_foreign_keys_are_seen() {
    let keys = "ALTER TABLE child ADD FOREIGN KEY (id) REFERENCES item (id)
                    ON UPDATE CASCADE ON DELETE CASCADE;
                ALTER TABLE grandchild ADD FOREIGN KEY (id) REFERENCES child (id)
                    ON UPDATE CASCADE ON DELETE CASCADE";
    let lab = lab(&(tables("child grandchild") + keys), PATIENT);
    assert_seen_alone(&lab, "SELECT id FROM grandchild", 2, &["UPDATE item SET id = 2"]);
    assert_seen_alone(&lab, "SELECT COUNT(*) FROM grandchild", 0, &["DELETE FROM item"]);
}

#[test]
fn writes_by_routines_are_seen() {
    let routines = format!(
        "CREATE PROCEDURE bump() {BUMP};
         CREATE PROCEDURE dynamic() BEGIN PREPARE s FROM '{BUMP}'; EXECUTE s; END;
         CREATE FUNCTION bumped() RETURNS INT BEGIN {BUMP}; RETURN 1; END;
         CREATE VIEW bumping AS SELECT bumped() AS n"
    );
    let lab = lab(&routines, PATIENT);
    let writes = ["CALL bump()", "CALL dynamic()", "SELECT bumped()", "SELECT n FROM bumping"];
    for (value, write) in (1..).zip(writes) {
        assert_seen(&lab, ITEM, value, |reader| reader.client.run(write));
    }
}
